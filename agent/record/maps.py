"""What the record keeps of an anomaly map."""

import json
import struct
from pathlib import Path

import cv2
import numpy as np

from depthgate.models.maps import AnomalyMap
from depthgate.models.verdict import Defect

from .database import reading

HEAD = struct.Struct("<2H6f")  # rows, columns, and the affine to the frame; little-endian float16 values follow


def packed(found: AnomalyMap) -> bytes:
    values = np.minimum(found.values, np.finfo(np.float16).max).astype("<f2")
    return HEAD.pack(*values.shape, *found.to_frame.ravel()) + values.tobytes()


def unpacked(blob: bytes) -> AnomalyMap:
    rows, columns, *to_frame = HEAD.unpack_from(blob)
    values = np.frombuffer(blob, "<f2", offset=HEAD.size).reshape(rows, columns)
    return AnomalyMap(values.astype(np.float32), np.reshape(to_frame, (2, 3)))


def recorded_map(folder: Path, result_id: int) -> AnomalyMap | None:
    with reading(folder) as database:
        row = database.execute("SELECT map FROM results WHERE id = ?", (result_id,)).fetchone()
    return unpacked(row[0]) if row and row[0] else None


def spots(found: AnomalyMap, defects: tuple[Defect, ...]) -> str:
    """JSON: each defect's place on the part itself, as shares of the map's width and height."""
    cells = np.array([(one.x_px, one.y_px, 1) for one in defects]) @ cv2.invertAffineTransform(found.to_frame).T
    return json.dumps(np.round((cells + 0.5) / found.values.shape[::-1], 3).tolist())
