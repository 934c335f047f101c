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
MASK_GAP_PX = 4  # between a defect and the line around it, so that the line does not hide it
SPAN_PERCENTILES = 0.5, 99.5  # of the heights, which stray pixels do not move
LIGHT, RELIEF, RELIEF_GAIN = 0.9, 0.3, 4  # a flat area's brightness, the most that a slope changes it, and how soon
CLOSE_UP_MARGIN = 1.1


def inline(picture: Array, longest_px: int = THUMBNAIL_PX, mask: Array | None = None) -> str:
    """A data URI of an RGB picture, with a line around the mask."""
    scale = longest_px / max(picture.shape[:2])
    size = [max(round(side * scale), 1) for side in picture.shape[1::-1]]
    picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    if mask is not None:
        scaled = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        grown = cv2.dilate(scaled, np.ones((2 * MASK_GAP_PX + 1, 2 * MASK_GAP_PX + 1)))
        lines, _ = cv2.findContours((grown > 0).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, lines, -1, (0, 0, 0), 4, cv2.LINE_AA)
        cv2.drawContours(picture, lines, -1, MASK_LINE, 2, cv2.LINE_AA)
    return "data:image/jpeg;base64," + base64.b64encode(encoded(picture, ".jpg")).decode()


def height_picture(height_mm: Array, span_mm: tuple[float, float] | None = None) -> Array:
    """Violet is low and yellow is high. It is lit from the side, which shows a dent that colour alone would not."""
    seen = np.isfinite(height_mm)
    low, high = span_mm or (np.percentile(height_mm[seen], SPAN_PERCENTILES) if seen.any() else (0, 1))
    share = np.where(seen, (height_mm - low) / max(high - low, 1e-3), 0).astype(np.float32)
    colours = cv2.applyColorMap((np.clip(share, 0, 1) * 255).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1]
    slope = cv2.Sobel(cv2.GaussianBlur(share, (0, 0), 1), cv2.CV_32F, 1, 0)
    light = LIGHT + RELIEF * np.tanh(RELIEF_GAIN * slope)
    picture = np.clip(colours * light[..., None], 0, 255).astype(np.uint8)
    picture[~seen] = NO_DEPTH
    return np.asarray(picture)


def close_ups(view: View, frame: Frame, findings: Sequence[Finding], mask: Array | None = None) -> dict[str, str]:
    """Colour, height and map around the parts that were scored, or of the whole frame when none was."""
    frame = view.conformed(frame)
    scores = frame_map(findings, frame.size)
    thresholds = [finding.checks[0].threshold for finding in findings if finding.map]
    shown = (scores != 0) if mask is None else (scores != 0) | mask
    all_were_scored = len(thresholds) == len(findings)
    window = _around(shown) if all_were_scored and shown.any() else Window(0, 0, *frame.size)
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
    side = round(CLOSE_UP_MARGIN * max(width, height))
    frame_height, frame_width = shown.shape
    new_width, new_height = min(side, frame_width), min(side, frame_height)
    left = min(max(x + (width - new_width) // 2, 0), frame_width - new_width)
    top = min(max(y + (height - new_height) // 2, 0), frame_height - new_height)
    return Window(left, top, new_width, new_height)
