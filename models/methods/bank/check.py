"""The memory bank (Horwitz and Hoshen), either side of its graph: crops to features, and distances to a map."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...arrays import Array
from ...geometry.crop import Crop
from ...recipe import CheckSpec
from ..check import Reading
from .features import FEATURES, PATCH, Heights, usable

CELL = 2  # crop pixels to a cell of the map
BLUR = 4  # pixels of the resized crop


@dataclass(frozen=True)
class Settings:
    features: Sequence[str]
    crop: tuple[int, int]  # width and height
    size: tuple[int, int]  # to which the crop is resized; multiples of 16
    pixel_mm: float  # after that
    low_mm: float  # the heights that count as 0 and as 1
    high_mm: float
    patches: int  # how many lie on the part
    entries: int
    level: float = 0.0  # the usual distance of a good patch, which scores next to nothing
    gain: float = 1.0

    @property
    def deep(self) -> tuple[str, ...]:
        return tuple(name for name in self.features if not FEATURES[name].describe)

    @property
    def depth(self) -> bool:
        return any(FEATURES[name].reads == "depth" for name in self.features)

    @property
    def widths(self) -> dict[str, int]:
        """A patch's columns. The depth features see holes filled, so the share that was missing goes with them."""
        return {name: FEATURES[name].width for name in self.features} | ({"missing": 1} if self.depth else {})

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches."""
        return self.size[1] // PATCH, self.size[0] // PATCH


@dataclass(frozen=True, eq=False)
class BankCheck:
    settings: Settings
    patches: Array  # the indices of those on the part

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        """A picture (H, W, 3) from 0 to 1 for each deep feature, and then the other columns of every patch."""
        settings, inputs = self.settings, []
        if "inet" in settings.features:
            inputs.append(np.multiply(self._resized(crop.colour), 1 / 255, dtype=np.float32))
        if settings.depth:
            shape, span_mm = self._resized(crop.shape), settings.high_mm - settings.low_mm
            level = np.clip((shape[..., 0] - settings.low_mm) / span_mm, -1, 2)
            if "inet-depth" in settings.features:
                inputs.append(np.dstack([level] * 3))
            heights = Heights(level, span_mm / settings.pixel_mm, self.patches)
            classic = filter(None, (FEATURES[name].describe for name in settings.features))
            missing = heights.squares(shape[..., 1:]).mean(1)
            inputs.append(np.hstack([*(describe(heights) for describe in classic), missing], dtype=np.float32))
        return tuple(inputs)

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        """The worst patch's weight is put on the whole map, as a score is a map's peak."""
        distances, of_colour, weight = outputs
        weighted = self._spread(distances) * weight[0]
        # Under the level the order is kept, so that a score is never 0 and faint defects still rank.
        total = np.maximum(weighted - self.settings.level, weighted / 100) * self.settings.gain
        colour = total * self._spread(of_colour)
        return Reading(total, CELL, colour, total - colour)

    def _resized(self, picture: Array | None) -> Array:
        return cv2.resize(np.asarray(picture), self.settings.size, interpolation=cv2.INTER_AREA)

    def _spread(self, values: Array) -> Array:
        """From one value a patch to the cells of the map, 0 off the part."""
        (width, height), laid = self.settings.crop, np.zeros(self.settings.grid, np.float32)
        laid.ravel()[self.patches] = values
        sigma = BLUR * width / self.settings.size[0] / CELL
        return cv2.GaussianBlur(cv2.resize(laid, (width // CELL, height // CELL)), (0, 0), sigma)


def check_of(spec: CheckSpec) -> BankCheck:
    settings = Settings(**spec.settings)
    blank = Heights(np.zeros((PATCH, PATCH), np.float32), 1, np.arange(1))
    for name in usable(tuple(settings.features)):
        if describe := FEATURES[name].describe:
            describe(blank)  # its library loads now, or the first part would miss its deadline
    return BankCheck(settings, spec.weights["extractor.picked"])
