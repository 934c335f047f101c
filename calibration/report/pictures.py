"""Frames, heights and maps as pictures inside a page."""

import base64
from collections.abc import Sequence

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.maps import map_picture
from depthgate.models.verdict import Finding, frame_map
from depthgate.models.view import View

from ..datasets.images import encoded

THUMBNAIL_PX = 320
NO_DEPTH = 255, 0, 255
MASK_LINE = 0, 255, 255


def inline(picture: Array, longest_px: int = THUMBNAIL_PX, mask: Array | None = None) -> str:
    """A data URI of an RGB picture, with a line around the mask."""
    scale = longest_px / max(picture.shape[:2])
    size = [max(round(side * scale), 1) for side in picture.shape[1::-1]]
    picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    if mask is not None:
        # A little outside the defect, so that the line does not hide it.
        grown = cv2.dilate(cv2.resize(mask * np.float32(1), size, interpolation=cv2.INTER_AREA), np.ones((9, 9)))
        lines, _ = cv2.findContours((grown > 0).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, lines, -1, (0, 0, 0), 4, cv2.LINE_AA)
        cv2.drawContours(picture, lines, -1, MASK_LINE, 2, cv2.LINE_AA)
    return "data:image/jpeg;base64," + base64.b64encode(encoded(picture, ".jpg")).decode()


def height_picture(height_mm: Array, span_mm: tuple[float, float] | None = None) -> Array:
    """Violet is low and yellow is high. It is lit from the side, which shows a dent that colour alone would not."""
    seen = np.isfinite(height_mm)
    low, high = span_mm or (np.percentile(height_mm[seen], (0.5, 99.5)) if seen.any() else (0, 1))
    share = np.where(seen, (height_mm - low) / max(high - low, 1e-3), 0).astype(np.float32)
    colours = cv2.applyColorMap((np.clip(share, 0, 1) * 255).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1]
    slope = cv2.Sobel(cv2.GaussianBlur(share, (0, 0), 1), cv2.CV_32F, 1, 0)
    picture = np.clip(colours * (0.9 + 0.3 * np.tanh(4 * slope))[..., None], 0, 255).astype(np.uint8)
    picture[~seen] = NO_DEPTH
    return np.asarray(picture)


def close_ups(view: View, frame: Frame, findings: Sequence[Finding], mask: Array | None = None) -> dict[str, str]:
    """Colour, height and map around the parts that were scored, or of the whole frame when none was."""
    scores = frame_map(findings, frame.size)
    thresholds = [finding.checks[0].threshold for finding in findings if finding.map]
    shown = (scores != 0) if mask is None else (scores != 0) | mask
    window = _around(shown) if len(thresholds) == len(findings) and shown.any() else Window(0, 0, *frame.size)
    pictures = {}
    if frame.colour is not None:
        pictures["colour"] = frame.colour[window.slices()]
    if view.uses_depth:
        pictures["height"] = height_picture(view.height_mm(frame, window))
    if thresholds:
        pictures["map"] = map_picture(scores[window.slices()], thresholds[0])
    marked = None if mask is None else mask[window.slices()]
    return {name: inline(picture, mask=marked) for name, picture in pictures.items()}


def map_scale() -> str:
    """The map's colours from 0 to twice the threshold."""
    return inline(map_picture(np.linspace(0, 2, 256, dtype=np.float32)[None].repeat(8, axis=0), 1.0))


def _around(shown: Array) -> Window:
    """A square with a margin, as far as the frame allows."""
    x, y, width, height = cv2.boundingRect(shown.astype(np.uint8))
    wide, high = (min(round(1.1 * max(width, height)), side) for side in shown.shape[::-1])
    left = min(max(x + (width - wide) // 2, 0), shown.shape[1] - wide)
    top = min(max(y + (height - high) // 2, 0), shown.shape[0] - high)
    return Window(left, top, wide, high)
