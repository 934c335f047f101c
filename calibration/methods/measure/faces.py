"""Learning which points of the part make up the face that a tool reads."""

import math

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.methods.measure import faces

from .draft import TOP_QUANTILE, Draft, enough
from .usual import UsualPart

MAX_POINTS = 600  # of a face. Neighbours share their noise, so more points would add only time
FLATNESS_CELLS = 6  # along the longer side of a face
MIN_CELL_POINTS = 8  # along a cell's side
MIN_CELLS = 6  # a plane takes three
LEVEL_SLOPE = 0.4  # of the depth noise, from one point to the next. What is left of it on the usual part is less steep


def learn_height(draft: Draft) -> None:
    choose = _main_face if "region" in draft.tables else _top_face
    draft.tables["face"] = _points(draft.usual, _plateau(draft.usual, choose(draft.usual, draft.on_part())))


def learn_step(draft: Draft) -> None:
    learn_height(draft)
    around = draft.on_part("reference")
    if "region" in draft.tables:
        around = around & ~draft.usual.within(draft.tables["region"])
    plateau = _plateau(draft.usual, _main_face(draft.usual, around, "reference"))
    reference = draft.tables["reference_face"] = _points(draft.usual, plateau)
    middle = draft.tables["face"][:, :2].mean(0)
    if cv2.pointPolygonTest(cv2.convexHull(reference[:, :2].copy()), tuple(middle.tolist()), False) > 0:
        draft.tables["plane_terms"] = _plane_terms(reference, middle)


def learn_flatness(draft: Draft) -> None:
    usual, on_part = draft.usual, draft.on_part()
    face = _points(usual, _with_depth(usual, on_part) if "region" in draft.tables else _main_face(usual, on_part))
    start, size = face[:, :2].min(0), np.ptp(face[:, :2], axis=0) + usual.spacing
    counts = np.maximum(size // max(size.max() / FLATNESS_CELLS - 1e-3, MIN_CELL_POINTS * usual.spacing), 1)
    _, cells = np.unique((face[:, :2] - start) // (size / counts) @ (1, counts[0]), return_inverse=True)
    sizes = np.bincount(cells)
    face_of_full_cells = sizes[cells] >= sizes.max() / 2  # the mean of a few points would be mostly noise
    face, (_, cells) = face[face_of_full_cells], np.unique(cells[face_of_full_cells], return_inverse=True)
    if cells.max() + 1 < MIN_CELLS or counts.min() < 2:
        raise InputError(f"its region is too small for a flatness, which takes {3 * MIN_CELL_POINTS} pixels each way")
    terms = _plane_terms(face, face[:, :2].mean(0))
    draft.tables.update(face=face, cells=cells, cell_sizes=np.bincount(cells), plane_terms=terms)


def learn_lightness(draft: Draft) -> None:
    draft.tables["face"] = _points(draft.usual, enough(draft.on_part(), "its region is not on the part"))


def learn_colour(draft: Draft) -> None:
    learn_lightness(draft)
    labs = [faces.mean_lab(specimen, draft.tables["face"]) for specimen in draft.specimens]
    draft.tables["usual_lab"] = np.median(labs, axis=0)


def _main_face(usual: UsualPart, area: Array, what: str = "region") -> Array:
    """The level that holds most of an area. A bore or a slope would pull the mean, and add to the spread."""
    area = _with_depth(usual, area, what)
    heights = np.sort(usual.points[area][:, 2])
    half = len(heights) // 2
    spans = heights[half:] - heights[: len(heights) - half]
    shortest = int(spans.argmin())
    middle, reach = heights[shortest] + spans[shortest] / 2, max(spans[shortest] / 2, usual.noise_mm)
    return np.asarray(area & (np.abs(usual.points[..., 2] - middle) <= reach + 1e-4))


def _top_face(usual: UsualPart, area: Array) -> Array:
    area = _with_depth(usual, area)
    return np.asarray(
        area & (usual.points[..., 2] >= np.quantile(usual.points[area][:, 2], TOP_QUANTILE) - usual.noise_mm)
    )


def _plateau(usual: UsualPart, face: Array) -> Array:
    """Without the face's shoulders, where the camera blurs it into the next level. At least half of it is kept."""
    slopes = np.hypot(*np.gradient(usual.points[..., 2]))
    return np.asarray(face & (slopes <= max(LEVEL_SLOPE * usual.noise_mm, np.median(slopes[face]))))


def _with_depth(usual: UsualPart, area: Array, what: str = "region") -> Array:
    on_part = enough(area, f"its {what} is not on the part")
    return enough(on_part & ~np.isnan(np.asarray(usual.heights)), f"its {what} has no depth on the good parts")


def _points(usual: UsualPart, face: Array) -> Array:
    """(N, 3): the face's points, on a grid that is coarse enough for there to be no more than needed."""
    stride = math.ceil(math.sqrt(np.count_nonzero(face) / MAX_POINTS))
    return np.asarray(usual.points[::stride, ::stride][face[::stride, ::stride]])


def _plane_terms(face: Array, origin: Array) -> Array:
    return np.column_stack([np.ones(len(face)), face[:, :2] - origin])
