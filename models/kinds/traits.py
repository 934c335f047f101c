"""How a defect differs from the same place on a usual part. No model has a say, so examples outlive a recalibration."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Array
from ..geometry.crop import Crop, Cutter
from ..verdict import Defect

MARGIN_PX = 12  # of the crop around a defect, from which the part's own level is taken
MAX_SIDE_PX = 64  # of the window; a larger one is thinned, which bounds the time
DARKEST = 12  # grey levels that are added before the logarithm, as noise would rule the dark ones
# The differences that count as equally plain to see
HEIGHT_NOISES = 2.5
LIGHT_STEP = 0.15  # of the logarithm of brightness
TINT_STEP = 0.07  # of the logarithm of one channel over the three
EDGE_PX = 24  # farther than this from the outline, a defect is simply on the face
GONE_SHARE = 0.35  # of the usual height, under which material is missing; and over which there is material
# From the logarithms of red, green and blue to lightness and two of tint, each in its steps.
_OPPONENTS = np.array([[1, 1, 1], [1, 0, -1], [-0.58, 1.15, -0.58]], np.float32) / np.array(
    [[3 * LIGHT_STEP], [2 * TINT_STEP], [2 * TINT_STEP]], np.float32
)
_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + DARKEST)


class Traits(NamedTuple):
    """Recipes and marks store these in this order, so none may change its meaning."""

    rise: float  # these three are in steps, compressed as a logarithm does
    light: float
    tint: float
    log_length: float  # mm, or pixels
    log_width: float
    at_edge: float  # from 0 on the face to 1 at the outline
    on_feature: float  # how much a usual part differs there from what is around, as at an insert or a tablet


def described(defect: Defect, cells: Array, cell_px: int, crop: Crop, cutter: Cutter) -> Defect:
    """With its appearance, length, depth and traits. `cells` is its mask on a map with cells of `cell_px`."""
    window, core = _window(cells, cell_px)
    seen = _channels(crop.colour, crop.shape, window, cutter)
    usual = _channels(cutter.usual_colour, cutter.usual_shape, window, cutter)
    core = core[: seen.shape[0], : seen.shape[1]]  # the last cells of a map may overhang the crop
    difference = cv2.GaussianBlur(seen - usual, (3, 3), 0)
    difference -= _level(difference)

    area = _area(difference, core)
    rise, light, *tints = cv2.mean(difference, area)
    moments = cv2.moments(area, binaryImage=True)
    step_px = window[0].step
    length_px = step_px * _length(moments)
    width_px = step_px * 2 * float(cv2.distanceTransform(area, cv2.DIST_L2, 3).clip(max=MAX_SIDE_PX).max())
    from_outline_px = step_px * cv2.minMaxLoc(_distances(cutter.outline[window]), area)[0]
    feature = np.linalg.norm(cv2.mean(usual, area) - _level(usual))
    traits = Traits(
        *map(math.asinh, (rise, light, math.hypot(*tints))),
        math.log(length_px * cutter.pixel),
        math.log(width_px * cutter.pixel),
        1 - min(from_outline_px / EDGE_PX, 1),
        math.asinh(feature),
    )

    step_mm = HEIGHT_NOISES * cutter.noise_mm
    lowest, highest, _, _ = cv2.minMaxLoc(difference[..., 0], area)
    height_mm, usual_mm = (step_mm * cv2.mean(picture, area)[0] for picture in (seen, usual))
    return replace(
        defect,
        appearance=_appearance(rise, light, math.hypot(*tints), height_mm, usual_mm, cutter.top_mm),
        length_mm=None if defect.area_mm2 is None else round(length_px * cutter.pixel, 2),
        depth_mm=None if crop.shape is None else round(-step_mm * (highest if rise > 0 else lowest), 2),
        traits=tuple(round(trait, 3) for trait in traits),
    )


def _window(cells: Array, cell_px: int) -> tuple[tuple[slice, slice], Array]:
    """The crop's pixels around a defect, and its cells as a uint8 mask of those."""
    x, y, width, height = cv2.boundingRect(cells.view(np.uint8))
    margin = math.ceil(MARGIN_PX / cell_px)
    rows, columns = slice(max(y - margin, 0), y + height + margin), slice(max(x - margin, 0), x + width + margin)
    core = cells[rows, columns].view(np.uint8).repeat(cell_px, 0).repeat(cell_px, 1)
    step = min(math.ceil(max(core.shape) / MAX_SIDE_PX), cell_px)  # so that no cell falls between the steps
    down, across = (
        slice(span.start * cell_px, span.start * cell_px + size, step)
        for span, size in zip((rows, columns), core.shape, strict=True)
    )
    return (down, across), np.ascontiguousarray(core[::step, ::step])


def _channels(colour: Array | None, shape: Array | None, window: tuple[slice, slice], cutter: Cutter) -> Array:
    """(h, w, 4) of height, lightness and two of tint, in their steps. What the camera does not give is 0."""
    channels = np.zeros((*cutter.outline[window].shape, 4), np.float32)
    if shape is not None:
        channels[..., 0] = shape[window][..., 0] / (HEIGHT_NOISES * cutter.noise_mm)
    if colour is not None:
        channels[..., 1:] = cv2.transform(cv2.LUT(colour[window], _LOGARITHMS), _OPPONENTS)
    return channels


def _level(channels: Array) -> Array:
    """The median of each channel, over a sample of the pixels."""
    sample = np.sort(channels[::3, ::3].reshape(-1, 4), axis=0)
    return np.asarray(sample[len(sample) // 2])


def _area(difference: Array, core: Array) -> Array:
    """The defect's own pixels, as a uint8 mask: those that differ in the way that its core does, by half as much."""
    direction = np.array(cv2.mean(difference, core), np.float32)
    along = difference @ direction
    _, peak, _, place = cv2.minMaxLoc(along, core)
    _, labels = cv2.connectedComponents((along >= min(peak / 2, peak)).view(np.uint8))
    return np.asarray(labels == labels[place[::-1]]).view(np.uint8)


def _length(moments: dict[str, float]) -> float:
    """In pixels: the long axis of the ellipse with these moments."""
    across, down, both = (moments[name] / moments["m00"] for name in ("mu20", "mu02", "mu11"))
    return max(4 * math.sqrt((across + down) / 2 + math.hypot((across - down) / 2, both)), 1)


def _distances(outline: Array) -> Array:
    return np.asarray(cv2.distanceTransform(np.ascontiguousarray(outline).view(np.uint8), cv2.DIST_L2, 3))


def _appearance(rise: float, light: float, tint: float, height_mm: float, usual_mm: float, top_mm: float) -> str:
    """Relief shades the colour, and a hole shows the belt, so a plain change of height comes first."""
    if abs(rise) > 1.5 or abs(rise) > max(abs(light), tint):
        if rise > 0:
            return "extra" if usual_mm < GONE_SHARE * top_mm < height_mm else "raised"
        return "missing" if height_mm < GONE_SHARE * usual_mm else "sunk"
    if tint > abs(light):
        return "discoloured"
    return "lighter" if light > 0 else "darker"
