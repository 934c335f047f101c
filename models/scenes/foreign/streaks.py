"""Wear streaks and flat seams: lines that run the whole length or width of the belt."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...arrays import Array

SAMPLES = 12  # cells along each line
MAX_ODD = 2  # of those may lie on something else, and the line is still a streak
HIDDEN = 1000  # beyond any difference of grey levels


class _Lines(NamedTuple):
    of_cell: Array  # (h * w,): the line that each cell lies on
    samples: Array  # (lines, SAMPLES): flat indices of cells, evenly spread along each line


def without_streaks(apart: Array, hidden: Array, cells: Array, travel_degrees: float) -> Array:
    """(N, 3): how these cells (flat indices) differ from the belt, beyond what their lines do along or across it.

    `apart` (h, w, 3) int16 is every cell's difference, and `hidden` (h, w) bool marks those that show no belt.
    """
    every_apart = apart.reshape(-1, 3)
    left = every_apart.take(cells, axis=0)
    for degrees in (travel_degrees, travel_degrees + 90):
        lines = _lines_at(hidden.shape, degrees)
        streaks = _agreed(every_apart.take(lines.samples, axis=0), hidden.take(lines.samples))
        streak = streaks.take(lines.of_cell.take(cells), axis=0)
        left -= np.maximum(np.minimum(left, np.maximum(streak, 0)), np.minimum(streak, 0))
    return np.asarray(left)


def _agreed(differences: Array, hidden: Array) -> Array:
    """(lines, 3): the difference that nearly all of each line's shown samples reach, either way."""
    shown = SAMPLES - hidden.sum(1, dtype=np.int16)
    differences[hidden] = HIDDEN
    differences.sort(axis=1)
    low = differences[:, MAX_ODD]
    high = differences[np.arange(len(differences)), shown - 1 - MAX_ODD]
    agreed = np.maximum(low, 0) + np.minimum(high, 0)
    agreed[shown <= 2 * MAX_ODD] = 0
    return np.asarray(agreed)


@lru_cache(maxsize=8)
def _lines_at(shape: tuple[int, int], degrees: float) -> _Lines:
    rows, columns = np.indices(shape).reshape(2, -1)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    along, across = columns * cos + rows * sin, rows * cos - columns * sin
    _, of_cell, lengths = np.unique(np.rint(across), return_inverse=True, return_counts=True)
    line_by_line = np.lexsort((along, of_cell))
    starts = np.cumsum(lengths) - lengths
    places = (np.arange(SAMPLES) + 0.5) / SAMPLES * lengths[:, None]
    return _Lines(of_cell, line_by_line[starts[:, None] + places.astype(int)])
