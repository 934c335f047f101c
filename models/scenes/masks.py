"""Masks of pixels or cells: those beside a part, and the kernels that grow and shrink them."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..arrays import Array
from ..geometry.optics import Optics
from ..geometry.parts import Part

FLAT_MARGIN_CELLS = 3  # around a part that was found by colour, where a faint edge or a burr may lie


def square(side: int) -> Array:
    return np.ones((side, side), np.uint8)


def outside_hull(hull: Array, shape: tuple[int, ...], margin_px: int) -> Array:
    """The pixels (uint8) more than `margin_px` outside the hull."""
    outside = np.ones(shape[:2], np.uint8)
    cv2.fillConvexPoly(outside, hull, 0)
    return cv2.polylines(outside, [hull], True, 0, 2 * margin_px) if margin_px else outside


def cells_beside(optics: Optics, parts: Sequence[Part], shape: tuple[int, ...], margin_cells: int) -> Array:
    """The cells (bool) more than `margin_cells` from these parts' hulls."""
    beside = np.ones(shape[:2], np.uint8)
    for part in parts:
        hull = (np.asarray(part.hull) - optics.region[:2]) // optics.step
        beside &= outside_hull(hull.astype(np.int32), shape, margin_cells)
    return beside.view(bool)
