"""How a defect differs from the same place on a usual part.

All but one trait are measured on the crop's height and colour, and not by the model, so examples outlive a new fit.
"""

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
SLOPE_PX = 21  # over which the height around a defect is smoothed, as a part that is larger than usual slopes
MIN_AROUND = 0.02  # a share of those pixels that is added, so that the middle of a large defect keeps its height
EDGE_PX = 24  # farther than this from the outline, a defect is simply on the face
DARKEST = 12  # grey levels that are added before the logarithm, as noise would rule the dark ones
# A step is a difference that is about as plain to see in height as in colour.
HEIGHT_STEP = 2.5  # times the noise
LIGHT_STEP = 0.15  # of the logarithm of brightness
TINT_STEP = 0.07  # of the logarithm of one channel over the three
FEATURE_STEPS = 4  # by which print, a rib or an insert differs from what is around it
PLAIN_RISE_STEPS = 1.5
TINT_SHARE = 0.6  # of the change of lightness, since a stain of any colour also darkens
GONE_SHARE = 0.35  # of the usual height, under which there is no material
FOCUS = 4  # the power of the map by which pixels are weighted, so that what is usual beside a defect counts little
CORE_RISE_GAIN = 1.5  # a mean over the map's core takes in some of the surface around the defect

_FINE = np.ones((5, 5), np.uint8)  # a line that is narrower than this is fine
_LOGARITHMS = np.log(np.arange(256, dtype=np.float32) + DARKEST)
# From the logarithms of red, green and blue to lightness and two of tint, in steps
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [0.5, 0, -0.5], [-0.29, 0.575, -0.29]])
_TO_STEPS = (_OPPONENTS / [[LIGHT_STEP], [TINT_STEP], [TINT_STEP]]).astype(np.float32)

Slices = tuple[slice, slice]


class Traits(NamedTuple):
    """Recipes and marks store these in this order, so none may change its meaning. Steps are compressed by asinh."""

    rise: float
    light: float
    tint: float
    log_length: float  # mm, or pixels
    log_width: float
    at_edge: float  # from 0 on the face to 1 at the outline
    on_feature: float  # how much a usual part differs there from what is around, as at an insert or a tablet
    fine: float  # how much of its lightness lies in fine lines
    in_colour: float  # from -1 if only shape is behind its score, to 1 if only colour is


class Spot(NamedTuple):
    """A defect as its check saw it."""

    values: Array  # the check's map
    cells: Array  # the defect's mask on that
    cell_px: int
    colour_score: float
    shape_score: float


def described(defect: Defect, spot: Spot, crop: Crop, cutter: Cutter) -> Defect:
    """With its appearance, length, depth and traits."""
    window, core, heat = _window(spot.values, spot.cells, spot.cell_px, cutter.size)
    usual = _steps(cutter.usual_colour, cutter.usual_shape, window, cutter)
    seen = _steps(crop.colour, crop.shape, window, cutter)
    difference = _levelled(cv2.GaussianBlur(seen - usual, (3, 3), 0), core)
    weights = heat**FOCUS * core
    weights /= weights.sum()

    area = _area(difference, weights, heat)
    rise, light, *tints = cv2.mean(difference, area)
    *usual_there, tint = *cv2.mean(usual, area), math.hypot(*tints)
    thinning = window[0].step
    length = thinning * cutter.pixel * _length_px(area)
    width = thinning * cutter.pixel * 2 * min(float(_distances_inside(area).max()), MAX_SIDE_PX)
    from_outline_px = thinning * cv2.minMaxLoc(_distances_inside(cutter.outline[window].astype(np.uint8)), area)[0]
    fine_lines = cv2.morphologyEx(difference[..., 1], cv2.MORPH_TOPHAT if light > 0 else cv2.MORPH_BLACKHAT, _FINE)
    traits = Traits(
        rise=math.asinh(CORE_RISE_GAIN * np.vdot(difference[..., 0], weights)),  # `area` may follow a colour nearby
        light=math.asinh(light),
        tint=math.asinh(tint),
        log_length=math.log(length),
        log_width=math.log(width),
        at_edge=1 - min(from_outline_px / EDGE_PX, 1),
        on_feature=math.asinh(math.dist(usual_there, _medians(usual)) / FEATURE_STEPS),
        fine=math.asinh(2 * math.sqrt(np.vdot(fine_lines**2, weights))),
        in_colour=(spot.colour_score - spot.shape_score) / (abs(spot.colour_score) + abs(spot.shape_score) or 1),
    )

    step_mm = HEIGHT_STEP * cutter.noise_mm
    lowest, highest, _, _ = cv2.minMaxLoc(difference[..., 0], area)
    heights_mm = step_mm * cv2.mean(seen, area)[0], step_mm * usual_there[0]
    return replace(
        defect,
        appearance=_appearance(rise, light, tint, *heights_mm, cutter.top_mm),
        length_mm=None if defect.area_mm2 is None else round(length, 2),
        depth_mm=None if crop.shape is None else round(-step_mm * (highest if rise > 0 else lowest), 2),
        traits=tuple(round(trait, 3) for trait in traits) if all(map(math.isfinite, traits)) else (),
    )


