"""The ground under the parts, as a colour camera sees it: its light, its streaks and its other colours."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..arrays import Array, Stored
from ..numeric import median
from .masks import square

PALETTE_BINS = 32  # for each of red, green and blue
GAIN_RANGE = (0.5, 2.0)  # of the light; beyond it the picture is too dark or too bright anyway
DARK_LEVEL = 8  # added before grey levels are divided, so that a black ground's ratio is not all noise
EDGE_STRIP = 3  # pixels or cells at each side of a picture, in which a streak is measured
MAX_STREAK_CELLS = 5  # across; anything wider that crosses the whole view may be material


@dataclass(frozen=True, eq=False)
class Ground:
    """What calibration saw of the ground, on the coarse grid."""

    usually_bare: Stored  # (h, w) bool: the cells in which the light is measured
    palette: Stored  # (bins, bins, bins) bool: colours that calibration saw beside parts more often than on them

    def gain(self, colour: Array, empty: Array) -> float:
        """How much more light there is now than on `empty`."""
        bare = self.usually_bare[::3, ::3]
        ratios = (colour[::3, ::3, 1][bare] + DARK_LEVEL) / (empty[::3, ::3, 1][bare] + DARK_LEVEL)
        return min(max(median(ratios), GAIN_RANGE[0]), GAIN_RANGE[1])

    def contrast(self, colour: Array, empty: Array) -> Array:
        """(h, w) grey levels by which each cell differs from the ground; 0 for its known glints, rails and shadows."""
        apart = colour - empty * np.float32(self.gain(colour, empty))
        contrast = largest_channel(np.abs(apart))
        rows, columns = _streaks(apart)
        apart -= columns
        apart -= cv2.resize(rows, contrast.shape[::-1], interpolation=cv2.INTER_NEAREST)
        np.minimum(contrast, largest_channel(np.abs(apart, out=apart)), out=contrast)
        contrast[self.palette.take(palette_bins(colour))] = 0
        return contrast


def palette_bins(colour: Array) -> Array:
    """The flat index into a palette of each colour (..., 3)."""
    bins = colour.astype(np.uint16) // (256 // PALETTE_BINS)
    return np.asarray((bins[..., 0] * PALETTE_BINS + bins[..., 1]) * PALETTE_BINS + bins[..., 2])


def largest_channel(picture: Array) -> Array:
    """`picture.max(-1)`, several times as fast."""
    return np.asarray(np.maximum(np.maximum(picture[..., 0], picture[..., 1]), picture[..., 2]))


def line_colours(picture: Array, usual: Array) -> tuple[Array, Array]:
    """The colour of each row (H, 1, 3) and column (1, W, 3), so far as both of its ends differ from `usual` alike.

    Wear runs the length of a belt, so it shows at both ends of a line. Flash or a neighbour shows at one.
    """

    def agreed(first: Array, last: Array, axis: int) -> Array:
        first, last = (cv2.reduce(strip, axis, cv2.REDUCE_AVG, dtype=cv2.CV_32F) for strip in (first, last))
        return np.asarray(np.minimum(np.maximum(usual, np.minimum(first, last)), np.maximum(first, last)), np.float32)

    rows = agreed(picture[:, :EDGE_STRIP], picture[:, -EDGE_STRIP:], axis=1)
    return rows, agreed(picture[:EDGE_STRIP], picture[-EDGE_STRIP:], axis=0)


def _streaks(apart: Array) -> tuple[Array, Array]:
    """The thin lines that cross the whole picture, along its rows (H, 1, 3) and along its columns (1, W, 3)."""
    wide = square(MAX_STREAK_CELLS + 2)

    def thin(lines: Array) -> Array:
        return cv2.morphologyEx(lines, cv2.MORPH_TOPHAT, wide) - cv2.morphologyEx(lines, cv2.MORPH_BLACKHAT, wide)

    rows, columns = line_colours(apart, np.zeros(3, np.float32))
    return thin(rows.reshape(1, -1, 3)).reshape(rows.shape), thin(columns)  # OpenCV is slow on a single column
