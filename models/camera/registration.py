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
from .lens import Lens, Window

NOTHING = np.float32(1e30)  # the z-buffer's empty value: farther than anything, and still safe to compute with
NEAREST_BASELINES = 3  # no stereo camera measures closer than this many times the gap between its sensors
ASTRAY_CELLS = 1.5  # of parallax between the z-buffer and a measured pixel, beyond which they are different surfaces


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
    columns, rows = (np.ascontiguousarray(table[window.slices(step)]) for table in _behind_colour(rig, colour))
    if not columns.size:
        return np.zeros(columns.shape, np.float32)
    parallax = _Parallax.of(rig, unit_mm)
    source = _source(depth, parallax, columns, rows, step)
    buffer = _z_buffer(depth, parallax, source, step)
    guess = _pick(buffer, (columns - source.x) / step, (rows - source.y) / step, float(NOTHING))
    nearness = 1 / guess
    measured = _pick(depth, *parallax.back(columns, rows, nearness)).astype(np.float32)
    # At an outline the ray can land on the other surface. Then the z-buffer, which knows what hides what, is right.
    astray = np.abs(measured * nearness - 1) * parallax.strength > measured * (ASTRAY_CELLS * step)
    np.copyto(measured, guess, where=astray & (measured > 0))
    measured[guess == NOTHING] = 0
    return np.multiply(measured, unit_mm, out=measured)


@dataclass(frozen=True)
class _Parallax:
    """How pixels shift between the depth sensor and its moved copy. Lengths are in depth units."""

    x: float  # the offset between the two, through the intrinsic matrix
    y: float
    z: float
    strength: float  # pixels of shift, times distance
    nearest: float

    @classmethod
    def of(cls, rig: Rig, unit_mm: float) -> "_Parallax":
        x, y, z = (np.asarray(rig.translation_mm) @ np.reshape(rig.rotation, (3, 3)) / unit_mm).tolist()
        lens = rig.lens
        gap = float(np.linalg.norm([x, y, z]))
        nearest = max(NEAREST_BASELINES * gap, 1e-6)
        return cls(lens.fx * x + lens.cx * z, lens.fy * y + lens.cy * z, z, lens.fx * gap, nearest)

    def forward(self, columns: Array, rows: Array, distance: Array) -> tuple[Array, Array]:
        """From the sensor's pixels to its moved copy's."""
        nearness = 1 / (distance + self.z)
        return columns + (self.x - self.z * columns) * nearness, rows + (self.y - self.z * rows) * nearness

    def back(self, columns: Array, rows: Array, nearness: Array | float) -> tuple[Array, Array]:
        """From the moved copy's pixels to the sensor's. `nearness` is 1 / distance."""
        return columns + (self.z * columns - self.x) * nearness, rows + (self.z * rows - self.y) * nearness


def _source(depth: Array, parallax: _Parallax, columns: Array, rows: Array, step: int) -> Window:
    """The window of raw pixels that covers these pixels and all that can land on them. It may overhang the sensor."""
    end_columns, end_rows = np.array([columns.min(), columns.max()]), np.array([rows.min(), rows.max()])

    def span(ends: Array, moved: Array) -> tuple[int, int]:
        """In whole steps from the sensor's corner, so that every window gets the same z-buffer cells."""
        both = np.append(ends, moved)
        first, last = int(both.min() // step) - 2, int(both.max() // step) + 4
        return first * step, (last - first) * step

    def window_for(nearest: float) -> Window:
        moved_columns, moved_rows = parallax.back(end_columns, end_rows, 1 / nearest)
        (x, width), (y, height) = span(end_columns, moved_columns), span(end_rows, moved_rows)
        return Window(x, y, width, height)

    seen = depth[window_for(parallax.nearest).inside(*depth.shape[::-1]).slices(step)]
    if not seen.any():
        return window_for(np.inf)
    return window_for(max(parallax.nearest, float(seen[seen > 0].min())))


def _z_buffer(depth: Array, parallax: _Parallax, source: Window, step: int) -> Array:
    """The nearest surface in each cell of `source`, as the moved copy sees it."""
    inside = source.inside(*depth.shape[::-1])
    distance = depth[inside.slices(step)].astype(np.float32)
    distance[distance < parallax.nearest] = NOTHING
    columns, rows = parallax.forward(*inside.pixels(step), distance)
    height, width = source.height // step, source.width // step
    # What falls outside is gathered in the outermost cells, which are never read.
    cells = np.clip((rows - source.y) / step, 0, height - 1).astype(np.int32) * width
    cells += np.clip((columns - source.x) / step, 0, width - 1).astype(np.int32)
    buffer = np.full(height * width, NOTHING)
    np.minimum.at(buffer, cells.ravel(), distance.ravel())
    # A sample lies between four cells and covers them all, which leaves no cracks.
    return cv2.erode(buffer.reshape(height, width), np.ones((2, 2), np.uint8))


def _pick(image: Array, columns: Array, rows: Array, outside: float = 0) -> Array:
    return cv2.remap(image, columns, rows, cv2.INTER_NEAREST, borderValue=(outside,))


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
