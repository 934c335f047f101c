"""The light, the depth and the belt's place in a frame, and what they were when a view was learned."""

from typing import NamedTuple

from depthgate.models.frame import Frame
from depthgate.models.scenes.health import SPARSE, brightness, depth_share, off_level_mm, tint
from depthgate.models.view import View


class Conditions(NamedTuple):
    brightness: float
    red: float  # of the belt, over its green
    blue: float
    depth_share: float
    off_level_mm: float  # where the belt lies farthest from its calibrated place

    @classmethod
    def calibrated(cls, view: View) -> "Conditions":
        return cls(view.health.brightness, *view.health.tint, view.health.depth_share, 0)

    @classmethod
    def of(cls, view: View, frame: Frame) -> "Conditions":
        coarse = view.coarse_grid(frame)
        _, rise_mm, bare, _ = view.scene.survey(view, coarse)
        off_mm = 0 if rise_mm is None else off_level_mm(rise_mm[SPARSE], view.health.level_mm)
        return cls(brightness(coarse, bare), *tint(coarse, bare), depth_share(coarse), off_mm)

    def tint_against(self, usual: "Conditions") -> tuple[float, str]:
        """The largest change of hue, as a share, and its name."""
        red, blue = self.red / usual.red - 1, self.blue / usual.blue - 1
        return max((red, "redder"), (-red, "greener"), (blue, "bluer"), (-blue, "yellower"))
