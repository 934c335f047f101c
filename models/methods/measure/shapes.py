"""Where each measurement is taken, as lines to draw over a part's crop."""

import numpy as np

from ...arrays import Array
from ...geometry.pose import rigid
from ...measurement import Gauge, MeasurementSpec
from ...recipe import Contents
from .placement import pixel_size

CIRCLE_POINTS = 24

Lines = dict[str, list[list[list[float]]]]  # by measurement, its lines, each of points


def lines_on_crop(recipe: Contents) -> Lines:
    """In shares of the crop's width and height. A second line is a step's reference, and the whole part has none."""
    view, gauge = recipe.view, recipe.gauge
    if gauge is None:
        return {}
    to_template = rigid(*gauge.to_template)
    size = np.multiply(view.cutter.size, view.cutter.pixel) * pixel_size(view, gauge) / view.pixel_size

    def shares(line: Array) -> list[list[float]]:
        return list(((line @ to_template[:2, :2].T + to_template[:2, 2]) / size + 0.5).round(4).tolist())

    return {spec.name: list(map(shares, _lines(spec, gauge))) for spec in recipe.measurements}


def _lines(spec: MeasurementSpec, gauge: Gauge) -> list[Array]:
    """Each (N, 2), in the part's coordinates."""
    if "centre" in spec.tables:
        angles = np.linspace(0, 2 * np.pi, CIRCLE_POINTS + 1)
        return [spec.tables["centre"][:2] + spec.settings["radius"] * np.column_stack([np.cos(angles), np.sin(angles)])]
    if boxes := [spec.tables[name][[0, 1, 2, 3, 0]] for name in ("region", "reference") if name in spec.tables]:
        return boxes
    (left, top), (right, bottom) = gauge.outline[:, :2].min(0), gauge.outline[:, :2].max(0)
    if spec.tool == "length":
        return [np.array([[left, top], [right, top]])]
    return [np.array([[right, top], [right, bottom]])] if spec.tool == "width" else []
