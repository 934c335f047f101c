"""Raw depth, as the colour camera sees it, for one window at a time.

Think of a copy of the depth sensor, moved to where the colour camera is. Which of its pixels lies behind a colour
pixel never changes, and is tabled once. What is left for each frame is parallax: a coarse z-buffer says about how far
each ray goes, and that distance leads back to the one raw pixel that measured it.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from ..arrays import Array
from .lens import Coordinate, Lens, Window

NOTHING = np.float32(1e30)  # the z-buffer's empty value: farther than anything, and still safe to compute with
NEAREST_BASELINES = 3  # no stereo camera measures closer than this many times the gap between its sensors
ASTRAY_CELLS = 1.5  # of parallax between the z-buffer and a measured pixel, beyond which they are different surfaces
FOUR_CELLS = np.ones((2, 2), np.uint8)


@dataclass(frozen=True)
class Rig:
    """The depth sensor, and how it is mounted: a point p of its own is `rotation @ p + translation_mm` to colour."""

    lens: Lens
    rotation: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)  # 3x3, row by row
    translation_mm: tuple[float, ...] = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        object.__setattr__(self, "rotation", tuple(self.rotation))
        object.__setattr__(self, "translation_mm", tuple(self.translation_mm))
        if len(self.rotation) != 9 or len(self.translation_mm) != 3:
            raise ValueError("a rig needs nine numbers of rotation and three of translation")


def register(depth: Array, unit_mm: float, rig: Rig, colour: Lens, window: Window, step: int = 1) -> Array:
    """Depth at the colour pixels `window.slices(step)`: float32 mm, 0 where it is missing or hidden from the sensor.

    Like the RealSense SDK's `align`, it moves measured values and invents none.
    """
    if depth.dtype != np.uint16:
        depth = np.where(np.isfinite(depth) & (depth > 0), depth, 0)
    if rig.lens.distortion:
        depth = _pick(depth, *_straightening(rig.lens))
    columns, rows = _tables_of(window, step, rig, colour)
    if not columns.size:
        return np.zeros(columns.shape, np.float32)
    parallax = _Parallax.of(rig, unit_mm)
    source = _source(depth, parallax, columns, rows, step)
    buffer = _z_buffer(depth, parallax, source, step)
    guess = _pick(buffer, _in_cells(columns, source.x, step), _in_cells(rows, source.y, step), float(NOTHING))
    nearness = 1 / guess
    measured = _pick(depth, *parallax.back(columns, rows, nearness)).astype(np.float32)
    # At an outline the ray can land on the other surface. Then the z-buffer, which knows what hides what, is right.
    astray = np.abs(measured * nearness - 1) * (parallax.strength / (ASTRAY_CELLS * step)) > measured
    cv2.copyTo(guess, (astray & (measured > 0)).view(np.uint8), measured)
    measured[guess == NOTHING] = 0
    measured *= unit_mm
    return measured


@dataclass(frozen=True)
class _Parallax:
    """How pixels shift between the depth sensor and its moved copy. Lengths are in depth units."""

    x: float  # the offset between the two, through the intrinsic matrix
    y: float
    z: float
    strength: float  # pixels of shift, times distance
    nearest: float

    @classmethod
    @lru_cache(maxsize=4)
    def of(cls, rig: Rig, unit_mm: float) -> "_Parallax":
        x, y, z = (np.asarray(rig.translation_mm) @ np.reshape(rig.rotation, (3, 3)) / unit_mm).tolist()
        lens = rig.lens
        gap = float(np.linalg.norm([x, y, z]))
        nearest = max(NEAREST_BASELINES * gap, 1e-6)
        return cls(lens.fx * x + lens.cx * z, lens.fy * y + lens.cy * z, z, lens.fx * gap, nearest)

    def forward(self, columns: Array, rows: Array, distance: Array, step: int) -> tuple[Array, Array]:
        """From the sensor's pixels (1, W) and (H, 1) to its moved copy's, in units of `step`."""
        nearness = (1 / step) / (distance + self.z)
        moved_columns, moved_rows = (self.x - self.z * columns) * nearness, (self.y - self.z * rows) * nearness
        moved_columns += columns / step
        moved_rows += rows / step
        return moved_columns, moved_rows

    def back(self, columns: Coordinate, rows: Coordinate, nearness: Coordinate) -> tuple[Coordinate, Coordinate]:
        """From the moved copy's pixels to the sensor's. `nearness` is 1 / distance."""
        return columns + (self.z * columns - self.x) * nearness, rows + (self.z * rows - self.y) * nearness


def _source(depth: Array, parallax: _Parallax, columns: Array, rows: Array, step: int) -> Window:
    """The window of raw pixels that covers these pixels and all that can land on them. It may overhang the sensor."""
    (left, right, *_), (top, bottom, *_) = cv2.minMaxLoc(columns), cv2.minMaxLoc(rows)

    def span(*places: float) -> tuple[int, int]:
        """In whole steps from the sensor's corner, so that every window gets the same z-buffer cells."""
        first, last = int(min(places) // step) - 2, int(max(places) // step) + 4
        return first * step, (last - first) * step

    def window_for(nearest: float) -> Window:
        moved_left, moved_top = parallax.back(left, top, 1 / nearest)
        moved_right, moved_bottom = parallax.back(right, bottom, 1 / nearest)
        (x, width), (y, height) = span(left, right, moved_left, moved_right), span(top, bottom, moved_top, moved_bottom)
        return Window(x, y, width, height)

    seen = np.ascontiguousarray(depth[window_for(parallax.nearest).inside(*depth.shape[::-1]).slices(step)])
    is_measured = seen > 0
    if not is_measured.any():
        return window_for(np.inf)
    nearest, *_ = cv2.minMaxLoc(seen, is_measured.view(np.uint8))
    return window_for(max(parallax.nearest, nearest))


def _z_buffer(depth: Array, parallax: _Parallax, source: Window, step: int) -> Array:
    """The nearest surface in each cell of `source`, as the moved copy sees it."""
    inside = source.inside(*depth.shape[::-1])
    distance = depth[inside.slices(step)].astype(np.float32)
    distance[distance < parallax.nearest] = NOTHING
    columns, rows = parallax.forward(*inside.pixels(step), distance, step)
    left, top, width, height = (pixels // step for pixels in source)
    # What falls outside is gathered in the outermost cells, which are never read.
    rows -= top
    columns -= left
    cells = rows.clip(0, height - 1, out=rows).astype(np.int32)
    cells *= width
    cells += columns.clip(0, width - 1, out=columns).astype(np.int32)
    buffer = np.full(height * width, NOTHING)
    np.minimum.at(buffer, cells.ravel(), distance.ravel())
    # A sample lies between four cells and covers them all, which leaves no cracks.
    return cv2.erode(buffer.reshape(height, width), FOUR_CELLS)


def _in_cells(pixels: Array, first: int, step: int) -> Array:
    return pixels - first if step == 1 else (pixels - first) / step


def _pick(image: Array, columns: Array, rows: Array, outside: float = 0) -> Array:
    return cv2.remap(image, columns, rows, cv2.INTER_NEAREST, borderValue=(outside,))


def _tables_of(window: Window, step: int, rig: Rig, colour: Lens) -> tuple[Array, Array]:
    """`_behind_colour` at the pixels `window.slices(step)`."""
    columns, rows = _thinned(rig, colour, window.x % step, window.y % step, step)
    cells = Window(window.x // step, window.y // step, -(-window.width // step), -(-window.height // step)).slices()
    return np.ascontiguousarray(columns[cells]), np.ascontiguousarray(rows[cells])


@lru_cache(maxsize=8)
def _thinned(rig: Rig, colour: Lens, x: int, y: int, step: int) -> tuple[Array, Array]:
    columns, rows = _behind_colour(rig, colour)
    return np.ascontiguousarray(columns[y::step, x::step]), np.ascontiguousarray(rows[y::step, x::step])


@lru_cache(maxsize=4)
def _behind_colour(rig: Rig, colour: Lens) -> tuple[Array, Array]:
    """For each colour pixel, the column and row of the moved copy."""
    x, y = colour.window_rays(Window(0, 0, colour.width, colour.height))
    x, y, z = (a * x + b * y + c for a, b, c in np.reshape(rig.rotation, (3, 3)).T.tolist())
    return replace(rig.lens, distortion=()).project(x / z, y / z)


@lru_cache(maxsize=4)
def _straightening(lens: Lens) -> tuple[Array, Array]:
    """For each pixel of the same lens without distortion, the column and row of the real one."""
    return lens.project(*replace(lens, distortion=()).window_rays(Window(0, 0, lens.width, lens.height)))
