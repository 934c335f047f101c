"""Arithmetic on arrays of boxes. A box is left, top, right, bottom, in pixels."""

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window


def box_of(window: Window) -> Array:
    return np.array([window.x, window.y, window.x + window.width, window.y + window.height], float)


def sides(boxes: Array) -> Array:
    """Width and height."""
    return np.asarray(boxes[..., 2:] - boxes[..., :2])


def centres(boxes: Array) -> Array:
    return np.asarray((boxes[..., :2] + boxes[..., 2:]) / 2)


def areas(boxes: Array) -> Array:
    """0 for an empty intersection."""
    lengths = np.maximum(sides(boxes), 0)
    return np.asarray(lengths[..., 0] * lengths[..., 1])


def intersection(first: Array, second: Array) -> Array:
    top_left = np.maximum(first[..., :2], second[..., :2])
    bottom_right = np.minimum(first[..., 2:], second[..., 2:])
    return np.concatenate([top_left, bottom_right], -1)


def union(boxes: Array) -> Array:
    """The one box around all of these."""
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def shifted(boxes: Array, shift: Array) -> Array:
    return np.asarray(boxes + np.concatenate([shift, shift], -1))


def overlaps(before: Array, now: Array) -> tuple[Array, Array]:
    """(..., N, 4) and (M, 4) give (..., N, M) twice: the overlap as a share of the larger box, and of the smaller."""
    left, top, right, bottom = (before[..., edge, None] for edge in range(4))
    now_left, now_top, now_right, now_bottom = now.T.copy()
    width = np.minimum(right, now_right) - np.maximum(left, now_left)
    height = np.minimum(bottom, now_bottom) - np.maximum(top, now_top)
    shared = width.clip(0, np.inf) * height.clip(0, np.inf)
    areas_before = np.maximum(areas(before), 1)[..., None]
    areas_now = np.maximum(areas(now), 1)
    return shared / np.maximum(areas_before, areas_now), shared / np.minimum(areas_before, areas_now)


def similarity(before: Array, now: Array) -> Array:
    """1 for equal boxes, and 0 for those that do not touch."""
    of_larger, _ = overlaps(before, now)
    return of_larger
