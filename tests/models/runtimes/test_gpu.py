"""The code that both GPU runtimes share, on a simulated CUDA. It shows neither speed nor what a real driver allows."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from depthgate.calibration.datasets import read_cases
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import cuda, gpu, hardware

from gpu_rig import SimulatedCuda, ops_on_host_tensors

PATIENCE_S = 30
ONES = (np.ones((1, 3), np.float32),)
SPEC = SimpleNamespace(method="bank", golden_inputs=ONES)


@pytest.fixture
def simulated():
    with SimulatedCuda() as device:
        yield device


def doubled(values):
    return (values * 2,)


def test_a_verdict_is_one_upload_one_download_and_one_wait_and_explain_fetches_more(
    simulated, cookie_recipe, cookie_set, monkeypatch
):
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    monkeypatch.setattr(cuda, "RUNTIME", replace(cuda.RUNTIME, versions=str, batches=(1,)))
    inspector, frame = Inspector.open(cookie_recipe, "cuda"), read_cases(cookie_set)[0].frame
    [expected] = Inspector.open(cookie_recipe, "cpu").inspect(frame)
    simulated.events.clear()
    [finding] = inspector.inspect(frame)
    assert finding.worst.share == pytest.approx(expected.worst.share, rel=0.03, abs=0.03)
    (first, sent_bytes), second, (third, fetched_bytes), fourth = simulated.events
    assert (first, second, third, fourth) == ("upload", "replay", "download", "wait")

    width, height = Recipe.read(cookie_recipe).view.cutter.size
    assert sent_bytes == pytest.approx(width * height * (3 + 2), abs=512)  # bytes of colour, and half-size floats
    simulated.events.clear()
    assert inspector.explain(frame, inspector.detect(frame).parts[0])[1].colour.shape == (height, width, 3)
    assert simulated.events[2][1] > 1.5 * fetched_bytes


def test_inputs_of_any_size_and_type_arrive_whole_and_aligned_and_results_are_not_overwritten(simulated):
    inputs = (np.arange(5, dtype=np.uint8)[None], np.full((1, 2, 3), 0.5, np.float32))
    addresses = []

    def compute(*tensors):
        addresses.append(tensors[1].data_ptr() - tensors[0].data_ptr())
        return tensors[1] + 1, tensors[0] + 1

    graph = gpu.load(SimpleNamespace(method="bank", golden_inputs=inputs), 1, lambda: compute)
    first, second = graph(inputs, False), graph((inputs[0] + 10, inputs[1] + 10), False)
    assert [output.tolist() for output in first] == [[[[1.5] * 3] * 2], [[1, 2, 3, 4, 5]]]
    assert second[1].tolist() == [[11, 12, 13, 14, 15]]
    assert set(addresses) == {gpu.ALIGNMENT_BYTES}


def test_verdicts_go_on_through_an_upload_and_a_warm_up_and_wait_out_the_capture(simulated):
    serving = gpu.load(SPEC, 1, lambda: doubled)
    answered, during_capture = [], []
    with ThreadPoolExecutor(1) as worker:

        def ask():
            verdict = worker.submit(serving, ONES, False)
            if simulated.capturing.is_set():
                during_capture.append(verdict)
                assert gpu._running.locked()
            else:
                answered.append(verdict.result(PATIENCE_S))

        def compute(values):
            ask()
            return doubled(values)

        def upload():
            ask()
            return compute

        gpu.load(SPEC, 1, upload)
    assert len(answered) == 1 + gpu.WARM_UP_RUNS
    [waited] = during_capture
    assert waited.result()[0].tolist() == [[2, 2, 2]]


def test_a_graph_that_is_dropped_during_a_capture_is_freed_by_the_next_load(simulated):
    class Weights:
        __call__ = staticmethod(doubled)

    freed_during_capture = []

    def upload():
        weights = Weights()
        weakref.finalize(weights, lambda: freed_during_capture.append(simulated.capturing.is_set()))
        return weights

    old = [gpu.load(SPEC, 1, upload)]

    def drops_the_old_graph(values):
        if simulated.capturing.is_set():
            dropping = threading.Thread(target=old.clear)
            dropping.start()
            dropping.join()
            gc.collect(0)
        return doubled(values)

    gpu.load(SPEC, 1, lambda: drops_the_old_graph)
    assert (old, freed_during_capture) == ([], [])
    gpu.load(SPEC, 1, lambda: doubled)
    assert freed_during_capture == [False]


@pytest.mark.parametrize(("refused_by_cuda", "cause"), [(False, "not permitted"), (True, "error during capture")])
def test_a_capture_that_fails_leaves_the_old_recipe_serving(simulated, refused_by_cuda, cause):
    def fails_in_capture(values):
        if simulated.capturing.is_set():
            simulated.is_capture_invalid = refused_by_cuda
            raise RuntimeError("operation not permitted")
        return doubled(values)

    serving = gpu.load(SPEC, 1, lambda: doubled)
    with pytest.raises(RuntimeError, match=cause):
        gpu.load(SPEC, 1, lambda: fails_in_capture)
    assert serving(ONES, False)[0].tolist() == [[2, 2, 2]]


class Step(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.forward = step


@pytest.mark.parametrize(
    "step",
    [
        lambda values: values[:, [0, 2]],
        lambda values: values + torch.tensor([1.0, 2, 3], device=values.device),
        lambda values: values[:, torch.arange(2)],
    ],
)
def test_the_check_for_host_tensors_finds_them(step):
    assert ops_on_host_tensors(Step(step), ONES)
    assert not ops_on_host_tensors(Step(lambda values: values[:, torch.arange(2, device=values.device)]), ONES)
