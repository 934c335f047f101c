"""What calibration learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.view import View

GOOD = "good"
MARKED = "marked"  # the kind of a part that was marked bad on a station, which keeps its own names


@dataclass(frozen=True, eq=False)
class Case:
    """A frame whose truth is known."""

    frame: Frame
    kind: str = GOOD
    mask: Array | None = None  # (H, W) bool, true on the defect; None for a good part, or one that nobody marked

    def conformed(self, view: View) -> "Case":
        """With the frame as the view's checks see it, and the mask at that size."""
        frame = view.conformed(self.frame)
        if self.mask is None or frame.size == self.frame.size:
            return Case(frame, self.kind, self.mask)
        return Case(frame, self.kind, view.resized(self.mask.astype(np.float32), frame.size) >= 0.5)


@dataclass(frozen=True)
class Samples:
    """Frames of good parts, of the empty belt and of bad parts. Each may load a frame only when it is asked for."""

    good: Sequence[Frame]
    empty: Sequence[Frame] = ()
    bad: Sequence[Case] = ()
