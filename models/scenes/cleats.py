"""Cleats and seams: straight bars that cross the belt and travel with it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..arrays import Array, Stored

UNSEEN = np.float32(1e6)  # higher than anything
OTHER_COLOUR = 30  # grey levels


@dataclass(frozen=True, eq=False)
class Cleats:
    """A bar is a line across the belt on which no belt shows. Parts abreast leave gaps, or else are too thick."""

    along: Stored  # (h, w) float32: each cell's distance at right angles to the bars, in cells from 0
    spanned: Stored  # (h, w) bool: the cells that bars pass over
    thickest: int  # cells
    degrees: float  # of `along` on the plane

    def floors(self, rise: Array, contrast: float) -> Array:
        """For each line, how far the bar on it stands out; 0 where there is none."""
        lines = np.sort(np.append(cv2.patchNaNs(rise.astype(np.float32), float(UNSEEN)), UNSEEN)[self._table])
        lowest, low = lines[:, 0], lines[np.arange(len(lines)), self._lengths // 6]
        barred = (lowest > contrast / 2) & (self._lengths > 0)
        solid = np.ones(self.thickest + 1, np.uint8)
        barred &= ~cv2.dilate(cv2.erode(barred.view(np.uint8), solid, borderValue=(0,)), solid).ravel().view(bool)
        faint = (low > contrast / 3) & (
            low < np.minimum(lowest, contrast / 2) + contrast / 2
        )  # a seam so low that noise shows belt on it
        return np.where(barred, lowest, low * faint)

    def without(self, rise: Array, floors: Array, contrast: float) -> Array:
        """The rise with the bars laid flat. Whatever lies on top of one remains."""
        floor = floors[self._lines]
        return np.where((floor > 0) & ~(rise > floor + np.clip(floor / 3, contrast, 2 * contrast)), np.float32(0), rise)

    def near(self, floors: Array) -> Array:
        """The cells (uint8) on a bar or beside one."""
        return np.asarray(cv2.dilate((floors > 0).view(np.uint8), np.ones(5, np.uint8)).ravel()[self._lines])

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
        table = np.full((len(counts), counts.max()), self.spanned.size)
        table[lines, np.arange(len(cells)) - (np.cumsum(counts) - counts)[lines]] = cells
        return table

    @cached_property
    def _lengths(self) -> Array:
        return np.asarray((self._table < self.spanned.size).sum(1))


def profile(picture: Array, lines: Array, measured: Array) -> Array:
    """The mean of each line's measured pixels."""
    counts = np.bincount(lines[measured], minlength=lines.max() + 1)
    return np.asarray(np.bincount(lines[measured], picture[measured], len(counts)) / np.maximum(counts, 1))


def unlike_the_bar(colour: Array, lines: Array, measured: Array, asked: Array) -> Array:
    """Which of the asked pixels are not the bar's colour. Depth blurs the rim of a part into a bar; colour does not."""
    usual = np.column_stack([profile(colour[..., channel], lines, measured) for channel in range(3)])
    return np.asarray(np.abs(colour[asked] - usual[lines[asked]]).max(1) > OTHER_COLOUR)


def lay_flat(height: Array, lines: Array, near: Array, outside: Array, core: Array, contrast: float) -> Array:
    """Take a bar out of a patch's height, and return the pixels that now show belt.

    `lines` numbers the pixels across the bar. Its profile is measured `outside` the part, so that only what stands
    over that is kept: cutting the bar out straight would leave a part that touches it looking chipped.
    """
    measured = near & outside & ~np.isnan(height)
    counts = np.bincount(lines[measured], minlength=lines.max() + 1)
    # A bar's shadow says nothing of the part that it falls on, unlike a gap in the depth anywhere else.
    in_shadow = counts < 0.7 * np.bincount(lines[near & outside], minlength=len(counts))
    shadowed = near & np.isnan(height) & in_shadow[lines]
    low = height < profile(height, lines, measured)[lines] + contrast / 2
    belt: Array = near & (outside | ((low | shadowed) & ~core))
    height[belt] = 0
    shadowed &= core
    if shadowed.any():
        total, seen = (cv2.blur(one, (15, 15)) for one in (np.nan_to_num(height), np.isfinite(height).astype("f")))
        np.copyto(height, total / (seen + 1e-3), where=shadowed)
    soft = cv2.GaussianBlur(np.nan_to_num(height), (7, 7), 1.4)  # as stereo sees every other edge
    np.copyto(height, soft, where=near & ~core & ~np.isnan(height))
    return belt
