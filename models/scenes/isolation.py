"""Separating one part from the belt around it, so that the belt's wear, crumbs and light are not held against it."""

from dataclasses import replace

import cv2
import numpy as np

from ..arrays import Array
from ..camera.lens import Window
from ..geometry.crop import Colours, Patch
from ..geometry.optics import every
from ..numeric import area_scale, mean_colour, median, median_colour
from .ground import GAIN_RANGE, largest_channel, line_colours
from .masks import FLAT_MARGIN_CELLS, faded, outside_hull, plain_picture, square, within_hull

SPARSE_STEP = 4  # leaves enough pixels for a median
SPARSE = np.s_[::SPARSE_STEP, ::SPARSE_STEP]
SPARSER = np.s_[::6, ::6]
MIN_COLOUR_TOLERANCE = 16  # grey levels within which a pixel is the belt's colour, however even the belt is
TEXTURE_TOLERANCE = 5  # median deviations of the belt's own texture
DARKEST_SHADOW = 0.35  # of the belt's brightness
SKIRT_PX = 7  # over which a depth camera blurs a step; the true edge is halfway up
SHADOW_BLUR = (7, 7), 1.3  # the window and sigma, in pixels, from which a gap in the depth is filled
MIN_SEEN = 0.1  # of that window must have depth, or the gap is too wide for a shadow
CRUMB_SHARE = 0.05  # of the largest piece; on a tiny part, a piece of this size is no crumb
CRUMB_MM2 = 20.0  # a disc of 4 mm, with its blur


def level_to_belt(height: Array, hull: Array, contrast_mm: float, step: int) -> float:
    """Count `height` from the belt around the part, and return the level of that."""
    bare = _sparse_bare(height, outside_hull(hull, height.shape, 2 * step), contrast_mm)
    level_mm = median(height[SPARSER][bare]) if bare.any() else 0.0
    height -= level_mm
    return level_mm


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
    in_hull = within_hull(hull, height.shape, 0)
    if patch.colour is None:
        belt_colour = None
        material = (raised & ~beside) | (missing & in_hull)
    else:
        belt_colour = median_colour(every(patch.colour, SPARSE_STEP), bare)
        unlike = _unlike_belt(patch.colour, belt_colour, bare, raised, np.array(usual.part or belt_colour))
        above_skirt = (2 * level >= cv2.dilate(level, square(SKIRT_PX))).view(np.uint8)
        body = raised & (unlike | above_skirt) & ~beside
        flash = _clear_of_the_border(unlike & ~raised)
        material = body | flash | (unlike & in_hull)
        if missing.any():
            holes: Array = cv2.bitwise_and(missing, cv2.erode(in_hull, square(2 * step + 1)))
            material |= holes
    solid = _largest_pieces(material, in_hull, CRUMB_MM2 * area_scale(patch.from_part))
    grown = cv2.dilate(solid, square(3))
    height = cv2.copyTo(height, solid, level) * cv2.boxFilter(grown, cv2.CV_32F, (3, 3))
    if patch.colour is None or belt_colour is None:
        return replace(patch, height=height, solid=solid)
    colour, colours = _on_plain_belt(patch.colour, solid, cv2.blur(255 * grown, (3, 3)), belt_colour, usual)
    return replace(patch, colour=colour, height=height, solid=solid, colours=colours)


def isolate_flat(patch: Patch, colour: Array, hull: Array, contrast: float, step: int, usual: Colours) -> Patch:
    """For a part that was found by its colour. All within its hull stays, as some of it may be the belt's colour."""
    bare = outside_hull(hull, colour.shape, FLAT_MARGIN_CELLS * step)[SPARSE].view(bool)
    if not bare.any():
        return patch
    belt_colour = median_colour(every(colour, SPARSE_STEP), bare)
    kept_px = (FLAT_MARGIN_CELLS + 1) * step
    window = Window(*cv2.boundingRect(hull)).grown(kept_px + 2 * step + 1).inside(*colour.shape[1::-1])
    near, hull = colour[window.slices()], hull - np.array(window[:2], np.int32)  # all else becomes plain belt

    solid = np.zeros(colour.shape[:2], np.uint8)
    like_belt: Array = cv2.inRange(near, belt_colour - contrast, belt_colour + contrast)
    solid[window.slices()] = ~like_belt & within_hull(hull, near.shape, step)
    kept = cv2.blur(within_hull(hull, near.shape, kept_px, 255), (2 * step + 1,) * 2)
    isolated = plain_picture(colour.shape, usual.belt or belt_colour)
    isolated[window.slices()], colours = _on_plain_belt(near, solid[window.slices()], kept, belt_colour, usual)
    return replace(patch, colour=isolated, solid=solid, colours=colours)


def paint_out_neighbours(colour: Array | None, height: Array, hull: Array, contrast: float, step: int) -> Array | None:
    """Lay raised things beside the part flat in `height`, and paint them as belt in a copy of `colour`."""
    beside = outside_hull(hull, height.shape, 2 * step)
    others = (height > contrast).view(np.uint8) & beside
    bare = _sparse_bare(height, beside, contrast)
    if cv2.countNonZero(others) < step**2 or not bare.any():
        return colour
    painted = (cv2.dilate(others, square(2 * step + 1)) & beside).view(bool)
    height[painted] = 0
    if colour is not None:
        colour = colour.copy()
        colour[painted] = np.median(colour[SPARSER][bare], axis=0)
    return colour


