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
STRONG_EDGES = 0.95  # the quantile above which edges count about alike
MIN_MATCH = 0.1  # a frame whose edges match less shows too little to tell
CLEARLY_BETTER = 1.5  # parts seen from above give under 1.1 when aligned, and over 2 when not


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
    as_it_is, best = _matches(frame)
    return best > MIN_MATCH and best > CLEARLY_BETTER * as_it_is


def _matches(frame: Frame) -> tuple[float, float]:
    """How well the edges match as they lie, and at the best zoom and shift: 1 is perfect, and 0 is chance."""
    assert frame.colour is not None
    size = EDGES_WIDTH_PX, round(EDGES_WIDTH_PX * frame.size[1] / frame.size[0])
    depth_mm = cv2.resize(frame.depth_mm(Window(0, 0, *frame.size)), size, interpolation=cv2.INTER_NEAREST_EXACT)
    if not depth_mm.any():
        return 0.0, 0.0
    depth_edges = np.pad(_edges(_filled(depth_mm)), ((MAX_SHIFT_PX,), (MAX_SHIFT_PX,), (0,)))
    colour = cv2.resize(frame.colour, size, interpolation=cv2.INTER_AREA)
    by_zoom = [_matches_by_shift(colour, depth_edges, zoom) for zoom in ZOOMS]
    near = slice(MAX_SHIFT_PX - SLACK_PX, MAX_SHIFT_PX + SLACK_PX + 1)
    return float(by_zoom[0][near, near].max()), float(np.max(by_zoom))


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _filled(depth_mm: Array) -> Array:
    """Each hole takes the nearest measured depth, so that its rim is no edge."""
    is_hole = (depth_mm == 0).astype(np.uint8)
    _, nearest = cv2.distanceTransformWithLabels(is_hole, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return np.asarray(depth_mm[depth_mm > 0][nearest - 1])


def _edges(picture: Array) -> Array:
    """(H, W, 2) float32: each edge as a vector at twice its angle, which is the same whichever side is brighter."""
    smooth = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 1)
    slope = np.atleast_3d(cv2.Sobel(smooth, cv2.CV_32F, 1, 0) + 1j * cv2.Sobel(smooth, cv2.CV_32F, 0, 1))
    doubled = (slope**2).sum(axis=2)
    strength = np.abs(doubled)
    levelled = doubled / (strength + np.quantile(strength, STRONG_EDGES) + 1e-6)  # a few must not outweigh the rest
    return np.dstack([levelled.real, levelled.imag]).astype(np.float32)


def _matches_by_shift(colour: Array, depth_edges: Array, zoom: float) -> Array:
    """For each shift of the shrunk colour from the middle of the padded depth, up to MAX_SHIFT_PX each way."""
    edges = _edges(cv2.resize(colour, None, fx=1 / zoom, fy=1 / zoom, interpolation=cv2.INTER_AREA))
    height, width = np.add(edges.shape[:2], 2 * MAX_SHIFT_PX)
    top, left = (len(depth_edges) - height) // 2, (depth_edges.shape[1] - width) // 2
    products = cv2.matchTemplate(depth_edges[top : top + height, left : left + width], edges, cv2.TM_CCORR)
    return np.asarray(products / (np.linalg.norm(edges) * np.linalg.norm(depth_edges) + 1e-6))
