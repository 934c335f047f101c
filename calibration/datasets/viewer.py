"""The RealSense Viewer's snapshots. Each sensor is saved in its own pixels, and nothing says how the two lie."""

import re
from pathlib import Path

import cv2
import numpy as np
from pydantic import ValidationError

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Lens, Window
from depthgate.models.errors import InputError, causes
from depthgate.models.frame import Frame

from .camera import LensKeys
from .tables import read_cells

METADATA_ENDING = "_metadata.csv"  # after the stem of the picture that it describes
ROWS = {"Resolution x": "width", "Resolution y": "height", "Fx": "fx", "Fy": "fy", "PPx": "cx", "PPy": "cy"}
FIELD_OF_VIEW = 0.1, 10  # a lens's focal length over its picture's width lies within these

# Comparing the edges in colour with those in depth
EDGES_WIDTH_PX = 160
MAX_SHIFT_PX = 20  # there; a D455's two sensors lie 16 apart at 300 mm
ZOOMS = np.arange(1.0, 1.75, 0.05)  # a D435's colour shows things 1.4 to 1.6 times as large as its depth
SLACK_PX = 2  # a smaller shift is corrected as slip
MIN_CORRELATION = 0.25  # a frame whose edges match less shows too little to tell
CLEARLY_BETTER = 1.25


def read_metadata(picture: Path) -> Lens | None:
    """The lens in the metadata beside a picture or a .raw file, if there is any."""
    path = picture.with_name(picture.stem + METADATA_ENDING)
    if not path.is_file():
        return None
    values = {_spelling(row[0]): [cell for cell in row[1:] if cell] for row in read_cells(path) if row}
    if missing := [row for row in ROWS if len(values.get(_spelling(row), ())) != 1]:
        raise InputError(f"{path}: needs a row with one number for each of {', '.join(missing)}")
    # A spreadsheet may have saved it again, with decimal commas.
    numbers = {key: values[_spelling(row)][0].replace(",", ".") for row, key in ROWS.items()}
    try:
        lens = LensKeys.model_validate(numbers).lens()
    except ValidationError as error:
        raise InputError(f"{path}: {causes(error)}") from None
    has_focal_length = all(FIELD_OF_VIEW[0] < focal / lens.width < FIELD_OF_VIEW[1] for focal in (lens.fx, lens.fy))
    if not (has_focal_length and 0 < lens.cx < lens.width and 0 < lens.cy < lens.height):
        raise InputError(f"{path}: Fx, Fy, PPx and PPy are not those of a {lens.width}x{lens.height} picture")
    return lens


def is_misaligned(frame: Frame) -> bool:
    """Whether the edges in its colour match those in its depth clearly better once they are shrunk or shifted."""
    assert frame.colour is not None
    size = EDGES_WIDTH_PX, round(EDGES_WIDTH_PX * frame.size[1] / frame.size[0])
    colour_edges = _edges(cv2.resize(frame.colour, size, interpolation=cv2.INTER_AREA))
    depth_edges = _edges(_filled(cv2.resize(frame.depth_mm(Window(0, 0, *frame.size)), size, interpolation=0)))
    if not (colour_edges.any() and depth_edges.any()):
        return False
    by_zoom = [_correlations(colour_edges, depth_edges, zoom) for zoom in ZOOMS]
    near = slice(MAX_SHIFT_PX - SLACK_PX, MAX_SHIFT_PX + SLACK_PX + 1)
    as_it_is = by_zoom[0][near, near].max()
    best = max(correlations.max() for correlations in by_zoom)
    return bool(best > MIN_CORRELATION and best > CLEARLY_BETTER * as_it_is)


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _filled(depth_mm: Array) -> Array:
    """Holes take the depth of what lies behind, as most are the shadow beside a step."""
    return np.where(depth_mm > 0, depth_mm, cv2.dilate(depth_mm, np.ones((9, 9), np.uint8)))


def _edges(picture: Array) -> Array:
    """(H, W) float32. The strongest are cut to one level, so that a few cannot outweigh the rest."""
    smooth = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 1)
    slope = np.hypot(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1))
    slope = np.atleast_3d(slope).max(axis=2)
    return np.asarray(np.minimum(slope, np.quantile(slope, 0.98)), np.float32)


def _correlations(colour_edges: Array, depth_edges: Array, zoom: float) -> Array:
    """For each shift of the shrunk colour from the middle of the depth, up to MAX_SHIFT_PX each way."""
    shrunk = cv2.resize(colour_edges, None, fx=1 / zoom, fy=1 / zoom, interpolation=cv2.INTER_AREA)
    top, left = np.subtract(depth_edges.shape, shrunk.shape) // 2
    padded = np.pad(depth_edges, MAX_SHIFT_PX, constant_values=float(np.median(depth_edges)))
    searched = padded[top : top + len(shrunk) + 2 * MAX_SHIFT_PX, left : left + shrunk.shape[1] + 2 * MAX_SHIFT_PX]
    return cv2.matchTemplate(searched, shrunk, cv2.TM_CCOEFF_NORMED)
