"""A part's size from its edges, with perspective allowed for.

A side that faces away from the camera is hidden, so the edge that is seen there is its top. The ray past that edge
meets the ground beyond the part. A side that faces the camera is seen down to its foot.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import cv2
import numpy as np

from ...arrays import Array
from ...measurement import Gauge
from .edges import Edges, outward_normals
from .placement import Placement
from .specimen import NotMeasured, lengths

END_BAND_PX = 0.6  # the edge points this near to the farthest one make up a part's end, and are averaged
MIN_FACING = 0.3  # of an end's normal, along the measured direction


@dataclass(frozen=True, eq=False)
class Outline:
    gauge: Gauge
    placement: Placement
    shadow: Array  # (N, 2): where the rays past the edges meet the ground
    tops_mm: Array  # (N,)
    pixel: float  # its size on the part

    @classmethod
    def of(cls, edges: Edges, gauge: Gauge, placement: Placement, pixel: float) -> "Outline":
        return cls(gauge, placement, placement.on_ground(edges.pixels), edges.tops_mm, pixel)

    def extent(self, axis: int, region: Array | None = None) -> float:
        """From end to end along x (0) or y (1), as a caliper takes it. With a region, of the edges within that."""
        chosen = np.s_[:] if region is None else np.flatnonzero(inside(region, self.footprint))
        along, tops_mm = self.shadow[chosen, axis], self.tops_mm[chosen]
        if not len(along):
            raise NotMeasured("no edge of the part lies in its region")
        extent = 0.0
        for sign in (1, -1):
            reaches = sign * along
            end = np.flatnonzero(reaches > reaches.max() - END_BAND_PX * self.pixel)
            # A side that only runs out of the region is no end, and would always read as long as the region.
            if region is not None and sign * self._normals[chosen][end, axis].mean() < MIN_FACING:
                raise NotMeasured("an end of the part is not in its region")
            reach, top_mm = fmean(reaches[end].tolist()), fmean(tops_mm[end].tolist())
            extent += reach - float(self._overshoot(reach - sign * self.placement.nadir[axis], top_mm))
        return extent

    def area(self, region: Array | None = None) -> float:
        """Within the outline, holes included."""
        if region is not None:
            return cv2.contourArea(clamped(region, self.footprint).astype(np.float32))
        # Each side makes a triangle with the nadir, of which the overshoot is a strip along that side.
        corners = self.shadow - self.placement.nadir
        following = np.concatenate([corners[1:], corners[:1]])
        triangles = (following[:, 0] * corners[:, 1] - corners[:, 0] * following[:, 1]) / 2
        from_nadir = 2 * triangles / (lengths(following - corners) + 1e-9) + 1e-9
        return float(triangles @ (1 - self._overshoot(from_nadir, self.tops_mm) / from_nadir) ** 2)

    @cached_property
    def footprint(self) -> Array:
        """(N, 2): the outline on the ground."""
        from_nadir = np.einsum("ij,ij->i", self.shadow - self.placement.nadir, self._normals)
        return np.asarray(self.shadow - self._normals * self._overshoot(from_nadir, self.tops_mm)[:, None])

    @cached_property
    def _normals(self) -> Array:
        return outward_normals(self.shadow, 2)

    def _overshoot(self, from_nadir: Array | float, top_mm: Array | float) -> Array:
        """By how much an edge's ray lands outside the part. `from_nadir` is along the edge's normal."""
        lean = from_nadir * self.placement.nearness - self.gauge.draft  # over 0 where the side is hidden
        return np.asarray(top_mm * np.maximum(lean, self.gauge.wall_share * lean))


def inside(region: Array, points: Array) -> Array:
    """Which of the points (..., 2) lie in a region, which is the four corners of a parallelogram."""
    shares = _shares(region, points)
    return np.asarray(((shares >= 0) & (shares <= 1)).all(-1))


def clamped(region: Array, points: Array) -> Array:
    """Each point, moved to the nearest one in the region. A polygon becomes the part of it that is inside."""
    return np.asarray(region[0] + _shares(region, points).clip(0, 1) @ (region[[1, 3]] - region[0]))


def _shares(region: Array, points: Array) -> Array:
    """Of the way along the region's two sides, from its first corner."""
    return np.asarray((points - region[0]) @ np.linalg.inv(region[[1, 3]] - region[0]))
