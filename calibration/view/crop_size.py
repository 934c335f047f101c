"""Choosing how many pixels a crop has, and how large each is."""

from collections.abc import Sequence

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Patch
from depthgate.models.methods.pictures import TOKEN

from .scene_fit import SceneFit

TOKENS = 190  # that a crop of both modalities spends, unless it needs more
MAX_TOKENS = 620  # of a crop, unless --resolution asks for more: time grows faster than their number
BORDER = 1.12  # a crop is this much wider than its part
BORDER_TOKENS = 0.88  # of the tokens are left for a part, as those on its outline are only partly used
MAX_ENLARGEMENT = 1.5  # of the camera's pixels; more shows nothing new
MAX_SHRINK = 3  # camera pixels to one of the crop
REFINEMENT = 1.2  # by which the pixel shrinks at each try
STRONG_MARK = 40  # grey levels
MAX_LOST_SHARE = 0.01  # of the patch, on which shrinking may wipe out a strong mark


def camera_pixel(patch: Patch) -> float:
    """The mm that one of the frame's pixels covers."""
    return float(1 / np.sqrt(abs(np.linalg.det(patch.from_part))))


def crop_size(
    scene_fit: SceneFit, hulls: Sequence[Array], patch: Patch, resolution: int | None
) -> tuple[tuple[int, int], float]:
    """The width and height, in whole tokens, of a crop that holds these hulls; and the mm of one pixel."""
    points = np.concatenate(hulls)
    border = BORDER if scene_fit.has_parts else 1
    extent = 2 * border * np.abs(points).max(0)
    area = border**2 * cv2.contourArea(cv2.convexHull(points.astype(np.float32)))
    pixel = extent.max() / resolution if resolution else _pixel_for(area, _usual_tokens(scene_fit), patch)
    if not scene_fit.has_parts:  # a whole number of tokens must cover the region, and little else
        whole_tokens = np.maximum(np.rint(extent / pixel / TOKEN), 1)
        pixel = max(extent / (TOKEN * whole_tokens))
    tokens = np.maximum(np.ceil(extent / pixel / TOKEN - 1e-6), 2)
    width, height = (TOKEN * tokens).astype(int).tolist()
    return (width, height), float(pixel)


def _usual_tokens(scene_fit: SceneFit) -> float:
    has_both = scene_fit.optics.uses_colour and scene_fit.optics.uses_depth
    tokens = TOKENS if has_both else 2 * TOKENS
    return BORDER_TOKENS * tokens if scene_fit.has_parts else tokens


def _pixel_for(area: float, tokens: float, patch: Patch) -> float:
    """Spend so many tokens on the area, or more of them where that would lose what the camera can see."""
    native = camera_pixel(patch)
    pixel = max(np.sqrt(area / tokens) / TOKEN, native / MAX_ENLARGEMENT)
    finest = max(np.sqrt(area / MAX_TOKENS) / TOKEN, native)
    while pixel > REFINEMENT * finest and (pixel > MAX_SHRINK * native or _loses_marks(patch, pixel / native)):
        pixel /= REFINEMENT
    return float(pixel)


def _loses_marks(patch: Patch, shrink: float) -> bool:
    """Whether shrinking by this factor wipes out strong marks, such as fine print."""
    if patch.colour is None:
        return False
    small = cv2.resize(patch.colour, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    restored = cv2.resize(small, patch.colour.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return bool(np.mean(cv2.absdiff(patch.colour, restored) > STRONG_MARK) > MAX_LOST_SHARE)
