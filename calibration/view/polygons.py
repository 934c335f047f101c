"""Carrying the outlines of parts between the frame, the part's own axes and pictures."""

from collections.abc import Sequence

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Patch
from depthgate.models.geometry.pose import rigid


def carried(points: Array, move: Array) -> Array:
    """The points (N, 2) under an affine matrix."""
    return np.asarray(points @ move[:2, :2].T + move[:2, 2])


def in_part(pixels: Array, patch: Patch, pose: Array) -> Array:
    """From the frame's pixels to mm along the part's own axes."""
    return carried(pixels, np.linalg.inv(rigid(0, *patch.corner) @ patch.from_part @ pose))


def drawn(polygons: Sequence[Array], to_picture: Array, size: tuple[int, int]) -> Array:
    """A mask of these convex polygons."""
    picture = np.zeros(size[::-1], np.uint8)
    for polygon in polygons:
        cv2.fillConvexPoly(picture, np.rint(carried(polygon, to_picture)).astype(np.int32), 1)
    return picture.view(bool)
