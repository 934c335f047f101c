"""The `cuda` runtime: torch in full precision, replayed as a CUDA graph."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch

from ..methods.graphs import graph_of
from .engine import Arrays, Graph, Runtime, example_inputs

if TYPE_CHECKING:
    from ..recipe import CheckSpec

BATCHES = (1, 4)
WARM_UP_RUNS = 3
# A graph's buffers serve one caller at a time, and a capture fails if another thread uses the GPU meanwhile.
_GPU = threading.Lock()


def versions() -> str:
    if not torch.cuda.is_available():
        raise RuntimeError(f"torch {torch.__version__} cannot use this GPU; install a build made for its driver")
    gpu = f"{torch.cuda.get_device_name()} {torch.cuda.get_device_capability()}"
    return f"torch {torch.__version__}, CUDA {torch.version.cuda}, {gpu}"


def on_gpu(arrays: Arrays) -> tuple[torch.Tensor, ...]:
    return tuple(torch.from_numpy(array).cuda() for array in arrays)


def serving(buffers: Sequence[torch.Tensor], compute: Callable[[], Sequence[torch.Tensor]]) -> Graph:
    """A graph that fills `buffers`, and brings back copies of what `compute` makes of them."""

    def graph(inputs: Arrays) -> Arrays:
        with _GPU, torch.no_grad():
            for buffer, array in zip(buffers, inputs, strict=True):
                buffer.copy_(torch.tensor(array))
            return tuple(output.to("cpu", torch.float32, copy=True).numpy() for output in compute())

    return graph


def load(spec: "CheckSpec", batch: int, _: object) -> Graph:
    module = graph_of(spec)
    with _GPU, torch.no_grad():
        module, buffers = module.cuda(), on_gpu(example_inputs(spec, batch))
        _warm_up(module, buffers)
        recording = torch.cuda.CUDAGraph()
        with torch.cuda.graph(recording):
            outputs = module(*buffers)

    def replay(_weights: torch.nn.Module = module) -> Sequence[torch.Tensor]:  # a recording holds only addresses
        recording.replay()
        return tuple(outputs)

    return serving(buffers, replay)


def _warm_up(module: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> None:
    """Libraries set themselves up on first use, which must happen before the capture and on a side stream."""
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):
            module(*inputs)
    torch.cuda.current_stream().wait_stream(stream)


RUNTIME = Runtime("cuda", batches=BATCHES, tolerance=0.01, versions=versions, build=None, load=load)
