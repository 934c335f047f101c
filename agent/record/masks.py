"""Where the defect lies on a part that a person marked bad."""

from collections.abc import Sequence

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.defects import cores_of
from depthgate.models.maps import AnomalyMap

Share = tuple[float, float, float, float]  # x, y, width and height, as shares of the map's own

FINE = 8  # points to a cell of the map


def defect_mask(found: AnomalyMap, threshold: float, boxes: Sequence[Share], size: tuple[int, int]) -> Array:
    """(H, W) bool in the frame's pixels: the boxes, or without any, the outline that the station found."""
    rows, columns = found.values.shape
    marked = np.zeros((rows * FINE, columns * FINE), np.float32)
    for box in boxes:
        x, y, width, height = np.multiply(box, marked.shape[::-1] * 2)
        marked[int(y) : int(np.ceil(y + height)), int(x) : int(np.ceil(x + width))] = 1
    for core in () if boxes else cores_of(found.values, threshold):
        marked += cv2.resize(core.astype(np.float32), marked.shape[::-1])
    to_cells = np.array([[1, 0, (1 - FINE) / 2], [0, 1, (1 - FINE) / 2], [0, 0, FINE]]) / FINE
    return AnomalyMap(marked, found.to_frame @ to_cells).on_frame(size) > 0.5
