"""What the record keeps of an anomaly map."""

import json
import struct
from pathlib import Path

import cv2
import numpy as np

from depthgate.models.maps import AnomalyMap
from depthgate.models.verdict import Defect

from .database import reading

HEADER = struct.Struct("<2H6f")  # rows, columns, and the affine to the frame; little-endian float16 values follow


def pack(anomaly_map: AnomalyMap) -> bytes:
    values = np.minimum(anomaly_map.values, np.finfo(np.float16).max).astype("<f2")
    return HEADER.pack(*values.shape, *anomaly_map.to_frame.ravel()) + values.tobytes()


def unpack(blob: bytes) -> AnomalyMap:
    rows, columns, *to_frame = HEADER.unpack_from(blob)
    values = np.frombuffer(blob, "<f2", offset=HEADER.size).reshape(rows, columns)
    return AnomalyMap(values.astype(np.float32), np.reshape(to_frame, (2, 3)))


def recorded_map(folder: Path, result_id: int) -> AnomalyMap | None:
    with reading(folder) as database:
        row = database.execute("SELECT map FROM results WHERE id = ?", (result_id,)).fetchone()
    return unpack(row[0]) if row and row[0] else None


def spots(anomaly_map: AnomalyMap, defects: tuple[Defect, ...]) -> str:
    """JSON: each defect's place on the part itself, as shares of the map's width and height."""
    in_frame = np.array([(defect.x_px, defect.y_px, 1) for defect in defects])
    in_cells = in_frame @ cv2.invertAffineTransform(anomaly_map.to_frame).T
    rows, columns = anomaly_map.values.shape
    return json.dumps(np.round((in_cells + 0.5) / (columns, rows), 3).tolist())
