"""One part as the page draws it: colour, height, and the map and outlines that lie over both."""

import base64
import math
from typing import Any

import cv2
import numpy as np

from depthgate.calibration.report.pictures import SPAN_PERCENTILES, height_picture, inline
from depthgate.calibration.report.scene import height_span_mm
from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.defects import cores_of
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.maps import AnomalyMap, map_picture
from depthgate.models.view import View

# Along a picture's longer side
COLOUR_PX = 384
HEIGHT_PX = 224
THUMBNAIL_PX = 128
DRAWING_PX = 560
WHOLE_COLOUR_PX = 640
WHOLE_HEIGHT_PX = 320

CLOSE_UP_MARGIN = 0.1  # of a part's size, on each side
JPEG_QUALITY = 82  # light enough to send twice a second
# An outline is rounded, and a little outside its defect, so that the line does not hide it.
OUTLINE_UPSAMPLE = 4  # points to a cell of the map
OUTLINE_BLUR_CELLS = 0.7
OUTLINE_LEVEL = 0.08  # of the blurred defect
# The map is clear up to half the threshold, so that a good part stays visible.
CLEAR_UP_TO = 0.5
MAX_OPACITY = 0.6
FROM_FRAME = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP  # for an affine that maps a picture's pixels to the frame's

Pictures = dict[str, Any]


def part_pictures(frame: Frame, view: View | None, anomaly_map: AnomalyMap | None, threshold: float | None) -> Pictures:
    """In the part's own pose, as it was judged; or the whole frame, where nothing was scored."""
    if anomaly_map is None or threshold is None:
        colour = None if frame.colour is None else inline(frame.colour, WHOLE_COLOUR_PX)
        return {"colour": colour, **_height_pictures(view, _whole_height_mm(frame, view)), "map": None, "outlines": []}
    return {
        "colour": _colour(frame, anomaly_map, COLOUR_PX),
        **_height_pictures(view, _height_mm(frame, view, anomaly_map, HEIGHT_PX)),
        "map": _overlay(anomaly_map.values, threshold),
        "outlines": _outlines(anomaly_map.values, threshold),
    }


def thumbnail(frame: Frame, view: View | None, anomaly_map: AnomalyMap, threshold: float) -> Pictures:
    picture = _colour_or_height(frame, view, anomaly_map, THUMBNAIL_PX)
    return {"colour": picture, "outlines": _outlines(anomaly_map.values, threshold)}


def upright_picture(view: View, frame: Frame, part: Part) -> str | None:
    """All that the part's crop covers, with what is not inspected too."""
    frame = view.conformed(frame)
    extent = AnomalyMap(view.cutter.outline, view.crop(frame, part).to_frame[:2])
    return _colour_or_height(frame, view, extent, DRAWING_PX)


def close_up(frame: Frame, part: Part) -> str:
    """A small picture of a part as it lies, for which no recipe is needed."""
    x, y, width, height = part.box
    margin = round(CLOSE_UP_MARGIN * max(width, height))
    window = Window(x - margin, y - margin, width + 2 * margin, height + 2 * margin).inside(*frame.size)
    if frame.colour is not None:
        return inline(frame.colour[window.slices()], THUMBNAIL_PX)
    return inline(depth_picture(frame.depth_mm(window)), THUMBNAIL_PX)


def depth_picture(depth_mm: Array) -> Array:
    return height_picture(np.where(depth_mm > 0, -depth_mm, np.nan))


def crop_pictures(view: View, colour: Array | None, shape: Array | None) -> Pictures:
    height_mm = None if shape is None else shape[..., 0]
    return {"colour": None if colour is None else inline(colour, COLOUR_PX), **_height_pictures(view, height_mm)}


def jpeg(picture: Array) -> str:
    """A data URI of an RGB picture."""
    _, encoded = cv2.imencode(
        ".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY]
    )
    return data_uri("jpeg", encoded.tobytes())


def data_uri(image_format: str, content: bytes) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"


