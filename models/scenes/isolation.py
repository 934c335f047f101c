"""Separating one part from the belt around it, so that the belt's wear, crumbs and light are not held against it."""

from dataclasses import replace

import cv2
import numpy as np

from ..arrays import Array
from ..geometry.crop import Colours, Patch
from .ground import GAIN_RANGE, line_colours

SPARSE = np.s_[::4, ::4]
MIN_COLOUR_TOLERANCE = 16  # grey levels within which a pixel is the belt's colour, however even the belt is
TEXTURE_TOLERANCE = 5  # median deviations of the belt's own texture
DARKEST_SHADOW = 0.35  # of the belt's brightness
SKIRT_PX = 7  # over which a depth camera blurs a step; the true edge is halfway up
CRUMB_MM2 = 20.0  # a disc of 4 mm, with its blur
FLAT_MARGIN_CELLS = 3  # around a part that was found by colour, where a faint edge or a burr may lie


def outside_hull(hull: Array, shape: tuple[int, ...], margin_px: int) -> Array:
    """The pixels (uint8) more than `margin_px` outside the hull."""
    outside = np.ones(shape[:2], np.uint8)
    cv2.fillConvexPoly(outside, hull, 0)
    return cv2.polylines(outside, [hull], True, 0, 2 * margin_px) if margin_px else outside


def isolate_raised(patch: Patch, height: Array, hull: Array, contrast_mm: float, step: int, usual: Colours) -> Patch:
    """For a part that was found by its height. Whatever joins it and is not belt, such as flash, stays with it."""
    beside = outside_hull(hull, height.shape, 2 * step)
    bare = beside[SPARSE].view(bool) & (np.abs(height[SPARSE]) < contrast_mm)
    if not bare.any():
        return patch
    height = _without_shadows(height, contrast_mm)
    missing = np.isnan(height).view(np.uint8)
    level = cv2.patchNaNs(height.copy(), 0)
    raised = (level > contrast_mm).view(np.uint8)
    in_hull = 1 - outside_hull(hull, height.shape, 0)
    if patch.colour is None:
        material = raised & ~beside | missing & in_hull
        belt_colour = None
    else:
        belt_colour = np.median(patch.colour[SPARSE][bare], axis=0)
        unlike = _unlike_belt(patch.colour, belt_colour, bare, raised, np.array(usual.part or belt_colour))
        skirt = (level < cv2.dilate(level, _square(SKIRT_PX)) / 2).view(np.uint8)
        deep_inside: Array = cv2.erode(in_hull, _square(2 * step + 1))
        flat = _clear_of_the_border(unlike & ~raised)
        material = (raised & (unlike | ~skirt)) & ~beside | missing & deep_inside | flat | unlike & in_hull
    solid = _largest_pieces(material, in_hull, CRUMB_MM2 * abs(np.linalg.det(patch.from_part)))
    kept = cv2.blur(cv2.dilate(solid, _square(3)).astype(np.float32), (3, 3))
    height = cv2.copyTo(height, solid, level) * kept
    return _on_plain_belt(replace(patch, height=height), solid, kept, belt_colour, usual)


def isolate_flat(patch: Patch, colour: Array, hull: Array, contrast: float, step: int, usual: Colours) -> Patch:
    """For a part that was found by its colour. All within its hull stays, as some of it may be the belt's colour."""
    beside = outside_hull(hull, colour.shape, FLAT_MARGIN_CELLS * step)
    bare = beside[SPARSE].view(bool)
    if not bare.any():
        return patch
    belt_colour = np.median(colour[SPARSE][bare], axis=0)
    like_belt: Array = cv2.inRange(colour, belt_colour - contrast, belt_colour + contrast)
    solid = ~like_belt & (1 - outside_hull(hull, colour.shape, step))
    kept = cv2.blur(255 * (1 - outside_hull(hull, colour.shape, (FLAT_MARGIN_CELLS + 1) * step)), (2 * step + 1,) * 2)
    return _on_plain_belt(patch, solid, kept / np.float32(255), belt_colour, usual)


def paint_out_neighbours(colour: Array | None, height: Array, hull: Array, contrast: float, step: int) -> Array | None:
    """Lay raised things beside the part flat in `height`, and paint them as belt in a copy of `colour`."""
    beside = outside_hull(hull, height.shape, 2 * step)
    others = (height > contrast).view(np.uint8) & beside
    bare = beside[::6, ::6].view(bool) & (np.abs(height[::6, ::6]) < 2 * contrast)
    if cv2.countNonZero(others) < step**2 or not bare.any():
        return colour
    painted = (cv2.dilate(others, _square(2 * step + 1)) & beside).view(bool)
    height[painted] = 0
    if colour is not None:
        colour = colour.copy()
        colour[painted] = np.median(colour[::6, ::6][bare], axis=0)
    return colour