def _sparse_bare(height: Array, beside: Array, contrast_mm: float) -> Array:
    """Which of the pixels `height[SPARSER]` show belt."""
    return np.asarray(beside[SPARSER].view(bool) & (np.abs(height[SPARSER]) < 2 * contrast_mm))


def _without_shadows(height: Array, contrast_mm: float) -> Array:
    """With the thin gaps in the depth at a step filled in. They fall on another side whenever the part is turned."""
    gaps = Window(*cv2.boundingRect(np.isnan(height).view(np.uint8)))
    if not gaps.width:
        return height
    filled = height.copy()
    height = filled[gaps.grown(SKIRT_PX).inside(*height.shape[::-1]).slices()]
    missing = np.isnan(height)
    level = cv2.patchNaNs(height.copy(), 0)
    highest = cv2.dilate(level, square(SKIRT_PX))
    lowest = cv2.erode(cv2.patchNaNs(height.copy(), 1e6), square(SKIRT_PX))
    total = cv2.GaussianBlur(level, *SHADOW_BLUR)
    seen = cv2.GaussianBlur((~missing).astype(np.float32), *SHADOW_BLUR)
    shadow = missing & (seen > MIN_SEEN) & (highest - lowest > 2 * contrast_mm)
    np.divide(total, seen, out=height, where=shadow)
    return filled


def _between(colour: Array, belt_colour: Array, lines: Array, tolerance: float) -> Array:
    """The pixels (uint8) whose colour lies between the belt's and that of their row or column."""

    def as_picture(bound: Array) -> Array:
        return cv2.resize(bound.clip(0, 255).astype(np.uint8), colour.shape[1::-1], interpolation=cv2.INTER_NEAREST)

    low = as_picture(np.minimum(lines, belt_colour) - tolerance)
    high = as_picture(np.maximum(lines, belt_colour) + tolerance)
    return cv2.inRange(colour, low, high)


def _unlike_belt(colour: Array, belt_colour: Array, bare: Array, raised: Array, part_colour: Array) -> Array:
    """The pixels (uint8) that are not the belt's colour, nor a streak's, nor a shadow or a wet patch on the belt."""
    smooth = cv2.blur(colour, (3, 3))
    on_belt = every(smooth, SPARSE_STEP).reshape(-1, 3).compress(bare.ravel(), axis=0)
    texture = median(largest_channel(np.abs(on_belt - belt_colour)))
    tolerance = max(MIN_COLOUR_TOLERANCE, TEXTURE_TOLERANCE * texture)
    like = cv2.inRange(smooth, belt_colour - tolerance, belt_colour + tolerance)
    for lines in line_colours(smooth, belt_colour):
        if np.abs(lines - belt_colour).max() > tolerance / 2:
            like = cv2.bitwise_or(like, _between(smooth, belt_colour, lines, tolerance))
    unlike: Array = (like == 0).view(np.uint8)
    flat = np.flatnonzero(unlike > raised)
    pixels = smooth.reshape(-1, 3).take(flat, axis=0).astype(np.float32)
    shade = (pixels @ belt_colour / (belt_colour @ belt_colour + 1)).clip(DARKEST_SHADOW, 1)
    off_shadow = largest_channel(np.abs(pixels - shade[:, None] * belt_colour))
    off_part = largest_channel(np.abs(pixels - part_colour))  # flash of a grey part on a white belt is no shadow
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
    count, labels = cv2.connectedComponents(material, ltype=cv2.CV_16U)
    if count <= 2:
        return material
    areas = cv2.calcHist([labels], [0], None, [count], [0, count]).ravel()
    kept = np.zeros(count, np.uint8)
    kept[labels[::2, ::2][in_hull[::2, ::2].view(bool)]] = 1
    kept[areas < min(crumb_px, CRUMB_SHARE * areas[1:].max())] = 0
    if kept[1:].all():
        return material
    kept[0] = 0
    return kept.take(np.asarray(labels, np.uint16))


def _on_plain_belt(
    colour: Array, solid: Array, kept: Array, belt_colour: Array, usual: Colours
) -> tuple[Array, Colours]:
    """The `kept` share (of 255) of each pixel in the usual light, and plain belt for the rest. `solid` is the part."""
    part_colour = mean_colour(colour, solid)
    gain = _light_correction(belt_colour, part_colour, usual)
    seen = Colours(tuple(belt_colour.tolist()), tuple((part_colour * gain).tolist()))
    return faded(cv2.transform(colour, np.diag(gain)), kept, usual.belt or belt_colour), seen


def _light_correction(belt_colour: Array, part_colour: Array, usual: Colours) -> Array:
    """Each channel's gain towards the usual part, by no more than the belt has changed the same way.

    So dim light is corrected, while a burnt part is not, and a soiled belt does not tint a good one.
    """
    if usual.belt is None or usual.part is None:
        return np.ones(3)
    of_belt = ((np.array(usual.belt) + 0.5) / (belt_colour + 0.5)).clip(*GAIN_RANGE)
    of_part = (np.array(usual.part) + 1) / (part_colour + 1)
    return np.asarray(of_part.clip(np.minimum(of_belt, 1), np.maximum(of_belt, 1)))
