"""How far a part's colour lies from its shape, when the two were exposed at different moments."""

from typing import NamedTuple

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
OUTLINE_CELLS = 4  # across the band along a part's hull that holds its outline
MIN_STEEPNESS = 1.5  # grey levels a pixel; an outline with a step of about 6 levels has this


class _Edges(NamedTuple):
    """Of one part, each (H, W, 2). The shape's are smaller by the search on every side."""

    in_colour: Array
    in_shape: Array
    on_outline: Array  # those of the shape that belong to the part's outline
    pixel: float  # mm

    def best_shift(self, in_shape: Array) -> tuple[Array, float]:
        """In mm; and the steepness that the colour's edges reach along three quarters of these, where they then lie."""
        match = cv2.matchTemplate(self.in_colour, in_shape, cv2.TM_CCORR)
        search = len(match) // 2
        row, column = np.unravel_index(match.argmax(), match.shape)
        in_colour = self.in_colour[row : row + len(in_shape), column : column + len(in_shape)]
        strengths = np.hypot(in_shape[..., 0], in_shape[..., 1])
        strong = strengths >= strengths.max() / 2
        steepness = (in_colour * in_shape).sum(2)[strong] / (strengths[strong] + 1e-6)
        return np.asarray((peak_of(match, match) - search) * self.pixel), float(np.quantile(steepness, 0.25))


def measure_slip(optics: Optics, frame: Frame, part: Part, reach: float) -> Array | None:
    """In mm, by the match of the edges in both pictures. None if the part's outline does not show in colour.

    Print that is offset as a whole looks just like slip, except at the outline. So the outline has the last word.
    """
    edges = _edges_of(optics, frame, part, reach)
    by_outline_mm, steepness = edges.best_shift(edges.on_outline)
    if steepness < MIN_STEEPNESS and part.hull is not None:
        return None
    by_all_mm, _ = edges.best_shift(edges.in_shape)  # which is the finer figure
    return by_outline_mm if is_slip(optics, part, by_all_mm - by_outline_mm) else by_all_mm


def _edges_of(optics: Optics, frame: Frame, part: Part, reach: float) -> _Edges:
    patch = Patch.around(optics, frame, part, EXTRA_REACH * reach, np.zeros(2))
    span_px = max(min(np.asarray(patch.height).shape), MIN_SIDE)
    side = min(span_px, MAX_SIDE)
    pixel = span_px / side / np.hypot(*patch.from_part[:2, 0])
    search = side // SEARCH_PARTS
    crop = patch.cut(np.eye(3), (side, side), pixel)
    height, missing = cv2.split(np.asarray(crop.shape))
    # A shadow in the depth lies on one side of a step, and filling it in moves that edge.
    seen = 1 - cv2.dilate(missing, np.ones((7, 7), np.uint8))
    in_shape = _edges(height[..., None]) * seen[..., None]

    band = np.ones((side, side), np.uint8)  # the tile of a surface has no outline, so all of it counts
    if part.hull is not None:
        hull = cv2.transform(part.hull[None].astype(float), np.linalg.inv(crop.to_frame)[:2])
        band_px = max(round(OUTLINE_CELLS * optics.step * side / span_px), 1)
        band = cv2.polylines(np.zeros_like(band), [np.rint(hull).astype(np.int32)], True, 1, band_px)
    inner = np.s_[search:-search, search:-search]
    return _Edges(_edges(np.asarray(crop.colour)), in_shape[inner], (in_shape * band[..., None])[inner], pixel)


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
