from unittest.mock import Mock

import pytest

from depthgate.agent.record import database, marks, query
from depthgate.models.verdict import Reason


def test_a_kept_frame_outlives_a_mark_that_fails_and_goes_when_it_is_unmarked(recording, noise, monkeypatch):
    record = recording()
    number, state = record.answer(Reason.ANOMALY, noise()).id, record.folder.parent
    record.until(lambda: database.highest_id(record.folder) == number)
    record.until(lambda: any(result["picture"] for result in query.find(record.folder, query.Filter(id=number))))

    def kept():
        return [len(marks.kept_set(state, "cookie", truth)) for truth in ("good", "bad")]

    for truth, counts in (("good", [1, 0]), ("bad", [0, 1])):
        assert marks.mark(state, number, truth, "ana")
        assert kept() == counts
    with monkeypatch.context() as full_disk:
        full_disk.setattr(marks, "recorded_map", Mock())
        full_disk.setattr(marks, "defect_mask", Mock(side_effect=OSError("no space")))
        with pytest.raises(OSError, match="no space"):
            marks.mark(state, number, "bad", "ana")
    assert kept() == [0, 1]
    assert not marks.mark(state, number, None, "ana")
    assert kept() == [0, 0]
