"""Anomaly maps, and their pictures."""

from dataclasses import dataclass

import cv2
import numpy as np

from .arrays import Array


@dataclass(frozen=True, eq=False)
class AnomalyMap:
    """A small map over one part, and where it lies in the frame."""

    values: Array  # (h, w) float32, 0 or more, in the score's units
    to_frame: Array  # (2, 3) affine, from map cells to frame pixels

    def times(self, factor: float) -> "AnomalyMap":
        """In another check's units."""
        return AnomalyMap(self.values * factor, self.to_frame)

    def on_frame(self, size: tuple[int, int]) -> Array:
        """The map at the frame's own width and height; 0 away from the part."""
        return cv2.warpAffine(self.values, self.to_frame, size)

    @property
    def corners_px(self) -> Array:
        """(4, 2): the frame's pixels outside which it is 0."""
        rows, columns = self.values.shape
        return np.asarray(np.array([(x, y, 1) for x in (-1, columns) for y in (-1, rows)]) @ self.to_frame.T)


def map_picture(values: Array, threshold: float) -> Array:
    """RGB colours fixed to the threshold: dark at 0, crimson at the threshold, pale yellow at twice it."""
    levels = np.clip(values * (127.5 / threshold), 0, 255).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
