"""The memory bank (Horwitz and Hoshen), without its graph: crops to features, and distances to a map."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...arrays import Array
from ...geometry.crop import Crop
from ...recipe import CheckSpec
from ..check import Reading
from ..pictures import colour_input
from .features import FEATURES, PATCH_PX, Heights, require_available

CELL_PX = 2  # crop pixels along a cell of the map
BLUR_PX = 4  # the sigma of the map's blur, in the resized crop, as in PatchCore
UNDER_LEVEL_DIVISOR = 100  # a distance under the usual level counts this many times less, but still ranks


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
        """The features that the graph computes."""
        return tuple(name for name in self.features if not FEATURES[name].describe)

    @property
    def depth(self) -> bool:
        return any(FEATURES[name].reads == "depth" for name in self.features)

    @property
    def widths(self) -> dict[str, int]:
        """A patch's columns. The depth features see holes filled, so the share that was missing goes with them."""
        widths = {name: FEATURES[name].width for name in self.features}
        return widths | {"missing": 1} if self.depth else widths

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches."""
        return self.size[1] // PATCH_PX, self.size[0] // PATCH_PX


@dataclass(frozen=True, eq=False)
class BankCheck:
    settings: Settings
    patches: Array  # the indices of those on the part

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        """A picture (H, W, 3) for each deep feature, and then the other columns of every patch."""
        inputs = []
        if "inet" in self.settings.features:
            inputs.append(colour_input(self._resized(crop.colour)))
        if self.settings.depth:
            inputs += self._depth_inputs(self._resized(crop.shape))
        return tuple(inputs)

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        """The worst patch's weight is put on the whole map, as a score is a map's peak."""
        distances, colour_shares, weight = outputs
        weighted = self._as_map(distances) * weight[0]
        total = np.maximum(weighted - self.settings.level, weighted / UNDER_LEVEL_DIVISOR) * self.settings.gain
        colour = total * self._as_map(colour_shares)
        return Reading(total, CELL_PX, colour, total - colour)

    def _depth_inputs(self, shape: Array) -> list[Array]:
        settings = self.settings
        span_mm = settings.high_mm - settings.low_mm
        level = np.clip((shape[..., 0] - settings.low_mm) / span_mm, -1, 2)
        heights = Heights(level, span_mm / settings.pixel_mm, self.patches)
        describers = (FEATURES[name].describe for name in settings.features)
        classic = [describe(heights) for describe in describers if describe]
        missing = heights.by_patch(shape[..., 1:]).mean(1)
        columns = np.hstack([*classic, missing], dtype=np.float32)
        return [np.dstack([level] * 3), columns] if "inet-depth" in settings.features else [columns]

    def _resized(self, picture: Array | None) -> Array:
        return cv2.resize(np.asarray(picture), self.settings.size, interpolation=cv2.INTER_AREA)

    def _as_map(self, values: Array) -> Array:
        """From one value a patch to the cells of the map, blurred, and 0 off the part."""
        width, height = self.settings.crop
        on_grid = np.zeros(self.settings.grid, np.float32)
        on_grid.ravel()[self.patches] = values
        in_cells = cv2.resize(on_grid, (width // CELL_PX, height // CELL_PX))
        return cv2.GaussianBlur(in_cells, (0, 0), BLUR_PX * width / self.settings.size[0] / CELL_PX)


def check_of(spec: CheckSpec) -> BankCheck:
    settings = Settings(**spec.settings)
    blank = Heights(np.zeros((PATCH_PX, PATCH_PX), np.float32), 1, np.arange(1))
    require_available(settings.features)
    for name in settings.features:
        if describe := FEATURES[name].describe:
            describe(blank)  # its library loads now, or the first part would miss its deadline
    return BankCheck(settings, spec.weights["extractor.picked"])
