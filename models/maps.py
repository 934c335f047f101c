"""Anomaly maps, and their pictures."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from .arrays import Array

if TYPE_CHECKING:
    from .verdict import Finding


@dataclass(frozen=True, eq=False)
class AnomalyMap:
    """A small map over one part, and where it lies in the frame."""

    values: Array  # (h, w) float32, 0 or more, in the score's units
    to_frame: Array  # (2, 3) affine, from map cells to frame pixels

    def on_frame(self, size: tuple[int, int]) -> Array:
        """The map at the frame's own width and height; 0 away from the part."""
        return cv2.warpAffine(self.values, self.to_frame, size)

    @property
    def corners_px(self) -> Array:
        """(4, 2): the frame's pixels outside which it is 0."""
        rows, columns = self.values.shape
        return np.asarray(np.array([(x, y, 1) for x in (-1, columns) for y in (-1, rows)]) @ self.to_frame.T)


def frame_map(findings: Iterable["Finding"], size: tuple[int, int], corner: tuple[int, int] = (0, 0)) -> Array:
    """All the parts of one frame in one map, in the units of their first check. It may start at any pixel."""
    whole = np.zeros(size[::-1], np.float32)
    for one in findings:
        if one.map and one.worst:
            values = one.map.values * (one.checks[0].threshold / one.worst.threshold)
            to_window = one.map.to_frame - np.column_stack([np.zeros((2, 2)), corner])
            np.maximum(whole, AnomalyMap(values, to_window).on_frame(size), out=whole)
    return whole


def map_picture(values: Array, threshold: float) -> Array:
    """RGB colours fixed to the threshold: dark at 0, crimson at the threshold, pale yellow at twice it."""
    levels = np.clip(values * (127.5 / threshold), 0, 255).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
