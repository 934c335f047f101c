"""From an outline on the coarse grid to a part with its place and size."""

import cv2
import numpy as np

from ..arrays import Array
from ..camera.lens import Window
from ..geometry.lanes import lane_at
from ..geometry.optics import Optics
from ..geometry.parts import Part
from ..numeric import area_scale


def measure_outline(
    optics: Optics,
    outline: Array,
    rise: Array,
    is_height: bool,
    graze: float = 0,
    sag_mm: Array | None = None,
    cleated: Array | None = None,
) -> Part:
    """`outline` is an OpenCV contour in `rise`, which is in mm if `is_height`. See Belt and Part for the rest."""
    step, region = optics.step, optics.region
    box = Window(*cv2.boundingRect(outline))
    inside = np.zeros((box.height, box.width), np.uint8)
    cv2.drawContours(inside, [outline], 0, 1, cv2.FILLED, offset=(-box.x, -box.y))
    moments = cv2.moments(inside)
    cells = moments["m00"]
    left, top = region.x + step * box.x, region.y + step * box.y
    x_px, y_px = left + step * moments["m10"] / cells, top + step * moments["m01"] / cells

    rises = rise[box.slices()][inside.view(bool)]
    rises.sort()  # which puts NaN last
    seen = rises[: len(rises) - np.count_nonzero(np.isnan(rises))]
    top_mm = mean_mm = 0.0
    if is_height and len(seen):
        top_mm, mean_mm = float(seen[len(seen) * 9 // 10]), float(seen.sum()) / len(seen)

    place, mm_per_px = optics.locate(x_px, y_px, mean_mm)
    x_mm, y_mm = (None, None) if place is None else place.tolist()
    area_px = cells * step**2
    area = area_px * area_scale(mm_per_px)
    return Part(
        x_px=x_px,
        y_px=y_px,
        area_px=area_px,
        box=Window(left, top, step * box.width, step * box.height),
        whole=_cells_on_edge(inside, box, rise.shape) <= graze * cells**0.5,
        x_mm=x_mm,
        y_mm=y_mm,
        area=area,
        height_mm=top_mm,
        volume_mm3=area * mean_mm,
        depth_share=len(seen) / len(rises),
        hull=step * cv2.convexHull(outline)[:, 0] + region[:2],
        lane=lane_at(optics.layout.lanes_mm, y_mm),
        sag_mm=sag_mm,
        cleated=cleated,
    )


def _cells_on_edge(inside: Array, box: Window, shape: tuple[int, ...]) -> int:
    """How many of a part's cells lie in the grid's outermost rows and columns. `inside` covers its box."""
    sides = (
        (box.x == 0, np.s_[:, 0]),
        (box.y == 0, np.s_[0, :]),
        (box.x + box.width == shape[1], np.s_[:, -1]),
        (box.y + box.height == shape[0], np.s_[-1, :]),
    )
    return sum(int(np.count_nonzero(inside[side])) for on_edge, side in sides if on_edge)
