"""A thing on the belt, and the gross limits that a good one keeps."""

from dataclasses import dataclass, replace

from ..arrays import Array
from ..camera.lens import Window
from ..verdict import Finding, Reason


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
    flaw: tuple[Reason, str] | None = None  # that its scene found
    sag_mm: Array | None = None  # of a fluttering belt in this frame, on the glance's grid
    cleated: Array | None = None  # the cells on or beside a cleat in this frame

    def placed(self, finding: Finding) -> Finding:
        """The finding, as one about this part."""
        return replace(finding, x_mm=self.x_mm, y_mm=self.y_mm, lane=self.lane, nest=self.nest)


@dataclass(frozen=True)
class Limits:
    """Bounds, each (least, most), that stop a wrong, broken or doubled part whatever its score."""

    area: tuple[float, float]
    height_mm: tuple[float, float]
    volume_mm3: tuple[float, float]
    least_depth_share: float

    def breach(self, part: Part) -> tuple[Reason, str] | None:
        if part.depth_share < self.least_depth_share:
            return Reason.DEPTH_MISSING, f"only {part.depth_share:.0%} of the part has depth"
        for reason, name, value, (least, most), unit in (
            (Reason.WRONG_SIZE, "area", part.area, self.area, "pixels" if part.x_mm is None else "mm2"),
            (Reason.WRONG_HEIGHT, "height", part.height_mm, self.height_mm, "mm"),
            (Reason.WRONG_VOLUME, "volume", part.volume_mm3, self.volume_mm3, "mm3"),
        ):
            if not least <= value <= most:
                touching = "; parts may be touching" if reason is Reason.WRONG_SIZE and value > most else ""
                return reason, f"{name} is {value:.1f} {unit}, outside {least:.1f} to {most:.1f}{touching}"
        return None
