"""One part as the page draws it: colour, height, and the map and outlines that lie over both."""

import base64
import math
from typing import Any

import cv2
import numpy as np

from depthgate.calibration.report.pictures import height_picture, inline
from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.defects import cores_of
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop
from depthgate.models.geometry.optics import Optics
from depthgate.models.maps import AnomalyMap, map_picture

# Along a picture's longer side
COLOUR_PX = 384
HEIGHT_PX = 224
THUMBNAIL_PX = 128
WHOLE_COLOUR_PX = 640
WHOLE_HEIGHT_PX = 320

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


def part_pictures(
    frame: Frame, optics: Optics | None, anomaly_map: AnomalyMap | None, threshold: float | None
) -> Pictures:
    """In the part's own pose, as it was judged; or the whole frame, where nothing was scored."""
    if anomaly_map is None or threshold is None:
        colour = None if frame.colour is None else inline(frame.colour, WHOLE_COLOUR_PX)
        return {"colour": colour, "height": _whole_height(frame, optics), "map": None, "outlines": []}
    return {
        "colour": _colour(frame, anomaly_map, COLOUR_PX),
        "height": _height(frame, optics, anomaly_map, HEIGHT_PX),
        "map": _overlay(anomaly_map.values, threshold),
        "outlines": _outlines(anomaly_map.values, threshold),
    }


def thumbnail(frame: Frame, optics: Optics | None, anomaly_map: AnomalyMap, threshold: float) -> Pictures:
    picture = _colour(frame, anomaly_map, THUMBNAIL_PX) or _height(frame, optics, anomaly_map, THUMBNAIL_PX)
    return {"colour": picture, "outlines": _outlines(anomaly_map.values, threshold)}


def crop_pictures(crop: Crop, like: Crop) -> Pictures:
    """Heights take their scale from `like`, so that two crops can be compared."""
    pictures = {"colour": None if crop.colour is None else inline(crop.colour, COLOUR_PX), "height": None}
    if crop.shape is not None and like.shape is not None:
        low, high = np.percentile(like.shape[..., 0], (0.5, 99.5))
        pictures["height"] = inline(height_picture(crop.shape[..., 0], (low, high)), COLOUR_PX)
    return pictures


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


def _height(frame: Frame, optics: Optics | None, anomaly_map: AnomalyMap, side_px: int) -> str | None:
    """Only the window around the part is registered to colour."""
    if not (optics and _can_measure(optics, frame)):
        return None
    to_frame, (width, height) = _to_frame(anomaly_map, side_px)
    corners = to_frame @ np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    start = np.clip(corners.min(axis=1), 0, np.subtract(frame.size, 1)).astype(int)
    end = np.clip(corners.max(axis=1) + 2, start + 1, frame.size).astype(int)
    height_mm = optics.height_mm(frame, Window(*start.tolist(), *(end - start).tolist()))
    to_frame[:, 2] -= start
    upright = cv2.warpAffine(height_mm, to_frame, (width, height), flags=FROM_FRAME, borderMode=cv2.BORDER_REPLICATE)
    return jpeg(height_picture(upright))


def _whole_height(frame: Frame, optics: Optics | None) -> str | None:
    if not (optics and _can_measure(optics, frame)):
        return None
    step = math.ceil(max(frame.size) / WHOLE_HEIGHT_PX)
    return jpeg(height_picture(optics.height_mm(frame, Window(0, 0, *frame.size), step)))


def _can_measure(optics: Optics, frame: Frame) -> bool:
    return optics.uses_depth and optics.mismatch(frame) is None


def _overlay(values: Array, threshold: float) -> str:
    values = cv2.resize(np.nan_to_num(values), None, fx=2, fy=2)
    opacity = np.clip(values / threshold - CLEAR_UP_TO, 0, MAX_OPACITY) * 255
    bgra = np.dstack([map_picture(values, threshold)[..., ::-1], opacity.astype(np.uint8)])
    return data_uri("png", cv2.imencode(".png", bgra)[1].tobytes())
