"""Lanes, given by the y of their edges in mm."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

MAX_LANES = 64
LANES_RULE = f"needs 2 to {MAX_LANES + 1} edges in mm, each greater than the one before"


def lane_at(edges_mm: Sequence[float], y_mm: float | None) -> int:
    """Counted from 1 at the least y. It is 0 outside them all, and where there are none."""
    if y_mm is None:
        return 0
    edges_passed = bisect_right(edges_mm, y_mm)
    return edges_passed if edges_passed < len(edges_mm) else 0


def are_lanes(edges_mm: Sequence[float]) -> bool:
    rising = all(-math.inf < low < high < math.inf for low, high in pairwise(edges_mm))
    return rising and len(edges_mm) != 1 and len(edges_mm) <= MAX_LANES + 1
