"""Where each measurement is taken, as lines to draw over a frame."""

import numpy as np

from ...arrays import Array
from ...measurement import MeasurementSpec
from .specimen import Specimen

CIRCLE_POINTS = 24


def lines_of(spec: MeasurementSpec, specimen: Specimen) -> list[Array]:
    """Each (N, 2) pixels. The first is what is measured, and any second is a step's reference."""
    height_mm = specimen.gauge.height_mm
    lines = [(_main_line(spec, specimen.gauge.outline[:, :2]), _level(spec, "face", height_mm))]
    if "reference" in spec.tables:
        lines.append((_closed(spec.tables["reference"]), _level(spec, "reference_face", height_mm)))
    points = (np.column_stack([line, np.full(len(line), level)]).astype(np.float32) for line, level in lines)
    return [specimen.placement.pixels(line[None])[0] for line in points]


def _main_line(spec: MeasurementSpec, outline: Array) -> Array:
    if "centre" in spec.tables:
        angles = np.linspace(0, 2 * np.pi, CIRCLE_POINTS + 1)
        return np.asarray(spec.tables["centre"][:2] + spec.settings["radius"] * np.c_[np.cos(angles), np.sin(angles)])
    if "region" in spec.tables:
        return _closed(spec.tables["region"])
    (left, top), (right, bottom) = outline.min(0), outline.max(0)
    if spec.tool == "length":
        return np.array([[left, top], [right, top]])
    if spec.tool == "width":
        return np.array([[right, top], [right, bottom]])
    return _closed(outline[:: max(len(outline) // (2 * CIRCLE_POINTS), 1)])


def _level(spec: MeasurementSpec, face: str, usual_mm: float) -> float:
    if "centre" in spec.tables:
        return float(spec.tables["centre"][2])
    return float(spec.tables[face][:, 2].mean()) if face in spec.tables and "region" in spec.tables else usual_mm


def _closed(corners: Array) -> Array:
    return np.concatenate([corners, corners[:1]])
