"""Statistics and algebra for the path of every frame, where numpy's general functions take several times as long."""

import cv2
import numpy as np

from .arrays import Array


def median(values: Array) -> float:
    """Of all the values, none of which is NaN."""
    ordered = np.sort(values.astype(np.float32, copy=False), axis=None)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def upper_median(values: Array) -> Array:
    """Along the first axis. Of an even count it takes the upper middle."""
    return np.asarray(np.sort(values, axis=0)[len(values) // 2])


def median_colour(colour: Array, mask: Array) -> Array:
    """(3,) of the pixels of a uint8 picture that a mask (bool) picks."""
    picture, picked = np.ascontiguousarray(colour), np.ascontiguousarray(mask).view(np.uint8)
    count = cv2.countNonZero(picked)
    levels = []
    for channel in range(3):
        up_to = cv2.calcHist([picture], [channel], picked, [256], [0, 256]).cumsum()
        lower, upper = up_to.searchsorted(((count - 1) // 2, count // 2), "right").tolist()
        levels.append((lower + upper) / 2)
    return np.array(levels)


def mean_colour(colour: Array, mask: Array) -> Array:
    """(3,) of the pixels that a mask (uint8) picks; black if it picks none."""
    totals = cv2.sumElems(cv2.copyTo(colour, mask))[:3]
    return np.asarray(np.divide(totals, max(cv2.countNonZero(mask), 1)))


def solved(matrix: Array, values: Array) -> Array:
    """The x (N,) for which `matrix @ x` is `values`. The matrix must have an inverse."""
    _, solution = cv2.solve(matrix.astype(float), values.astype(float)[:, None])
    return np.asarray(solution).ravel()


def inverse(matrix: Array) -> Array:
    """Of a small float matrix that has one."""
    return cv2.invert(matrix)[1]


def area_scale(matrix: Array) -> float:
    """By how much a linear or affine map of the plane multiplies areas."""
    (a, b), (c, d) = matrix[:2, :2].tolist()
    return float(abs(a * d - b * c))
