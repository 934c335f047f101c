"""The size and colour of a whole part, at the camera's full resolution, and the limits that a good one keeps."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Array
from ..camera.lens import Window
from ..numeric import inverse
from ..verdict import Reason
from .crop import Patch
from .parts import Flaw, Part

BLACK_LEVEL = 10  # added to grey levels before their ratios, so that those of a black part are not all noise
MIN_PIXELS = 16  # a part of fewer has no shape to measure
RIM_PX = 2  # of a part, where its colour is mixed with the belt's
RIM = np.ones((2 * RIM_PX + 1,) * 2, np.uint8)
PLAIN_CONTRAST = 0.05  # added to each part's contrast, so that that of a plain part is not all noise


class Measure(NamedTuple):
    reason: Reason
    words: str
    min_tolerance: float  # as a share: production varies by this much, however alike the teaching parts were
    has_most: bool = True


MEASURES = {
    "length": Measure(Reason.WRONG_SIZE, "length", 0.03),
    "width": Measure(Reason.WRONG_SIZE, "width", 0.03),
    # Unlike length and width, their ratio does not move with the distance from the camera.
    "elongation": Measure(Reason.WRONG_SIZE, "length over width", 0.012),
    # The same in the picture itself, for optics without perspective, whose intrinsics are only nominal.
    "elongation_px": Measure(Reason.WRONG_SIZE, "length over width", 0.012),
    "mean_height": Measure(Reason.WRONG_HEIGHT, "mean height", 0.06),
    "lightness": Measure(Reason.WRONG_COLOUR, "lightness", 0.18),
    "redness": Measure(Reason.WRONG_COLOUR, "red over green", 0.15),
    "blueness": Measure(Reason.WRONG_COLOUR, "blue over green", 0.15),
    # It falls when all of a part's chips or print are absent. What raises it is a mark, which the detector outlines.
    "contrast": Measure(Reason.WRONG_COLOUR, "contrast within the part", 0.4, has_most=False),
}


def measures_of(patch: Patch, raised: bool) -> dict[str, float]:
    """Of an isolated part. Length and width are those of the rectangle with its second moments."""
    if patch.solid is None or cv2.countNonZero(patch.solid) < MIN_PIXELS:
        return {}
    around = Window(*cv2.boundingRect(patch.solid)).grown(1).inside(*patch.solid.shape[::-1]).slices()
    solid = patch.solid[around]
    moments = cv2.moments(solid)
    to_part = inverse(patch.from_part[:2, :2])
    in_pixels = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / moments["m00"]
    length, width = _sides(12 * to_part @ in_pixels @ to_part.T)  # a bar of length L has a variance of L² / 12
    long_px, short_px = _sides(in_pixels)
    measures = {"length": length, "width": width, "elongation": length / width, "elongation_px": long_px / short_px}
    if raised and patch.height is not None:
        height_mm, _ = patch.mean_height(patch.solid)
        measures["mean_height"] = max(height_mm, 1e-3)
    if patch.colours.part is not None:
        red, green, blue = (level + BLACK_LEVEL for level in patch.colours.part)
        measures |= {"lightness": (red + green + blue) / 3, "redness": red / green, "blueness": blue / green}
    if patch.colour is not None:
        grey = cv2.cvtColor(patch.colour[around], cv2.COLOR_RGB2GRAY)
        mean, deviation = cv2.meanStdDev(grey, mask=cv2.erode(solid, RIM))
        measures["contrast"] = deviation.item() / (mean.item() + BLACK_LEVEL) + PLAIN_CONTRAST
    return measures


def _sides(squares: Array) -> tuple[float, float]:
    """The roots of a symmetric (2, 2) matrix's eigenvalues, the larger first."""
    (xx, xy), (_, yy) = squares.tolist()
    mean, apart = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    return math.sqrt(mean + apart + 1e-6), math.sqrt(max(mean - apart, 0) + 1e-6)


@dataclass(frozen=True)
class Limits:
    """Bounds, each (least, most), that stop a wrong, broken or doubled part whatever its score."""

    area: tuple[float, float]
    height_mm: tuple[float, float]
    volume_mm3: tuple[float, float]
    least_depth_share: float
    measures: dict[str, tuple[float, float]] = field(default_factory=dict)  # by the names in MEASURES

    def breach(self, part: Part) -> Flaw | None:
        """The first gross limit that the part breaks, as measured on the coarse grid."""
        if part.depth_share < self.least_depth_share:
            return Flaw(Reason.DEPTH_MISSING, f"only {part.depth_share:.0%} of the part has depth")
        for reason, name, value, (least, most), unit in (
            (Reason.WRONG_SIZE, "area", part.area, self.area, "pixels" if part.x_mm is None else "mm2"),
            (Reason.WRONG_HEIGHT, "height", part.height_mm, self.height_mm, "mm"),
            (Reason.WRONG_VOLUME, "volume", part.volume_mm3, self.volume_mm3, "mm3"),
        ):
            if not least <= value <= most:
                touching = "; parts may be touching" if reason is Reason.WRONG_SIZE and value > most else ""
                return Flaw(reason, f"{name} is {value:.1f} {unit}, outside {least:.1f} to {most:.1f}{touching}")
        return None

    def breach_of(self, measures: dict[str, float]) -> Flaw | None:
        """The measure that lies farthest outside its limits, if any does."""
        excesses = {
            name: _excess(measures[name], least, most)
            for name, (least, most) in self.measures.items()
            if name in measures and (MEASURES[name].has_most or measures[name] < least)
        }
        name = max(excesses, key=excesses.__getitem__, default=None)
        if name is None or excesses[name] <= 1:
            return None
        least, most = self.measures[name]
        detail = f"{MEASURES[name].words} is {measures[name]:.4g}, outside {least:.4g} to {most:.4g}"
        return Flaw(MEASURES[name].reason, detail, excesses[name])


def _excess(value: float, least: float, most: float) -> float:
    """0 in the middle of the limits, and 1 on either."""
    return abs(2 * math.log(value) - math.log(least * most)) / math.log(most / least)
