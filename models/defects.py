"""From a check's map to its score and its defects."""

import cv2
import numpy as np

from .arrays import Array
from .geometry.optics import Optics
from .kinds.traits import Spot
from .methods.check import Reading
from .numeric import area_scale
from .verdict import MAX_DEFECTS, Defect

CORE_SHARE = 2 / 3  # of its peak, at which a defect is outlined: a strong one spreads far over a smooth map
# A defect's colour score over its shape score. Relief shades the colour, so a pure dent raises both about alike.
ONLY_COLOUR_RATIO = 2.2
ONLY_SHAPE_RATIO = 1.2


def score_of(values: Array, min_cells: float) -> float:
    """The highest level at which a connected area of `min_cells` stands. A worse defect never scores lower."""
    if min_cells <= 1 or not np.isfinite(values).all():
        return float(values.max())
    levels = np.unique(values)
    low, high = 0, len(levels) - 1
    while low < high:
        middle = (low + high + 1) // 2
        _, _, stats, _ = cv2.connectedComponentsWithStats((values >= levels[middle]).view(np.uint8))
        if stats[1:, cv2.CC_STAT_AREA].max() >= min_cells:
            low = middle
        else:
            high = middle - 1
    return float(levels[low])


def cores_of(values: Array, threshold: float, min_cells: float = 0) -> list[Array]:
    """A mask of the cells of each defect."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats((values > threshold).view(np.uint8))
    areas = (labels == label for label in range(1, count) if stats[label, cv2.CC_STAT_AREA] >= min_cells)
    return [area & (values >= CORE_SHARE * values[area].max()) for area in areas]


def defects_of(
    reading: Reading, threshold: float, min_cells: float, to_frame: Array, optics: Optics, height_mm: float
) -> list[tuple[Defect, Spot]]:
    """The areas over the threshold, worst first. `to_frame` carries map cells to frame pixels."""
    cores = cores_of(reading.map, threshold, min_cells)
    found = [_defect(reading, core, threshold, to_frame, optics, height_mm) for core in cores]
    return sorted(found, key=lambda pair: -pair[0].score)[:MAX_DEFECTS]


def _defect(
    reading: Reading, cells: Array, threshold: float, to_frame: Array, optics: Optics, height_mm: float
) -> tuple[Defect, Spot]:
    values = reading.map[cells]
    rows, columns = cells.nonzero()
    weights = (values - threshold + 1e-6).astype(float)
    row, column = rows @ weights / weights.sum(), columns @ weights / weights.sum()
    x_px, y_px = (to_frame @ (column, row, 1)).tolist()
    area_px = len(values) * area_scale(to_frame)
    place, mm_per_px = optics.locate(x_px, y_px, height_mm)
    x_mm, y_mm = (None, None) if place is None else place.tolist()
    area_mm2 = None if place is None else area_px * area_scale(mm_per_px)
    scores = float(reading.colour[cells].max()), float(reading.shape[cells].max())
    defect = Defect(x_px, y_px, area_px, x_mm, y_mm, area_mm2, float(values.max()), _modality(*scores))
    return defect, Spot(reading.map, cells, reading.cell_px, *scores)


def _modality(colour_score: float, shape_score: float) -> str:
    if colour_score > ONLY_COLOUR_RATIO * shape_score:
        return "colour"
    return "shape" if colour_score < ONLY_SHAPE_RATIO * shape_score else "both"
