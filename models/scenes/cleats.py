"""Cleats and seams: straight bars that cross the belt and travel with it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..arrays import Array, Stored
from ..geometry.optics import every
from ..numeric import median_colour
from .ground import largest_channel
from .masks import faded, outside_hull

UNSEEN = np.float32(1e6)  # higher than anything
OTHER_COLOUR = 30  # grey levels from a bar's colour, beyond which a pixel is not the bar
NEAR_LINES = 5  # a bar and two lines on either side, for its sloping sides
SHADOW_SHARE = 0.7  # a line with depth on less than this share of its pixels lies in a bar's shadow
RIM_CELLS = 3  # the band along a part's hull in which depth blurs the part into a bar


@dataclass(frozen=True, eq=False)
class Cleats:
    """A bar is a line across the belt on which no belt shows. Parts abreast leave gaps, or else are too thick."""

    along: Stored  # (h, w) float32: each cell's distance at right angles to the bars, in cells from 0
    spanned: Stored  # (h, w) bool: the cells that bars pass over
    thickest: int  # cells
    degrees: float  # of `along` on the plane

    def floors(self, rise: Array, contrast: float) -> Array:
        """For each line, how far the bar on it stands out; 0 where there is none."""
        cells = np.append(cv2.patchNaNs(rise.astype(np.float32), float(UNSEEN)), UNSEEN)
        lines = np.sort(cells.take(self._table))
        lowest = lines[:, 0]
        lowest_sixth = lines[np.arange(len(lines)), self._lengths // 6]

        barred = (lowest > contrast / 2) & (self._lengths > 0)
        kernel = np.ones(self.thickest + 1, np.uint8)
        too_thick = cv2.dilate(cv2.erode(barred.view(np.uint8), kernel, borderValue=(0,)), kernel)
        barred &= ~too_thick.ravel().view(bool)
        # A seam may be so low that noise shows belt on it.
        is_even = lowest_sixth < np.minimum(lowest, contrast / 2) + contrast / 2
        faint_seam = (lowest_sixth > contrast / 3) & is_even
        return np.where(barred, lowest, np.where(faint_seam, lowest_sixth, np.float32(0)))

    def without(self, rise: Array, floors: Array, contrast: float) -> Array:
        """The rise with the bars laid flat. Whatever lies on top of one remains."""
        tops = np.where(floors > 0, floors + (floors / 3).clip(contrast, 2 * contrast), np.float32(np.nan))
        top = tops.take(self._lines)
        return np.where(np.isnan(top) | (rise > top), rise, np.float32(0))

    def near(self, floors: Array) -> Array:
        """The cells (uint8) on a bar or beside one."""
        near_lines = cv2.dilate((floors > 0).view(np.uint8), np.ones(NEAR_LINES, np.uint8))
        return np.asarray(near_lines.take(self._lines))

    @cached_property
    def _lines(self) -> Array:
        return np.asarray(np.rint(self.along).astype(np.intp))

    @cached_property
    def _table(self) -> Array:
        """(lines, longest): the flat indices of each line's cells, padded with one past the last."""
        cells = np.flatnonzero(self.spanned)
        cells = cells[np.argsort(self._lines.ravel()[cells], kind="stable")]
        lines = self._lines.ravel()[cells]
        counts = np.bincount(lines, minlength=self._lines.max() + 1)
        starts = np.cumsum(counts) - counts
        table = np.full((len(counts), counts.max()), self.spanned.size)
        table[lines, np.arange(len(cells)) - starts[lines]] = cells
        return table

    @cached_property
    def _lengths(self) -> Array:
        return np.asarray((self._table < self.spanned.size).sum(1))


def remove_cleats(
    colour: Array | None, height: Array, hull: Array, lines: Array, near: Array, contrast: float, step: int
) -> Array | None:
    """Lay the cleats in a patch's `height` flat, and paint them and any flat seam as belt in a copy of `colour`.

    `lines` numbers the pixels across the bars, and `near` marks those on or beside one.
    """
    rim_px = RIM_CELLS * step
    outside = cv2.polylines(outside_hull(hull, height.shape, 0), [hull], True, 0, rim_px).view(bool)
    belt = outside & (np.abs(height) < contrast)
    plain_belt = belt[::3, ::3].copy()
    if near.any():
        core = cv2.polylines((~outside).view(np.uint8), [hull], True, 0, rim_px + 2).view(bool)
        belt |= _lay_flat(height, lines, near, outside, core, contrast)
        if colour is not None:
            rim = belt & ~outside
            belt[rim] = ~_unlike_the_bar(colour, lines, near & outside, rim)
    if colour is None or not plain_belt.any():
        return colour
    kept = cv2.blur(255 * (~belt).view(np.uint8), (3, 3))
    return faded(colour, kept, np.floor(median_colour(every(colour, 3), plain_belt)))


def _profile(picture: Array, lines: Array, measured: Array) -> Array:
    """(lines, channels): the mean of each line's measured pixels."""
    line_of, values = lines[measured], picture.reshape(measured.size, -1).compress(measured.ravel(), axis=0)
    counts = np.bincount(line_of, minlength=lines.max() + 1)
    totals = np.array([np.bincount(line_of, channel, len(counts)) for channel in values.T])
    return np.asarray(totals / np.maximum(counts, 1)).T


def _unlike_the_bar(colour: Array, lines: Array, measured: Array, asked: Array) -> Array:
    """Which of the asked pixels are not the bar's colour. Depth blurs the rim of a part into a bar; colour does not."""
    usual = _profile(colour, lines, measured).take(lines[asked], axis=0)
    return largest_channel(np.abs(colour.reshape(-1, 3).compress(asked.ravel(), axis=0) - usual)) > OTHER_COLOUR


def _lay_flat(height: Array, lines: Array, near: Array, outside: Array, core: Array, contrast: float) -> Array:
    """Take a bar out of a patch's height, and return the pixels that now show belt.

    The bar's profile is measured `outside` the part, and only what stands over that is kept. Cutting the bar out
    straight would leave a part that touches it looking chipped.
    """
    measured = near & outside & ~np.isnan(height)
    with_depth = np.bincount(lines[measured], minlength=lines.max() + 1)
    # A bar's shadow says nothing of the part that it falls on, unlike a gap in the depth anywhere else.
    in_shadow = with_depth < SHADOW_SHARE * np.bincount(lines[near & outside], minlength=len(with_depth))
    shadowed = near & np.isnan(height) & in_shadow.take(lines)
    low = height < (_profile(height, lines, measured) + contrast / 2).take(lines)
    belt: Array = near & (outside | ((low | shadowed) & ~core))
    height[belt] = 0

    shadowed &= core
    if shadowed.any():
        total = cv2.blur(cv2.patchNaNs(height.copy(), 0), (15, 15))
        seen = cv2.blur(np.isfinite(height).astype(np.float32), (15, 15))
        np.copyto(height, total / (seen + 1e-3), where=shadowed)
    soft = cv2.GaussianBlur(cv2.patchNaNs(height.copy(), 0), (7, 7), 1.4)  # as stereo sees every other edge
    np.copyto(height, soft, where=near & ~core & ~np.isnan(height))
    return belt
