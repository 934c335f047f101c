"""What a runtime provides, and how any number of parts go through graphs of fixed size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array

if TYPE_CHECKING:
    from ..recipe import CheckSpec

Arrays = tuple[Array, ...]  # each (N, ...): float32, or uint8 for a picture
# For one fixed N. Given the inputs and True, it also returns the outputs that only `explain` needs.
Graph = Callable[[Arrays, bool], Arrays]


@dataclass(frozen=True)
class Runtime:
    """One way to run a graph. Each runtime's module holds one, as `RUNTIME`."""

    name: str
    batches: tuple[int, ...]  # one graph is made for each of these numbers of parts
    tolerance: float  # how far a golden score may move, as a share of the threshold
    versions: Callable[[], str]  # all that a built engine depends on; raises if the runtime cannot work here
    build: Callable[["CheckSpec", int], bytes] | None  # the slow step, if there is one
    load: Callable[["CheckSpec", int, bytes | Path], Graph]  # takes what `build` gave, or its file in the cache


@dataclass(frozen=True)
class Engine:
    """A check's graph, ready for any number of parts."""

    runtime: str
    graphs: Mapping[int, Graph]  # by the number of parts that each takes

    def run(self, inputs: Arrays, explain: bool = False) -> Arrays:
        count, largest = len(inputs[0]), max(self.graphs)
        if count <= largest:
            return self._run_batch(inputs, explain)
        batches = []
        for start in range(0, count, largest):
            batches.append(self._run_batch(tuple(array[start : start + largest] for array in inputs), explain))
        return tuple(np.concatenate(pieces) for pieces in zip(*batches, strict=True))

    def _run_batch(self, inputs: Arrays, explain: bool) -> Arrays:
        """Through the smallest graph that has room."""
        count = len(inputs[0])
        batch = min(size for size in self.graphs if size >= count)
        outputs = self.graphs[batch](tuple(_padded(array, batch) for array in inputs), explain)
        return tuple(output[:count] for output in outputs)


def example_inputs(spec: "CheckSpec", batch: int) -> Arrays:
    """Real inputs for `batch` parts, to trace or warm up a graph. An engine is built for their types."""
    return tuple(_padded(golden[:batch], batch).copy() for golden in spec.golden_inputs)


def with_stored_types(graph: Graph, spec: "CheckSpec") -> Graph:
    """The graph, for the inputs that `prepare` gives. A recipe of format 1 has colour as floats from 0 to 1."""

    def run(inputs: Arrays, explain: bool) -> Arrays:
        converted = []
        for array, golden in zip(inputs, spec.golden_inputs, strict=True):
            is_stored_as_floats = array.dtype == np.uint8 and golden.dtype != np.uint8
            converted.append(np.multiply(array, 1 / 255, dtype=np.float32) if is_stored_as_floats else array)
        return graph(tuple(converted), explain)

    return run


def _padded(parts: Array, batch: int) -> Array:
    """Filled up to `batch` by repeating the parts, and contiguous."""
    filled = parts if len(parts) == batch else np.resize(parts, (batch, *parts.shape[1:]))
    return np.ascontiguousarray(filled, np.uint8 if parts.dtype == np.uint8 else np.float32)
