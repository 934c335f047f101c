"""The shape of a blob of cells or pixels, given by its OpenCV contour."""

from collections.abc import Sequence

import cv2
import numpy as np

from ...arrays import Array
from ..masks import square

# Soiling, a patch of light and a bulge of the belt fade out. A thing has an edge.
MIN_EDGE = 0.75  # of the tolerance: the step within three cells
MAX_OUTER_SHARE = 0.45  # of what stands out just inside a border is left just outside it


def outlines_of(cells: Array) -> Sequence[Array]:
    """Each lists every cell of its blob's border."""
    return cv2.findContours(cells, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]


def length_of(outline: Array) -> float:
    """Its largest extent."""
    return 2 * cv2.minEnclosingCircle(outline)[1] + 1


def filled(outline: Array, shape: tuple[int, ...]) -> Array:
    return cv2.drawContours(np.zeros(shape, np.uint8), [outline], 0, 1, cv2.FILLED)


def along_border(picture: Array, outline: Array) -> Array:
    return np.asarray(picture[outline[:, 0, 1], outline[:, 0, 0]])


def contains(outline: Array, point: Sequence[int]) -> bool:
    return cv2.pointPolygonTest(outline, point, False) >= 0


def contact(inside: Array, on_parts: Array) -> int:
    """How many of a blob's cells touch a part."""
    return int(np.count_nonzero(cv2.dilate(on_parts.view(np.uint8), square(3)) & inside))


def has_edge(outline: Array, stands_out: Array, tolerance: Array | float) -> bool:
    """Whether most of its border is a step in `stands_out`."""
    step = along_border(cv2.morphologyEx(stands_out, cv2.MORPH_GRADIENT, square(3)), outline)
    is_steep = step > MIN_EDGE * along_border(np.broadcast_to(tolerance, stands_out.shape), outline)
    smooth = cv2.blur(stands_out, (3, 3))  # or the belt's texture would do for an edge in a patch of light
    inner, outer = (along_border(extreme(smooth, square(5)), outline) for extreme in (cv2.dilate, cv2.erode))
    return bool(np.mean(is_steep & (outer < MAX_OUTER_SHARE * inner)) > 0.5)


def at_half_strength(outline: Array, stands_out: Array) -> Array:
    """The cells (bool) that join the blob, and stand out at least half as much as it does just inside its border."""
    strength = np.median(along_border(cv2.dilate(stands_out, square(3)), outline))
    strong = (stands_out >= strength / 2).view(np.uint8)
    seed = outline[along_border(stands_out, outline).argmax(), 0].tolist()
    strong[seed[1], seed[0]] = 1
    cv2.floodFill(strong, None, seed, (2,), flags=8)
    return np.asarray(strong == 2)
