"""A check is `prepare`, a graph that a runtime runs, and `finish`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ..arrays import Array
from ..geometry.crop import Crop
from ..verdict import Reason


@dataclass(frozen=True, eq=False)
class Reading:
    """One check's view of one crop."""

    map: Array  # (h, w) float32, in cells of `cell_px` crop pixels
    cell_px: int
    colour: Array  # the part of the map that colour alone is behind
    shape: Array  # and shape alone
    expected: Callable[[Crop], Crop] | None = None  # from the crop that was read to what the model expected of it
    # For a check of the whole part, whose map is one cell: what to call it, should the score be over the threshold.
    objection: tuple[Reason, str] | None = None
    is_last_resort: bool = False  # the objection is named only if nothing else stops the part
    with_crop: Callable[[Crop], "Reading"] | None = None  # the final reading, where the crop is needed too

    @property
    def score(self) -> float:
        return float(self.map.max())


class Check(Protocol):
    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        """The graph's inputs for one part: colour as uint8, and all else as float32."""

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        """From the graph's outputs for one part."""
