"""The `tensorrt` runtime: the whole graph as one FP16 engine, through torch-tensorrt."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import torch_tensorrt

# isort: split
import tensorrt  # after torch_tensorrt, which decides whether this name means TensorRT or TensorRT-RTX

from ..methods.graphs import graph_of
from . import cuda
from .cache import unsealed
from .engine import Graph, Runtime, example_inputs

if TYPE_CHECKING:
    from ..recipe import CheckSpec


class InHalf(torch.nn.Module):
    """FP16 inside and FP32 outside. TensorRT takes its precision from these types, not from a setting."""

    def __init__(self, graph: torch.nn.Module) -> None:
        super().__init__()
        self.inner = graph.half().requires_grad_(False)  # torch.export keeps the name `graph` for itself

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(output.float() for output in self.inner(*(tensor.half() for tensor in inputs)))


def compile_graph(graph: torch.nn.Module, inputs: tuple[torch.Tensor, ...], dry_run: bool = False) -> Any:
    """Raises if any op would be left to torch. A dry run converts nothing, and so needs no GPU."""
    program = torch.export.export(InHalf(graph).eval(), inputs)
    compiled = torch_tensorrt.dynamo.compile(
        program,
        arg_inputs=inputs,
        use_explicit_typing=True,  # needed by 2.8; later releases always do so
        require_full_compilation=True,
        min_block_size=1,
        dryrun=dry_run,
        offload_module_to_cpu=dry_run,
    )
    # Given nothing that it can convert, the compiler hands the graph back without a word.
    if not any("_run_on_acc" in name for name, _ in compiled.named_children()):
        raise RuntimeError("TensorRT supports none of the graph's ops")
    return compiled


def build(spec: "CheckSpec", batch: int) -> bytes:
    inputs = cuda.on_gpu(example_inputs(spec, batch))
    compiled = compile_graph(graph_of(spec).cuda(), inputs)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "engine.pt2")
        torch_tensorrt.save(compiled, str(path), arg_inputs=inputs, retrace=False)  # its default differs by release
        return path.read_bytes()


def load(spec: "CheckSpec", batch: int, engine: bytes | Path) -> Graph:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "engine.pt2")
        path.write_bytes(unsealed(engine))
        module = torch_tensorrt.load(str(path)).module()
    torch_tensorrt.runtime.set_cudagraphs_mode(True)  # captured on the first run, which is the golden check
    buffers = cuda.on_gpu(example_inputs(spec, batch))
    return cuda.serving(buffers, lambda: module(*buffers))


def versions() -> str:
    return f"{cuda.versions()}, torch-tensorrt {torch_tensorrt.__version__}, TensorRT {tensorrt.__version__}"


RUNTIME = Runtime("tensorrt", batches=cuda.BATCHES, tolerance=0.05, versions=versions, build=build, load=load)
