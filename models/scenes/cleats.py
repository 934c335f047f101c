"""Cleats and seams: straight bars that cross the belt and travel with it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..arrays import Array, Stored
from .masks import outside_hull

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
        lines = np.sort(cells[self._table])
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
        floor = floors[self._lines]
        on_top = rise > floor + np.clip(floor / 3, contrast, 2 * contrast)
        return np.where((floor > 0) & ~on_top, np.float32(0), rise)

    def near(self, floors: Array) -> Array:
        """The cells (uint8) on a bar or beside one."""
        near_lines = cv2.dilate((floors > 0).view(np.uint8), np.ones(NEAR_LINES, np.uint8))
        return np.asarray(near_lines.ravel()[self._lines])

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
    plain = np.full_like(colour, np.median(colour[::3, ::3][plain_belt], axis=0))
    cover = cv2.blur(belt.astype(np.float32), (3, 3))
    return cv2.blendLinear(plain, colour, cover, 1 - cover)


def _profile(picture: Array, lines: Array, measured: Array) -> Array:
    """The mean of each line's measured pixels."""
    counts = np.bincount(lines[measured], minlength=lines.max() + 1)
    totals = np.bincount(lines[measured], picture[measured], len(counts))
    return np.asarray(totals / np.maximum(counts, 1))


def _unlike_the_bar(colour: Array, lines: Array, measured: Array, asked: Array) -> Array:
    """Which of the asked pixels are not the bar's colour. Depth blurs the rim of a part into a bar; colour does not."""
    usual = np.column_stack([_profile(colour[..., channel], lines, measured) for channel in range(3)])
    return np.asarray(np.abs(colour[asked] - usual[lines[asked]]).max(1) > OTHER_COLOUR)


def _lay_flat(height: Array, lines: Array, near: Array, outside: Array, core: Array, contrast: float) -> Array:
    """Take a bar out of a patch's height, and return the pixels that now show belt.

    The bar's profile is measured `outside` the part, and only what stands over that is kept. Cutting the bar out
    straight would leave a part that touches it looking chipped.
    """
    measured = near & outside & ~np.isnan(height)
    with_depth = np.bincount(lines[measured], minlength=lines.max() + 1)
    # A bar's shadow says nothing of the part that it falls on, unlike a gap in the depth anywhere else.
    in_shadow = with_depth < SHADOW_SHARE * np.bincount(lines[near & outside], minlength=len(with_depth))
    shadowed = near & np.isnan(height) & in_shadow[lines]
    low = height < _profile(height, lines, measured)[lines] + contrast / 2
    belt: Array = near & (outside | ((low | shadowed) & ~core))
    height[belt] = 0

    shadowed &= core
    if shadowed.any():
        total = cv2.blur(np.nan_to_num(height), (15, 15))
        seen = cv2.blur(np.isfinite(height).astype(np.float32), (15, 15))
        np.copyto(height, total / (seen + 1e-3), where=shadowed)
    soft = cv2.GaussianBlur(np.nan_to_num(height), (7, 7), 1.4)  # as stereo sees every other edge
    np.copyto(height, soft, where=near & ~core & ~np.isnan(height))
    return belt
