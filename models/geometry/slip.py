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
MAX_SIDE = 160  # pixels that are matched


def measure_slip(optics: Optics, frame: Frame, part: Part, reach: float) -> Array:
    """In mm, by the match of the edges in both pictures, whichever side of an edge is the lighter."""
    patch = Patch.around(optics, frame, part, 1.15 * reach, np.zeros(2))
    span_px = max(min(np.asarray(patch.height).shape), 16)
    side = min(span_px, MAX_SIDE)
    pixel, most = span_px / side / np.hypot(*patch.from_part[:2, 0]), side // 8
    crop = patch.cut(np.eye(3), (side, side), pixel)
    height, missing = cv2.split(np.asarray(crop.shape))
    # A shadow in the depth lies on one side of a step, and filling it in moves that edge.
    seen = 1 - cv2.dilate(missing, np.ones((7, 7), np.uint8))
    in_shape = (_edges(height[..., None]) * seen[..., None])[most:-most, most:-most]
    match = cv2.matchTemplate(_edges(np.asarray(crop.colour)), in_shape, cv2.TM_CCORR)
    return np.asarray((peak_of(match, match) - most) * pixel)


def is_slip(optics: Optics, part: Part, slip_mm: Array) -> bool:
    return bool(np.hypot(*np.linalg.solve(optics.locate(part.x_px, part.y_px)[1], slip_mm)) > MIN_SLIP_PX)


def _edges(picture: Array) -> Array:
    """(H, W, 2): each gradient at twice its angle."""
    smooth = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 1.5).reshape(picture.shape)
    down, across = np.gradient(smooth, axis=(0, 1))
    doubled = np.dstack([(across**2 - down**2).sum(2), 2 * (across * down).sum(2)])
    return np.asarray(doubled / (np.sqrt(np.hypot(doubled[..., :1], doubled[..., 1:])) + 1e-6), np.float32)
