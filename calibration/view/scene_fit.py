"""A candidate scene, with the parts that it finds in the calibration frames."""

from dataclasses import dataclass

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.geometry.optics import Optics
from depthgate.models.geometry.parts import Part
from depthgate.models.scenes.belt import Belt
from depthgate.models.view import AnyScene

TYPICAL_SHARE = 0.7  # of the largest part in its frame; anything smaller may be a piece or a crumb
MIN_NOISE_SHARE = 1 / 4000  # of the distance: no camera is quieter, though coarse steps of depth can make it seem so


@dataclass(frozen=True)
class SceneFit:
    """A scene, and the whole parts that it finds in each frame."""

    optics: Optics
    scene: AnyScene
    parts: list[list[Part]]

    @property
    def has_parts(self) -> bool:
        """Things with an outline and a pose, unlike the tiles of a surface."""
        return self.scene.has_parts

    @property
    def belt(self) -> Belt | None:
        return self.scene if isinstance(self.scene, Belt) else None

    @property
    def largest(self) -> list[Part]:
        """One for each frame that shows a part."""
        return [max(parts, key=lambda part: part.area_px) for parts in self.parts if parts]

    @property
    def typical(self) -> list[Part]:
        """The largest of each frame, and all that are nearly its size."""
        frames = zip(filter(None, self.parts), self.largest, strict=True)
        return [part for parts, largest in frames for part in parts if part.area_px > TYPICAL_SHARE * largest.area_px]

    @property
    def part_px(self) -> float:
        """A usual part's area; 0 if there is none."""
        return float(np.median([part.area_px for part in self.largest] or [0]))

    def whole_parts_in(self, frame: Frame) -> list[Part]:
        survey = self.scene.survey(self.optics, self.optics.coarse_grid(frame))
        return [part for part in survey.parts if part.whole]


def min_noise_mm(optics: Optics) -> float:
    return MIN_NOISE_SHARE * optics.plane.distance_mm if optics.plane else 0.0


def spread(values: Array) -> float:
    """A standard deviation that outliers do not move."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))