def _window(values: Array, cells: Array, cell_px: int, size: tuple[int, int]) -> tuple[Slices, Array, Array]:
    """The crop's pixels around a defect. Over those, its cells as 1, and the map as shares of its peak."""
    x, y, width, height = cv2.boundingRect(cells.view(np.uint8))
    margin = math.ceil(MARGIN_PX / cell_px)
    left, top = max(x - margin, 0), max(y - margin, 0)
    around = slice(top, y + height + margin), slice(left, x + width + margin)
    core = cells[around]
    heat = np.minimum(values[around] / values[around][core].max(), 1, dtype=np.float32)
    heat = cv2.resize(heat, None, fx=cell_px, fy=cell_px)
    step = min(math.ceil(max(heat.shape) / MAX_SIDE_PX), cell_px)  # so that no cell falls between the steps
    # The last cells of a map may overhang the crop.
    rows, columns = min(heat.shape[0], size[1] - top * cell_px), min(heat.shape[1], size[0] - left * cell_px)
    window = slice(top * cell_px, top * cell_px + rows, step), slice(left * cell_px, left * cell_px + columns, step)
    thinned = slice(0, rows, step), slice(0, columns, step)
    return window, core.repeat(cell_px, 0).repeat(cell_px, 1)[thinned].astype(np.float32), heat[thinned]


def _steps(colour: Array | None, shape: Array | None, window: Slices, cutter: Cutter) -> Array:
    """(h, w, 4) of height, lightness and two of tint. What the camera does not give is 0."""
    steps = np.zeros((*cutter.outline[window].shape, 4), np.float32)
    if shape is not None:
        steps[..., 0] = shape[window][..., 0] / (HEIGHT_STEP * cutter.noise_mm)
    if colour is not None:
        steps[..., 1:] = cv2.transform(cv2.LUT(colour[window], _LOGARITHMS), _TO_STEPS)
    return steps


def _medians(steps: Array) -> Array:
    """Of each channel, over a sample of the pixels."""
    sample = np.sort(steps[::3, ::3].reshape(-1, 4), axis=0)
    return np.asarray(sample[len(sample) // 2])


def _levelled(difference: Array, core: Array) -> Array:
    """Without what the part as a whole differs by: its colour, its height, and its slope around the core."""
    difference = np.asarray(cv2.subtract(difference, _medians(difference).astype(float)))
    around, size = 1 - cv2.dilate(core, _FINE), (SLOPE_PX, SLOPE_PX)
    difference[..., 0] -= cv2.blur(difference[..., 0] * around, size) / (cv2.blur(around, size) + MIN_AROUND)
    return difference


def _area(difference: Array, weights: Array, heat: Array) -> Array:
    """The defect's own pixels, as a uint8 mask: those that differ as its core does, by half as much as its peak."""
    pixels = difference.reshape(-1, 4)
    along = (pixels @ (weights.ravel() @ pixels)).reshape(heat.shape)
    peak = np.unravel_index(np.argmax(along * weights), along.shape)
    is_alike = (along >= along[peak] / 2) & (heat > 0.5)
    is_alike[peak] = True
    _, labels = cv2.connectedComponents(is_alike.view(np.uint8))
    return np.asarray(labels == labels[peak]).view(np.uint8)


def _length_px(area: Array) -> float:
    """The long axis of the ellipse that has the same moments."""
    moments = cv2.moments(area, binaryImage=True)
    across, down, both = (moments[name] / moments["m00"] for name in ("mu20", "mu02", "mu11"))
    return max(4 * math.sqrt((across + down) / 2 + math.hypot((across - down) / 2, both)), 1)


def _distances_inside(mask: Array) -> Array:
    return np.asarray(cv2.distanceTransform(mask, cv2.DIST_L2, 3))


def _appearance(rise: float, light: float, tint: float, height_mm: float, usual_mm: float, top_mm: float) -> str:
    """Relief shades the colour, and a hole shows the belt, so a plain change of height comes first."""
    if abs(rise) > min(PLAIN_RISE_STEPS, max(abs(light), tint)):
        if rise > 0:
            return "extra" if usual_mm < GONE_SHARE * top_mm < height_mm else "raised"
        return "missing" if height_mm < GONE_SHARE * usual_mm else "sunk"
    if tint > TINT_SHARE * abs(light):
        return "discoloured"
    return "lighter" if light > 0 else "darker"