def _without_shadows(height: Array, contrast_mm: float) -> Array:
    """With the thin gaps in the depth at a step filled in. They fall on another side whenever the part is turned."""
    missing = np.isnan(height)
    if not missing.any():
        return height
    level, window = cv2.patchNaNs(height.copy(), 0), _square(SKIRT_PX)
    lowest = cv2.erode(cv2.patchNaNs(height.copy(), 1e6), window)
    total, seen = (cv2.GaussianBlur(picture, (7, 7), 1.3) for picture in (level, 1 - missing.astype(np.float32)))
    shadow = missing & (seen > 0.1) & (cv2.dilate(level, window) - lowest > 2 * contrast_mm)
    return np.divide(total, seen, out=height.copy(), where=shadow)


def _square(side: int) -> Array:
    return np.ones((side, side), np.uint8)


def _between(colour: Array, belt_colour: Array, lines: Array, tolerance: float) -> Array:
    """The pixels (uint8) whose colour lies between the belt's and that of their row or column."""
    bounds = np.minimum(lines, belt_colour) - tolerance, np.maximum(lines, belt_colour) + tolerance
    size = colour.shape[1], colour.shape[0]
    low, high = (
        cv2.resize(bound.clip(0, 255).astype(np.uint8), size, interpolation=cv2.INTER_NEAREST) for bound in bounds
    )
    return cv2.inRange(colour, low, high)


def _unlike_belt(colour: Array, belt_colour: Array, bare: Array, raised: Array, part_colour: Array) -> Array:
    """The pixels (uint8) that are not the belt's colour, nor a streak's, nor a shadow or a wet patch on the belt."""
    smooth = cv2.blur(colour, (3, 3))
    texture = np.median(np.abs(smooth[SPARSE][bare] - belt_colour).max(1))
    tolerance = max(MIN_COLOUR_TOLERANCE, TEXTURE_TOLERANCE * float(texture))
    like = cv2.inRange(smooth, belt_colour - tolerance, belt_colour + tolerance)
    for lines in line_colours(smooth, belt_colour):
        if np.abs(lines - belt_colour).max() > tolerance / 2:
            like = cv2.bitwise_or(like, _between(smooth, belt_colour, lines, tolerance))
    unlike: Array = (like == 0).view(np.uint8)
    flat = np.flatnonzero(unlike & ~raised)
    pixels = smooth.reshape(-1, 3)[flat].astype(np.float32)
    shade = np.clip(pixels @ belt_colour / (belt_colour @ belt_colour + 1), DARKEST_SHADOW, 1)
    off_shadow = np.abs(pixels - shade[:, None] * belt_colour).max(1)
    off_part = np.abs(pixels - part_colour).max(1)  # flash of a grey part on a white belt is no shadow
    unlike.ravel()[flat[(off_shadow < tolerance) & (off_part > tolerance)]] = 0
    return unlike


def _clear_of_the_border(flat: Array) -> Array:
    """Without the areas that reach the patch's border. Those are the belt's: flash ends near its part."""
    if not (flat[0].any() or flat[-1].any() or flat[:, 0].any() or flat[:, -1].any()):
        return flat
    framed = cv2.copyMakeBorder(flat, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1,))
    cv2.floodFill(framed, None, (0, 0), (0,), flags=8)
    return framed[1:-1, 1:-1]


def _largest_pieces(material: Array, in_hull: Array, crumb_px: float) -> Array:
    """The connected areas (uint8) that reach into the hull, without crumbs."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(material, ltype=cv2.CV_16U)
    if count <= 2:
        return material
    areas = stats[:, cv2.CC_STAT_AREA]
    kept = np.zeros(count, np.uint8)
    kept[labels[::2, ::2][in_hull[::2, ::2].view(bool)]] = 1
    kept[areas < min(crumb_px, areas[1:].max() / 20)] = 0
    kept[0] = 0
    return kept.take(np.asarray(labels, np.uint16))


def _on_plain_belt(patch: Patch, solid: Array, kept: Array, belt_colour: Array | None, usual: Colours) -> Patch:
    """The `kept` share of each pixel in the usual light, and plain belt for the rest. `solid` is the part itself."""
    if patch.colour is None or belt_colour is None:
        return replace(patch, solid=solid)
    part_colour = np.array(cv2.mean(patch.colour, solid)[:3])
    gain = _light_correction(belt_colour, part_colour, usual)
    colour = cv2.transform(patch.colour, np.diag(gain))
    plain = cv2.merge([np.full(solid.shape, round(level), np.uint8) for level in usual.belt or belt_colour])
    seen = Colours(tuple(belt_colour.tolist()), tuple((part_colour * gain).tolist()))
    return replace(patch, colour=cv2.blendLinear(colour, plain, kept, 1 - kept), solid=solid, colours=seen)


def _light_correction(belt_colour: Array, part_colour: Array, usual: Colours) -> Array:
    """Each channel's gain towards the usual part, by no more than the belt has changed the same way.

    So dim light is corrected, while a burnt part is not, and a soiled belt does not tint a good one.
    """
    if usual.belt is None or usual.part is None:
        return np.ones(3)
    of_belt = np.clip((np.array(usual.belt) + 0.5) / (belt_colour + 0.5), *GAIN_RANGE)
    of_part = (np.array(usual.part) + 1) / (part_colour + 1)
    return np.asarray(np.clip(of_part, np.minimum(of_belt, 1), np.maximum(of_belt, 1)))
