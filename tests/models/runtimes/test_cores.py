import os
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import open_engine
from depthgate.models.runtimes.openvino_setup import settings


@pytest.mark.parametrize(
    ("allowed", "quota", "threads", "is_pinned"),
    [(2, 2, 2, True), (4, 2, 2, False), (1, 1, 1, False), (16, 16, 8, False)],
)
def test_threads_are_pinned_only_when_they_fill_the_allowed_cores(monkeypatch, allowed, quota, threads, is_pinned):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(allowed)))
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: quota)
    assert (settings()["INFERENCE_NUM_THREADS"], settings()["ENABLE_CPU_PINNING"]) == (threads, is_pinned)


def test_threads_that_share_an_engine_each_get_their_own_parts_outputs(cookie_recipe):
    recipe, cores = Recipe.read(cookie_recipe), os.sched_getaffinity(0)
    engine = open_engine(recipe, 0, "cpu")
    parts = [tuple(array[np.newaxis] for array in part) for part in zip(*recipe.checks[0].golden_inputs, strict=True)]
    alone = [engine.run(part) for part in parts]
    with ThreadPoolExecutor(len(parts)) as threads:
        together = list(threads.map(engine.run, parts * 10))
    np.testing.assert_equal(together, alone * 10)
    assert not np.array_equal(alone[0][0], alone[1][0])
    assert os.sched_getaffinity(0) == cores