def _outlines(values: Array, threshold: float) -> list[list[list[float]]]:
    """Polygons around what is over the threshold, as shares of the picture's width and height."""
    cores = cores_of(values, threshold)
    if not cores:
        return []
    over = cv2.resize(np.any(cores, axis=0).astype(np.float32), None, fx=OUTLINE_UPSAMPLE, fy=OUTLINE_UPSAMPLE)
    blurred = cv2.GaussianBlur(over, (0, 0), OUTLINE_UPSAMPLE * OUTLINE_BLUR_CELLS)
    inside = (blurred > OUTLINE_LEVEL).astype(np.uint8)
    contours, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_TC89_L1)
    height, width = inside.shape
    return [np.round((contour[:, 0] + 0.5) / (width, height), 3).tolist() for contour in contours]


def _to_frame(anomaly_map: AnomalyMap, side_px: int) -> tuple[Array, tuple[int, int]]:
    """For a picture of the map's area: the affine from its pixels to the frame's, and its size."""
    rows, columns = anomaly_map.values.shape
    cells_per_px = max(rows, columns) / side_px
    offset = (cells_per_px - 1) / 2  # lines up the centres of pixels and cells
    to_cells = np.array([[cells_per_px, 0, offset], [0, cells_per_px, offset], [0, 0, 1]])
    return anomaly_map.to_frame @ to_cells, (round(columns / cells_per_px), round(rows / cells_per_px))


def _colour(frame: Frame, anomaly_map: AnomalyMap, side_px: int) -> str | None:
    if frame.colour is None:
        return None
    to_frame, size = _to_frame(anomaly_map, side_px)
    return jpeg(cv2.warpAffine(frame.colour, to_frame, size, flags=FROM_FRAME))


def _colour_or_height(frame: Frame, view: View | None, anomaly_map: AnomalyMap, side_px: int) -> str | None:
    if colour := _colour(frame, anomaly_map, side_px):
        return colour
    height: str | None = _height_pictures(view, _height_mm(frame, view, anomaly_map, side_px))["height"]
    return height


def _height_pictures(view: View | None, height_mm: Array | None) -> Pictures:
    """The picture, and the heights at the two ends of its colours. On a belt, those are the same for every part."""
    if view is None or height_mm is None:
        return {"height": None, "height_span_mm": None}
    seen = height_mm[np.isfinite(height_mm)]
    low, high = height_span_mm(view) or (np.percentile(seen, SPAN_PERCENTILES).tolist() if seen.size else (0, 1))
    return {"height": jpeg(height_picture(height_mm, (low, high))), "height_span_mm": [round(low, 1), round(high, 1)]}


def _height_mm(frame: Frame, view: View | None, anomaly_map: AnomalyMap, side_px: int) -> Array | None:
    """Only the window around the part is registered to colour."""
    if not (view and _can_measure(view, frame)):
        return None
    to_frame, (width, height) = _to_frame(anomaly_map, side_px)
    corners = to_frame @ np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    start = np.clip(corners.min(axis=1), 0, np.subtract(frame.size, 1)).astype(int)
    end = np.clip(corners.max(axis=1) + 2, start + 1, frame.size).astype(int)
    height_mm = view.height_mm(frame, Window(*start.tolist(), *(end - start).tolist()))
    to_frame[:, 2] -= start
    return cv2.warpAffine(height_mm, to_frame, (width, height), flags=FROM_FRAME, borderMode=cv2.BORDER_REPLICATE)


def _whole_height_mm(frame: Frame, view: View | None) -> Array | None:
    if not (view and _can_measure(view, frame)):
        return None
    return view.height_mm(frame, Window(0, 0, *frame.size), math.ceil(max(frame.size) / WHOLE_HEIGHT_PX))


def _can_measure(view: View, frame: Frame) -> bool:
    return view.uses_depth and view.mismatch(frame) is None


def _overlay(values: Array, threshold: float) -> str:
    values = cv2.resize(np.nan_to_num(values), None, fx=2, fy=2)
    opacity = np.clip(values / threshold - CLEAR_UP_TO, 0, MAX_OPACITY) * 255
    bgra = np.dstack([map_picture(values, threshold)[..., ::-1], opacity.astype(np.uint8)])
    return data_uri("png", cv2.imencode(".png", bgra)[1].tobytes())
