"""How a camera's pixels relate to points in space."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from ..arrays import Array

UNDISTORT_ROUNDS = 8  # of fixed-point iteration

Coordinate = TypeVar("Coordinate", float, Array)  # of one point, which is quicker in plain floats, or of many


class Window(NamedTuple):
    """A rectangle of pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def middle(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def corners(self) -> Array:
        """(4, 2), at the outer edges of its pixels."""
        left, top, right, bottom = self.x, self.y, self.x + self.width, self.y + self.height
        return np.subtract([[left, top], [right, top], [right, bottom], [left, bottom]], 0.5)

    def slices(self, step: int = 1) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height, step), slice(self.x, self.x + self.width, step)

    def inside(self, width: int, height: int) -> "Window":
        """What is left of it in an image of this size; perhaps nothing."""
        x, y = max(self.x, 0), max(self.y, 0)
        right, bottom = min(self.x + self.width, width), min(self.y + self.height, height)
        return Window(x, y, max(right - x, 0), max(bottom - y, 0))

    def grown(self, margin: int) -> "Window":
        return Window(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)

    def pixels(self, step: int = 1) -> tuple[Array, Array]:
        """The columns (1, W) and rows (H, 1) that `slices` picks."""
        columns = np.arange(self.x, self.x + self.width, step, dtype=np.float32)
        rows = np.arange(self.y, self.y + self.height, step, dtype=np.float32)
        return columns[None], rows[:, None]


@dataclass(frozen=True)
class Lens:
    """Intrinsics, in pixels."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # Brown-Conrady k1, k2, p1, p2, k3, as in OpenCV; empty for a pinhole

    def __post_init__(self) -> None:
        # One spelling for one lens, so that lenses compare and hash alike wherever they were read from.
        object.__setattr__(self, "distortion", tuple(self.distortion) if any(self.distortion) else ())
        if len(self.distortion) not in (0, 5):
            raise ValueError("distortion needs five numbers: k1, k2, p1, p2, k3")

    def project(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The columns and rows that show the points with these x/z and y/z."""
        if self.distortion:
            radial, dx, dy = self._bend(x, y)
            x, y = x * radial + dx, y * radial + dy
        return x * self.fx + self.cx, y * self.fy + self.cy

    def rays(self, columns: Coordinate, rows: Coordinate) -> tuple[Coordinate, Coordinate]:
        """x/z and y/z of the points that these pixels show."""
        bent_x, bent_y = (columns - self.cx) / self.fx, (rows - self.cy) / self.fy
        x, y = bent_x, bent_y
        if not self.distortion:
            return x, y
        for _ in range(UNDISTORT_ROUNDS):
            radial, dx, dy = self._bend(x, y)
            x, y = (bent_x - dx) / radial, (bent_y - dy) / radial
        return x, y

    def window_rays(self, window: Window, step: int = 1) -> tuple[Array, Array]:
        """`rays` of a window inside the frame. Undistorting is slow, so it is looked up; do not write to the result."""
        if not self.distortion:
            return self.rays(*window.pixels(step))
        x, y = _ray_table(self)
        return x[window.slices(step)], y[window.slices(step)]

    def cloud(self, depth_mm: Array, window: Window, step: int = 1) -> Array:
        """The organised point cloud (H, W, 3) of a window, in mm; zeros where depth is missing."""
        x, y = self.window_rays(window, step)
        return np.dstack([x * depth_mm, y * depth_mm, depth_mm])

    def _bend(self, x: Coordinate, y: Coordinate) -> tuple[Coordinate, Coordinate, Coordinate]:
        """The radial factor and the tangential shift."""
        k1, k2, p1, p2, k3 = self.distortion
        r2, xy = x * x + y * y, 2 * x * y
        radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        return radial, p1 * xy + p2 * (r2 + 2 * x * x), p2 * xy + p1 * (r2 + 2 * y * y)


@lru_cache(maxsize=4)
def _ray_table(lens: Lens) -> tuple[Array, Array]:
    return lens.rays(*Window(0, 0, lens.width, lens.height).pixels())
