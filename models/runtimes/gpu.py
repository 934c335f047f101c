"""What the GPU runtimes share: a computation recorded as a CUDA graph, with one upload, one download and one wait.

A new recipe loads while the old one gives verdicts. Its upload and warm-up run on a stream of their own, and hold up
no verdict. Only the capture does, for one pass of kernel launches: older releases of torch keep a capture's state in
the device's random generator, and raise if any graph is replayed meanwhile.
"""

import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..method_table import traits_of
from .engine import Arrays, Graph, example_inputs

if TYPE_CHECKING:
    from ..recipe import CheckSpec

Compute = Callable[..., Sequence[Tensor]]  # from input tensors on the GPU to output tensors there

BATCHES = (1, 4)
WARM_UP_RUNS = 3  # libraries set themselves up on first use, which a capture forbids
ALIGNMENT_BYTES = 256  # TensorRT needs it of each tensor's address
HIGH_PRIORITY = -1

_loading = threading.Lock()  # for a whole load, so that one capture runs at a time and nothing is freed during it
_running = threading.Lock()  # for one run, or one capture
# Freeing an engine waits for the whole device, which breaks a capture. So the thread that drops a graph, or collects
# its garbage, only puts it here, and the next load frees it.
_retired: list["CapturedGraph"] = []


def versions() -> str:
    if not torch.cuda.is_available():
        raise RuntimeError(f"torch {torch.__version__} cannot use this GPU; install a build made for its driver")
    gpu = f"{torch.cuda.get_device_name()} {torch.cuda.get_device_capability()}"
    return f"torch {torch.__version__}, CUDA {torch.version.cuda}, {gpu}"


def load(spec: "CheckSpec", batch: int, upload: Callable[[], Compute]) -> Graph:
    """`upload` puts the weights on the GPU, and returns what computes with them."""
    with _loading, torch.cuda.stream(_loading_stream()), torch.no_grad():
        _retired.clear()
        torch.cuda.empty_cache()
        captured = CapturedGraph(upload(), example_inputs(spec, batch), traits_of(spec.method).verdict_outputs)

    def graph(inputs: Arrays, explain: bool) -> Arrays:
        return captured.run(inputs, explain)

    weakref.finalize(graph, _retired.append, captured)
    return graph


class CapturedGraph:
    """All inputs lie in one buffer and all outputs in another. Each buffer has a pinned twin on the host."""

    def __init__(self, compute: Compute, examples: Arrays, verdict_outputs: int | None) -> None:
        self._compute = compute  # a recording holds only addresses, so this keeps the weights alive
        self._verdict_outputs = verdict_outputs
        places = _places(examples)
        self._host_in = torch.zeros(places[-1].stop, dtype=torch.uint8).pin_memory()
        self._host_inputs = [view.numpy() for view in _views(self._host_in, places, examples)]
        self._fill(examples)
        self._device_in = self._host_in.cuda()
        device_inputs = _views(self._device_in, places, examples)

        def packed_outputs() -> Tensor:
            outputs = compute(*device_inputs)
            self._output_shapes = [output.shape for output in outputs]
            return torch.cat([output.flatten().float() for output in outputs])

        for _ in range(WARM_UP_RUNS):
            packed_outputs()
        self._recording, self._device_out = _capture(packed_outputs)
        self._host_out = torch.zeros(len(self._device_out)).pin_memory()

    def run(self, inputs: Arrays, explain: bool) -> Arrays:
        shapes = self._output_shapes if explain else self._output_shapes[: self._verdict_outputs]
        ends = np.cumsum([shape.numel() for shape in shapes])
        wanted = slice(int(ends[-1]))
        stream = _verdict_stream()
        with _running, torch.cuda.stream(stream):
            self._fill(inputs)
            self._device_in.copy_(self._host_in, non_blocking=True)
            self._recording.replay()
            self._host_out[wanted].copy_(self._device_out[wanted], non_blocking=True)
            stream.synchronize()
            values = self._host_out[wanted].numpy().copy()
        return tuple(flat.reshape(shape) for flat, shape in zip(np.split(values, ends[:-1]), shapes, strict=True))

    def _fill(self, inputs: Arrays) -> None:
        for view, array in zip(self._host_inputs, inputs, strict=True):
            np.copyto(view, array)


def _places(arrays: Arrays) -> list[slice]:
    """The bytes that each array takes in one buffer."""
    places, start = [], 0
    for array in arrays:
        places.append(slice(start, start + array.nbytes))
        start += array.nbytes + -array.nbytes % ALIGNMENT_BYTES
    return places


def _views(buffer: Tensor, places: list[slice], like: Arrays) -> list[Tensor]:
    views = []
    for place, array in zip(places, like, strict=True):
        views.append(buffer[place].view(torch.from_numpy(array).dtype).view(array.shape))
    return views


def _capture(compute: Callable[[], Tensor]) -> tuple[Any, Tensor]:
    """The recording, and the tensor that each replay fills.

    `torch.cuda.graph` is not used, as it first waits for the whole device and may collect garbage.
    """
    recording = torch.cuda.CUDAGraph()
    _loading_stream().synchronize()
    with _running:
        # Otherwise this graph would share cuBLAS's scratch memory with the next recipe's warm-up.
        torch._C._cuda_clearCublasWorkspaces()
        recording.capture_begin(capture_error_mode="thread_local")
        try:
            output = compute()
        finally:
            _end_capture(recording)
    _loading_stream().synchronize()
    return recording, output


def _end_capture(recording: Any) -> None:
    """If CUDA has refused a step of the capture, this raises, and older torch goes on refusing every replay.

    Only a capture that ends well resets its random generator, so an empty one is made for the recipe that serves.
    """
    try:
        recording.capture_end()
    except RuntimeError:
        empty = torch.cuda.CUDAGraph()
        empty.capture_begin(capture_error_mode="thread_local")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The CUDA Graph is empty")
            empty.capture_end()
        raise
    finally:
        torch._C._cuda_clearCublasWorkspaces()


@cache
def _loading_stream() -> Any:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


@cache
def _verdict_stream() -> Any:
    return torch.cuda.Stream(priority=HIGH_PRIORITY)  # type: ignore[no-untyped-call]
