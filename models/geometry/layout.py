"""The plant's own coordinates: x along the travel and y across it, from a taught origin, and the lanes."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array


@dataclass(frozen=True)
class Layout:
    origin_mm: tuple[float, float] = (0.0, 0.0)  # on the plane, from the optical axis
    travel_degrees: float = 0.0  # 0 is to the right in the picture, and 90 is down it
    lanes_mm: tuple[float, ...] = ()  # the y of their edges
    travel_known: bool = False  # it was measured or given, and not just taken to be to the right

    @property
    def heading(self) -> Array:
        """The unit vector of travel."""
        radians = math.radians(self.travel_degrees)
        return np.array([math.cos(radians), math.sin(radians)])

    def place(self, on_plane_mm: Array | tuple[float, float]) -> Array:
        """Of one point."""
        cos, sin = self.heading.tolist()
        x, y = on_plane_mm[0] - self.origin_mm[0], on_plane_mm[1] - self.origin_mm[1]
        return np.array([x * cos + y * sin, y * cos - x * sin])
