import pytest
from child_jobs import wait_until_finished

from depthgate.agent.inspection.threads import in_background
from depthgate.agent.recipes.job import Job
from depthgate.models.errors import InputError

from line_rig import until


def test_a_job_reports_as_it_goes_and_can_be_finished_or_cancelled():
    finished, cancelled = Job(), Job()
    answer = in_background("job", lambda: finished.run(wait_until_finished))
    assert until(lambda: finished.items) == [{"number": 1}]
    assert finished.news == {"progress": {"stage": "Counting", "done": 1, "total": 4}}
    finished.finish()
    assert answer.result(30) == b"finished"
    cancelled.cancel()
    cancelled.finish()
    with pytest.raises(InputError, match="ended with status 1"):
        cancelled.run(wait_until_finished)
