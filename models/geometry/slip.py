"""How far a part's colour lies from its shape, when the two were exposed at different moments."""

import cv2
import numpy as np

from ..arrays import Array
from ..frame import Frame
from .crop import Patch
from .odometer import peak_of
from .optics import Optics
from .parts import Part

MIN_SLIP_PX = 1.5  # less may be only shading
MIN_SIDE, MAX_SIDE = 16, 160  # pixels that are matched
EXTRA_REACH = 1.15  # so that the colour is still in the patch when it has slipped
SEARCH_PARTS = 8  # the search goes one part in this many of the side, each way


def measure_slip(optics: Optics, frame: Frame, part: Part, reach: float) -> Array:
    """In mm, by the match of the edges in both pictures, whichever side of an edge is the lighter."""
    patch = Patch.around(optics, frame, part, EXTRA_REACH * reach, np.zeros(2))
    span_px = max(min(np.asarray(patch.height).shape), MIN_SIDE)
    side = min(span_px, MAX_SIDE)
    pixel = span_px / side / np.hypot(*patch.from_part[:2, 0])
    search = side // SEARCH_PARTS
    crop = patch.cut(np.eye(3), (side, side), pixel)
    height, missing = cv2.split(np.asarray(crop.shape))
    # A shadow in the depth lies on one side of a step, and filling it in moves that edge.
    seen = 1 - cv2.dilate(missing, np.ones((7, 7), np.uint8))
    in_shape = (_edges(height[..., None]) * seen[..., None])[search:-search, search:-search]
    match = cv2.matchTemplate(_edges(np.asarray(crop.colour)), in_shape, cv2.TM_CCORR)
    return np.asarray((peak_of(match, match) - search) * pixel)


def is_slip(optics: Optics, part: Part, slip_mm: Array) -> bool:
    """Whether it is large enough to be one."""
    _, mm_per_px = optics.locate(part.x_px, part.y_px)
    return bool(np.hypot(*np.linalg.solve(mm_per_px, slip_mm)) > MIN_SLIP_PX)


def _edges(picture: Array) -> Array:
    """(H, W, 2): each gradient at twice its angle, so that a rising edge matches a falling one."""
    smooth = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 1.5).reshape(picture.shape)
    down, across = np.gradient(smooth, axis=(0, 1))
    doubled = np.dstack([(across**2 - down**2).sum(2), 2 * (across * down).sum(2)])
    steepness = np.sqrt(np.hypot(doubled[..., :1], doubled[..., 1:]))
    return np.asarray(doubled / (steepness + 1e-6), np.float32)
