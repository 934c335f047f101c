"""Whether a picture is fit to be judged."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ..arrays import Array
from ..geometry.optics import CoarseGrid
from ..numeric import median, solved
from ..verdict import Finding, Reason

SPARSE = np.s_[::3, ::3]  # a few thousand cells tell enough
# Each of these is a share of what calibration saw, well beyond what a working line shows.
MIN_LIGHT = 0.4
MAX_LIGHT = 2.5
MIN_DEPTH = 0.7
MIN_CONTRAST = 0.1
MIN_LEVEL = 0.25  # of the cells on the belt's plane; parts may cover the rest
MIN_BRIGHTENING = 60  # grey levels that a dark belt must also gain before it is too bright
BURNT_OUT = 254  # the grey level at which the sensor saturates
BURNT_OUT_MARGIN = 40  # grey levels; a belt that was nearer to that may burn out and still be sound
BLACK_LEVEL = 8  # grey levels under which a channel shows no hue


@dataclass(frozen=True)
class Health:
    """What a sound picture was like at calibration."""

    brightness: float  # of the belt, in grey levels
    contrast: float  # from the darkest grey level to the lightest
    depth_share: float
    level_share: float  # of the region that lay on the belt's plane
    level_mm: float  # how far the belt may lie from that plane
    distance_mm: float
    tint: tuple[float, float]  # of the belt: red and blue, each over green
    any_light: bool = False  # unlike products fill the picture, so its brightness says nothing of the lamp

    def trouble(self, coarse: CoarseGrid, rise_mm: Array | None, bare: Array | None, occupied: bool) -> Finding | None:
        """`rise_mm` is height over the empty belt, and `bare` the cells that show no part."""
        light = self.brightness if self.any_light else brightness(coarse, bare)
        dark = coarse.colour is not None and light < MIN_LIGHT * self.brightness
        if coarse.height_mm is not None:
            share = depth_share(coarse)
            blind = share < MIN_DEPTH * self.depth_share or not share
            mostly_near = _share(coarse.height_mm[SPARSE] > self.distance_mm / 2) > 0.5
            if (blind and dark) or mostly_near:
                return Finding(Reason.LENS_COVERED, "something covers the lens")
            if blind:
                usual = f"{self.depth_share:.0%} at calibration"
                return Finding(Reason.DEPTH_MISSING, f"{share:.0%} of the view has depth, against {usual}")
        if dark or self._too_bright(light):
            detail = f"brightness is {light:.0f}, against {self.brightness:.0f} at calibration"
            return Finding(Reason.TOO_DARK if dark else Reason.TOO_BRIGHT, detail)
        if occupied and contrast(coarse) < MIN_CONTRAST * self.contrast:  # an empty belt may well be plain
            return Finding(Reason.LENS_COVERED, "the colour picture is blank")
        if rise_mm is not None and self._moved(rise_mm[SPARSE].copy()):
            return Finding(Reason.CAMERA_MOVED, f"the belt lies over {self.level_mm:.1f} mm from its calibrated place")
        return None

    def _too_bright(self, light: float) -> bool:
        if light >= BURNT_OUT and self.brightness < BURNT_OUT - BURNT_OUT_MARGIN:
            return True
        return light > max(MAX_LIGHT * self.brightness, self.brightness + MIN_BRIGHTENING)

    def _moved(self, rise_mm: Array) -> bool:
        """Whether little lies on the calibrated plane, or what does is tilted against it."""
        if np.count_nonzero(np.abs(rise_mm) < self.level_mm) <= MIN_LEVEL * self.level_share * rise_mm.size:
            return True
        return off_level_mm(rise_mm, self.level_mm) > self.level_mm


def off_level_mm(rise_mm: Array, within_mm: float) -> float:
    """Fit a plane to the cells within `within_mm` of level, and return how far off its worst corner is."""
    is_level = (np.abs(rise_mm) < within_mm).view(np.uint8)
    terms = _plane_terms(rise_mm.shape)
    normal_matrix = (terms * is_level.ravel()) @ terms.T + 1e-3 * np.eye(3)
    across, down, shift = solved(normal_matrix, terms @ cv2.copyTo(rise_mm, is_level).ravel()).tolist()
    return float(abs(across) / 2 + abs(down) / 2 + abs(shift))


@lru_cache(maxsize=4)
def _plane_terms(shape: tuple[int, int]) -> Array:
    """(3, cells): each cell's place across and down, from -0.5 to 0.5, and 1."""
    rows, columns = np.indices(shape).reshape(2, -1)
    return np.array([columns / shape[1] - 0.5, rows / shape[0] - 0.5, np.ones(len(rows))])


def brightness(coarse: CoarseGrid, bare: Array | None) -> float:
    """The median grey level of the belt, which unlike the whole picture's does not change with the parts in view."""
    if coarse.colour is None:
        return 0.0
    colour = coarse.colour[SPARSE]
    totals = colour[..., 0].astype(np.float32) + colour[..., 1] + colour[..., 2]
    on_belt = totals if bare is None else totals[bare[SPARSE]]
    return median(on_belt if on_belt.size else totals) / 3


def tint(coarse: CoarseGrid, bare: Array | None) -> tuple[float, float]:
    """The belt's red and blue, each over its green."""
    if coarse.colour is None:
        return 1.0, 1.0
    colour = coarse.colour[SPARSE]
    cells = colour[bare[SPARSE]] if bare is not None and bare[SPARSE].any() else colour.reshape(-1, 3)
    grey = cells.sum(1)
    low, high = np.quantile(grey, [0.25, 0.75], method="nearest")
    middle_half = cells[(grey >= low) & (grey <= high)]  # its mean, unlike a median, is finer than a grey level
    red, green, blue = np.maximum(middle_half.mean(0), BLACK_LEVEL).tolist()
    return red / green, blue / green


def contrast(coarse: CoarseGrid) -> float:
    if coarse.colour is None:
        return 0.0
    darkest, lightest, _, _ = cv2.minMaxLoc(coarse.colour[SPARSE][..., 1])
    return lightest - darkest


def depth_share(coarse: CoarseGrid) -> float:
    return 0.0 if coarse.height_mm is None else 1 - _share(np.isnan(coarse.height_mm[SPARSE]))


def _share(flags: Array) -> float:
    return int(np.count_nonzero(flags)) / flags.size
