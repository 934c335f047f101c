"""Where the defect lies on a part that a person marked bad."""

from collections.abc import Sequence

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.defects import cores_of
from depthgate.models.maps import AnomalyMap

RelativeBox = tuple[float, float, float, float]  # x, y, width and height, as shares of the map's width and height

UPSAMPLE = 8  # points to a cell of the map, so that a box need not end on a cell's edge


def defect_mask(
    anomaly_map: AnomalyMap, threshold: float, boxes: Sequence[RelativeBox], size: tuple[int, int]
) -> Array:
    """(H, W) bool in the frame's pixels: the boxes, or without any, the outline that the station found."""
    rows, columns = (UPSAMPLE * cells for cells in anomaly_map.values.shape)
    marked = np.zeros((rows, columns), np.float32)
    for box in boxes:
        x, y, width, height = np.multiply(box, (columns, rows, columns, rows))
        marked[int(y) : int(np.ceil(y + height)), int(x) : int(np.ceil(x + width))] = 1
    if not boxes:
        for core in cores_of(anomaly_map.values, threshold):
            marked += cv2.resize(core.astype(np.float32), (columns, rows))
    offset = (1 - UPSAMPLE) / 2  # lines up the centres of points and cells
    to_cells = np.array([[1, 0, offset], [0, 1, offset], [0, 0, UPSAMPLE]]) / UPSAMPLE
    return AnomalyMap(marked, anomaly_map.to_frame @ to_cells).on_frame(size) > 0.5
