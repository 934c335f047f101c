"""From a check's map to its score and its defects."""

import cv2
import numpy as np

from .arrays import Array
from .geometry.optics import Optics
from .methods.check import Reading
from .verdict import MAX_DEFECTS, Defect


def score_of(values: Array, least_cells: float) -> float:
    """The highest level at which a connected area of `least_cells` stands. A worse defect never scores lower."""
    if least_cells <= 1 or not np.isfinite(values).all():
        return float(values.max())
    levels = np.unique(values)
    low, high = 0, len(levels) - 1
    while low < high:
        middle = (low + high + 1) // 2
        areas = cv2.connectedComponentsWithStats((values >= levels[middle]).view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
        low, high = (middle, high) if areas.max() >= least_cells else (low, middle - 1)
    return float(levels[low])


def cores_of(values: Array, threshold: float, least_cells: float = 0) -> list[Array]:
    """The cells of each defect. A strong one spreads far over a smooth map, so take it at two thirds of its peak."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats((values > threshold).view(np.uint8))
    large = (values * (labels == label) for label in range(1, count) if stats[label, cv2.CC_STAT_AREA] >= least_cells)
    return [own >= own.max() * 2 / 3 for own in large]


def defects_of(
    reading: Reading, threshold: float, least_cells: float, to_frame: Array, optics: Optics, height_mm: float
) -> tuple[Defect, ...]:
    """The areas over the threshold, worst first. `to_frame` carries map cells to frame pixels."""
    cores = cores_of(reading.map, threshold, least_cells)
    found = [_defect(reading, core, threshold, to_frame, optics, height_mm) for core in cores]
    return tuple(sorted(found, key=lambda defect: -defect.score)[:MAX_DEFECTS])


def _defect(
    reading: Reading, cells: Array, threshold: float, to_frame: Array, optics: Optics, height_mm: float
) -> Defect:
    values = reading.map[cells]
    row, column = np.average(np.argwhere(cells), axis=0, weights=values - threshold + 1e-6)
    x_px, y_px = (to_frame @ (column, row, 1)).tolist()
    area_px = len(values) * abs(float(np.linalg.det(to_frame[:, :2])))
    place, mm_per_px = optics.locate(x_px, y_px, height_mm)
    x_mm, y_mm = (None, None) if place is None else place.tolist()
    area_mm2 = None if place is None else area_px * abs(float(np.linalg.det(mm_per_px)))
    colour, shape = reading.colour[cells].max(), reading.shape[cells].max()
    # Relief shades the colour, so a pure dent raises both sides about alike.
    seen_in = "colour" if colour > 2.2 * shape else "shape" if colour < 1.2 * shape else "both"
    return Defect(x_px, y_px, area_px, x_mm, y_mm, area_mm2, float(values.max()), seen_in)
