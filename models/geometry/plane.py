"""The belt's plane, and places on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..camera.lens import Lens, Window


@dataclass(frozen=True)
class Plane:
    """The points P with normal · P = distance, in the camera's millimetres. The normal points away from it."""

    normal: tuple[float, float, float]
    distance_mm: float

    @cached_property
    def axes(self) -> Array:
        """Two unit vectors (2, 3) in the plane: along the picture's rows, and down it."""
        along = np.cross((0.0, 1.0, 0.0), self.normal)
        along /= np.linalg.norm(along)
        return np.array([along, np.cross(self.normal, along)])

    def height_mm(self, lens: Lens, depth_mm: Array, window: Window, step: int = 1) -> Array:
        """Height above the plane; NaN where depth is missing."""
        x, y = lens.window_rays(window, step)
        a, b, c = self.normal
        height: Array = self.distance_mm - depth_mm * (a * x + (b * y + c))
        height[depth_mm <= 0] = np.nan
        return height

    def place_mm(self, lens: Lens, pixels: Array, height_mm: float) -> Array:
        """The places on the plane, from the optical axis, under pixels (N, 2) that show something of this height."""
        # The optical axis goes along as one more ray, at the height of the plane.
        columns, rows = np.concatenate([pixels, [(lens.cx, lens.cy)]]).T
        rays = np.ones((len(columns), 3))
        rays[:, 0], rays[:, 1] = lens.rays(columns, rows)
        drops = np.full(len(rays), self.distance_mm - height_mm)
        drops[-1] = self.distance_mm
        points = rays * (drops / (rays @ self.normal))[:, None]
        places: Array = points @ self.axes.T
        return np.asarray(places[:-1] - places[-1])
