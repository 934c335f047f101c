import os
from pathlib import Path

import cv2
import pytest

from depthgate.models.inspector import Inspector
from depthgate.models.runtimes import open_engine


def threads():
    return {int(task.name) for task in Path("/proc/self/task").iterdir()}


@pytest.fixture
def cores(monkeypatch):
    """Two, although a parallel worker is given fewer."""
    given, cores = os.sched_getaffinity(0), sorted(os.sched_getaffinity(os.getppid()))[:2]
    if len(cores) < 2:
        pytest.skip("needs two cores")
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: 2)
    os.sched_setaffinity(0, cores)
    yield cores
    os.sched_setaffinity(0, given)


def test_a_worker_has_a_core_of_its_own_and_the_caller_gets_its_cores_back(cookie_recipe, cores):
    recipe, before = Inspector.open(cookie_recipe, "cpu").recipe, threads()
    engine = open_engine(recipe, 0, "cpu")
    assert {cores[1]} in [os.sched_getaffinity(thread) for thread in threads() - before]
    assert os.sched_getaffinity(0) == set(cores)

    os.sched_setaffinity(0, cores[1:])
    engine.run(recipe.checks[0].golden_inputs)
    assert os.sched_getaffinity(0) == {cores[1]}
