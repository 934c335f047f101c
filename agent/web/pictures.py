"""One part as the page draws it: colour, height, and the map and outlines that lie over both."""

import base64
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

COLOUR_PX, HEIGHT_PX, THUMBNAIL_PX, WHOLE_PX = 384, 224, 128, 640  # along the longer side
FINE = 4  # points to a cell of the map, for its outlines

Pictures = dict[str, Any]


def part_pictures(frame: Frame, optics: Optics | None, found: AnomalyMap | None, threshold: float | None) -> Pictures:
    """In the part's own pose, as it was judged; or the whole frame, where nothing was scored."""
    if found is None or threshold is None:
        colour = None if frame.colour is None else inline(frame.colour, WHOLE_PX)
        height = _whole_height(frame, optics)
        return {"colour": colour, "height": height, "map": None, "outlines": []}
    return {
        "colour": _colour(frame, found, COLOUR_PX),
        "height": _height(frame, optics, found, HEIGHT_PX),
        "map": _overlay(found.values, threshold),
        "outlines": outlines(found.values, threshold),
    }


def thumbnail(frame: Frame, optics: Optics | None, found: AnomalyMap, threshold: float) -> Pictures:
    picture = _colour(frame, found, THUMBNAIL_PX) or _height(frame, optics, found, THUMBNAIL_PX)
    return {"colour": picture, "outlines": outlines(found.values, threshold)}


def crop_pictures(crop: Crop, like: Crop) -> Pictures:
    """Heights take their scale from `like`, so that two crops can be compared."""
    pictures = {"colour": None if crop.colour is None else inline(crop.colour, COLOUR_PX), "height": None}
    if crop.shape is not None and like.shape is not None:
        low, high = np.percentile(like.shape[..., 0], (0.5, 99.5))
        pictures["height"] = inline(height_picture(crop.shape[..., 0], (low, high)), COLOUR_PX)
    return pictures


def outlines(values: Array, threshold: float) -> list[list[list[float]]]:
    """Polygons around what is over the threshold, as shares of the picture's width and height."""
    if not (cores := cores_of(values, threshold)):
        return []
    over = np.any(cores, axis=0).astype(np.float32)
    # Rounded, and a little outside the defect, so that the line does not hide it.
    smooth = cv2.GaussianBlur(cv2.resize(over, None, fx=FINE, fy=FINE), (0, 0), FINE * 0.7)
    lines, _ = cv2.findContours((smooth > 0.08).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_TC89_L1)
    return [np.round((line[:, 0] + 0.5) / smooth.shape[::-1], 3).tolist() for line in lines]


def _to_frame(found: AnomalyMap, longest_px: int) -> tuple[Array, tuple[int, int]]:
    """The affine from a picture's pixels to the frame's, and the picture's size."""
    rows, columns = found.values.shape
    cells = max(rows, columns) / longest_px  # in a pixel
    to_cells = np.array([[cells, 0, (cells - 1) / 2], [0, cells, (cells - 1) / 2], [0, 0, 1]])
    return found.to_frame @ to_cells, (round(columns / cells), round(rows / cells))


def _colour(frame: Frame, found: AnomalyMap, longest_px: int) -> str | None:
    if frame.colour is None:
        return None
    to_frame, size = _to_frame(found, longest_px)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return jpeg(cv2.warpAffine(frame.colour, to_frame, size, flags=flags))


def _height(frame: Frame, optics: Optics | None, found: AnomalyMap, longest_px: int) -> str | None:
    if not (optics and _measures(optics, frame)):
        return None
    to_frame, (width, height) = _to_frame(found, longest_px)
    corners = to_frame @ np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    least = np.clip(corners.min(axis=1), 0, np.subtract(frame.size, 1)).astype(int)
    most = np.clip(corners.max(axis=1) + 2, least + 1, frame.size).astype(int)
    to_frame[:, 2] -= least
    around = optics.height_mm(frame, Window(*least.tolist(), *(most - least).tolist()))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    upright = cv2.warpAffine(around, to_frame, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return jpeg(height_picture(upright))


def _whole_height(frame: Frame, optics: Optics | None) -> str | None:
    if not (optics and _measures(optics, frame)):
        return None
    step = -(-max(frame.size) * 2 // WHOLE_PX)
    return jpeg(height_picture(optics.height_mm(frame, Window(0, 0, *frame.size), step)))


def _measures(optics: Optics, frame: Frame) -> bool:
    return optics.uses_depth and optics.mismatch(frame) is None


def _overlay(values: Array, threshold: float) -> str:
    """Clear up to half the threshold, so that a good part stays visible."""
    values = cv2.resize(np.nan_to_num(values), None, fx=2, fy=2)
    opacity = np.clip(values / threshold - 0.5, 0, 0.6) * 255
    picture = np.dstack([map_picture(values, threshold)[..., ::-1], opacity.astype(np.uint8)])
    return _uri("png", picture)


def jpeg(picture: Array) -> str:
    """A data URI of an RGB picture, light enough to send twice a second."""
    return _uri("jpeg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), cv2.IMWRITE_JPEG_QUALITY, 82)


def _uri(kind: str, pixels: Array, *settings: int) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(cv2.imencode(f'.{kind}', pixels, settings)[1].data).decode()}"
