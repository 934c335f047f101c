"""What a runtime provides, and how any number of parts go through graphs of fixed size."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array

if TYPE_CHECKING:
    from ..recipe import CheckSpec

Arrays = tuple[Array, ...]  # each (N, ...) float32
Graph = Callable[[Arrays], Arrays]  # for one fixed N


@dataclass(frozen=True)
class Runtime:
    """One way to run a graph. Each runtime's module holds one, as `RUNTIME`."""

    name: str
    batches: tuple[int, ...]  # one graph is made for each of these numbers of parts
    tolerance: float  # how far a golden score may move, as a share of the threshold
    versions: Callable[[], str]  # all that a built engine depends on; raises if the runtime cannot work here
    build: Callable[["CheckSpec", int], bytes] | None  # the slow step, if there is one
    load: Callable[["CheckSpec", int, bytes | Path], Graph]  # as just built, or as a file of the cache


@dataclass(frozen=True)
class Engine:
    """A check's graph, ready for any number of parts."""

    runtime: str
    graphs: Mapping[int, Graph]  # by the number of parts that each takes

    def run(self, inputs: Arrays) -> Arrays:
        chunks = list(self._chunks(inputs))
        return chunks[0] if len(chunks) == 1 else tuple(map(np.concatenate, zip(*chunks, strict=True)))

    def _chunks(self, inputs: Arrays) -> Iterator[Arrays]:
        count, largest = len(inputs[0]), max(self.graphs)
        for start in range(0, max(count, 1), largest):
            parts = min(count - start, largest)
            batch = min(size for size in self.graphs if size >= parts)
            outputs = self.graphs[batch](tuple(_padded(array[start : start + parts], batch) for array in inputs))
            yield tuple(output[:parts] for output in outputs)


def _padded(parts: Array, batch: int) -> Array:
    filled = parts if len(parts) == batch else np.resize(parts, (batch, *parts.shape[1:]))
    return np.ascontiguousarray(filled, np.float32)


def example_inputs(spec: "CheckSpec", batch: int) -> Arrays:
    """Real inputs for `batch` parts, to trace or warm up a graph."""
    return tuple(_padded(golden[:batch], batch).copy() for golden in spec.golden_inputs)
