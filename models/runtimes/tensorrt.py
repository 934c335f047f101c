"""The `tensorrt` runtime: the whole graph as one FP16 engine, which torch-tensorrt builds and TensorRT runs."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import torch_tensorrt
from torch import Tensor, nn

# isort: split
import tensorrt  # after torch_tensorrt, which decides whether this name means TensorRT or TensorRT-RTX

from ..methods.graphs import graph_of
from . import gpu
from .cache import read_engine
from .engine import Graph, Runtime, example_inputs

if TYPE_CHECKING:
    from ..recipe import CheckSpec

TENSORRT_LOG = tensorrt.Logger(tensorrt.Logger.ERROR)


class InPrecision(nn.Module):
    """A graph that computes in `dtype` and returns FP32. TensorRT takes its precision from these types."""

    def __init__(self, graph: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.inner = graph.to(dtype)  # torch.export keeps the name `graph` for itself
        # torch-tensorrt 2.8 divides fused attention by an FP32 scalar, which turns all that follows into FP32.
        for layer in graph.modules():
            if hasattr(layer, "fused_attn"):
                layer.fused_attn = False  # type: ignore[assignment]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        converted = [tensor.to(self.dtype) if tensor.is_floating_point() else tensor for tensor in inputs]
        return tuple(output.float() for output in self.inner(*converted))


def build(spec: "CheckSpec", batch: int, dtype: torch.dtype = torch.float16) -> bytes:
    inputs = tuple(map(torch.from_numpy, example_inputs(spec, batch)))
    return convert(InPrecision(graph_of(spec), dtype).eval(), inputs)


def convert(module: nn.Module, inputs: tuple[Tensor, ...]) -> bytes:
    """One serialised engine. Raises if TensorRT lacks any of the module's ops."""
    errors = _LoggedErrors()
    logging.getLogger("torch_tensorrt").addHandler(errors)
    try:
        engine: bytes = torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine(
            torch.export.export(module, inputs),
            arg_inputs=inputs,
            use_explicit_typing=True,  # needed by 2.8; later releases always do so
            disable_tf32=True,  # it has no more digits than FP16
            offload_module_to_cpu=True,
        )
    except Exception as error:
        raise errors.first or error from None
    finally:
        logging.getLogger("torch_tensorrt").removeHandler(errors)
    return engine


class _LoggedErrors(logging.Handler):
    """torch-tensorrt only logs why a conversion failed. What 2.8 then raises is about a variable of its own."""

    first: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR and record.exc_info and not self.first:
            self.first = record.exc_info[1]


class LoadedEngine:
    """Runs an engine on torch's tensors, on torch's current stream.

    torch-tensorrt's own loader is not used: it holds the GIL, and so the verdicts, and leaves its engines to the
    garbage collector, which could free one during a capture.
    """

    def __init__(self, serialised: bytes) -> None:
        self._engine = tensorrt.Runtime(TENSORRT_LOG).deserialize_cuda_engine(serialised)
        self._context: Any = self._engine.create_execution_context() if self._engine is not None else None
        if self._context is None:
            raise RuntimeError("TensorRT cannot load the engine; the GPU may be out of memory")

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        # torch-tensorrt names the inputs after the argument of `InPrecision.forward`.
        tensors = {f"inputs_{index}": tensor for index, tensor in enumerate(inputs)}
        outputs = []
        for index in range(self._engine.num_io_tensors - len(inputs)):
            name = f"output{index}"
            shape = tuple(self._engine.get_tensor_shape(name))
            tensors[name] = inputs[0].new_empty(shape, dtype=torch.float32)
            outputs.append(tensors[name])
        for name, tensor in tensors.items():
            if not self._context.set_tensor_address(name, tensor.data_ptr()):
                raise RuntimeError(f"TensorRT does not take the tensor {name}")
        if not self._context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
            raise RuntimeError("TensorRT cannot run the engine")
        return outputs


def load(spec: "CheckSpec", batch: int, built: bytes | Path) -> Graph:
    serialised = read_engine(built)
    return gpu.load(spec, batch, lambda: LoadedEngine(serialised))


def versions() -> str:
    return f"{gpu.versions()}, torch-tensorrt {torch_tensorrt.__version__}, TensorRT {tensorrt.__version__}"


RUNTIME = Runtime("tensorrt", batches=gpu.BATCHES, tolerance=0.05, versions=versions, build=build, load=load)
