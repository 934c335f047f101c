"""A thing on the belt."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..arrays import Array
from ..camera.lens import Window
from ..verdict import Defect, Finding, Reason


class Flaw(NamedTuple):
    """What stops a part whatever its score."""

    reason: Reason
    detail: str
    excess: float = math.inf  # how far it went, where 1 is its limit
    defect: Defect | None = None  # its place, if it has one


@dataclass(frozen=True, eq=False)
class Part:
    """One connected thing in one frame. Parts that touch are one."""

    x_px: float
    y_px: float
    area_px: float
    box: Window
    whole: bool = True  # False while it touches the region's edge
    x_mm: float | None = None
    y_mm: float | None = None
    area: float = 0.0  # mm², or pixels where the camera gives no scale
    height_mm: float = 0.0  # of its top
    volume_mm3: float = 0.0
    depth_share: float = 1.0  # of its area that has depth
    hull: Array | None = None  # (N, 2) pixels
    lane: int = 0  # or the number of its nest; 0 for none
    nest: str | None = None
    ways: tuple[float, ...] = ()  # the angles in degrees at which parts sit in its nest; none for any
    flaw: Flaw | None = None  # that its scene found
    sag_mm: Array | None = None  # of a fluttering belt in this frame, on the coarse grid
    cleated: Array | None = None  # the cells on or beside a cleat in this frame

    @property
    def outline_px(self) -> Array:
        """(N, 2): its hull, or else the corners of its box."""
        return self.box.corners if self.hull is None else self.hull

    @property
    def flaw_finding(self) -> Finding:
        """What its flaw alone says of it, as for a foreign object, which no check looks at."""
        assert self.flaw
        reason, detail, excess, defect = self.flaw
        return self.placed(Finding(reason, detail, defects=(defect,) if defect else (), excess=excess))

    def placed(self, finding: Finding) -> Finding:
        """The finding, as one about this part."""
        return replace(finding, x_mm=self.x_mm, y_mm=self.y_mm, lane=self.lane, nest=self.nest)
