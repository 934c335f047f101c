"""What calibration learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame

GOOD = "good"


@dataclass(frozen=True, eq=False)
class Case:
    """A frame whose truth is known."""

    frame: Frame
    kind: str = GOOD
    mask: Array | None = None  # (H, W) bool, true on the defect; None for a good part, or one that nobody marked


@dataclass(frozen=True)
class Samples:
    """Frames of good parts, of the empty belt and of bad parts. Each may load a frame only when it is asked for."""

    good: Sequence[Frame]
    empty: Sequence[Frame] = ()
    bad: Sequence[Case] = ()
