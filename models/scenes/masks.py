"""Masks of pixels or cells: those beside a part, and the kernels that grow and shrink them."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from ..arrays import Array
from ..geometry.optics import Optics
from ..geometry.parts import Part

FLAT_MARGIN_CELLS = 3  # around a part that was found by colour, where a faint edge or a burr may lie


@cache
def square(side: int) -> Array:
    """Do not write to it."""
    return np.ones((side, side), np.uint8)


def outside_hull(hull: Array, shape: tuple[int, ...], margin_px: int) -> Array:
    """The pixels (uint8) more than `margin_px` outside the hull."""
    return _draw_hull(np.ones(shape[:2], np.uint8), hull, margin_px, 0)


def within_hull(hull: Array, shape: tuple[int, ...], margin_px: int, value: int = 1) -> Array:
    """All other pixels (uint8), with this value."""
    return _draw_hull(np.zeros(shape[:2], np.uint8), hull, margin_px, value)


def cells_beside(optics: Optics, parts: Sequence[Part], shape: tuple[int, ...], margin_cells: int) -> Array:
    """The cells (bool) more than `margin_cells` from these parts' hulls."""
    beside = np.ones(shape[:2], np.uint8)
    for part in parts:
        hull = (np.asarray(part.hull) - optics.region[:2]) // optics.step
        _draw_hull(beside, hull.astype(np.int32), margin_cells, 0)
    return beside.view(bool)


def plain_picture(shape: tuple[int, ...], colour: Sequence[float] | Array) -> Array:
    """(H, W, 3) uint8 of one colour."""
    return cv2.repeat(np.array([[[round(level) for level in colour]]], np.uint8), shape[0], shape[1])


def faded(picture: Array, kept: Array, colour: Sequence[float] | Array) -> Array:
    """A picture (H, W, 3) where `kept` (uint8) is 255, one plain colour where that is 0, and a mix in between."""
    shares: Array = cv2.cvtColor(kept, cv2.COLOR_GRAY2RGB)
    red, green, blue = (round(level) / 255 for level in colour)
    plain = cv2.transform(~shares, np.array([[red, 0, 0], [0, green, 0], [0, 0, blue]]))
    return cv2.add(cv2.multiply(picture, shares, shares, scale=1 / 255), plain, plain)


def _draw_hull(mask: Array, hull: Array, margin_px: int, value: int) -> Array:
    cv2.fillConvexPoly(mask, hull, value)
    return cv2.polylines(mask, [hull], True, value, 2 * margin_px) if margin_px else mask
