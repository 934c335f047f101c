"""The belt's plane, and places on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..camera.lens import Coordinate, Lens, Window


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

    def place_mm(
        self, lens: Lens, columns: Coordinate, rows: Coordinate, height_mm: float
    ) -> tuple[Coordinate, Coordinate]:
        """The places on the plane, from the optical axis, under pixels that show something of this height."""
        x, y = lens.rays(columns, rows)
        a, b, c = self.normal
        z = (self.distance_mm - height_mm) / (a * x + b * y + c)
        x, y, z = x * z, y * z, z - self.distance_mm / c  # from where the optical axis meets the plane
        along, down = self.axes.tolist()
        return along[0] * x + along[1] * y + along[2] * z, down[0] * x + down[1] * y + down[2] * z
