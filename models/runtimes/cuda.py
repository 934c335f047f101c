"""The `cuda` runtime: torch in full precision, replayed as a CUDA graph."""

from typing import TYPE_CHECKING

from ..methods.graphs import graph_of
from . import gpu
from .engine import Graph, Runtime

if TYPE_CHECKING:
    from ..recipe import CheckSpec


def load(spec: "CheckSpec", batch: int, _built: object) -> Graph:
    return gpu.load(spec, batch, graph_of(spec).cuda)


RUNTIME = Runtime("cuda", batches=gpu.BATCHES, tolerance=0.01, versions=gpu.versions, build=None, load=load)
