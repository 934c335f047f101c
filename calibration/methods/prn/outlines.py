"""Outlining the defect of a reject that nobody marked, from the default detector's map."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from depthgate.models.arrays import Array
from depthgate.models.defects import cores_of
from depthgate.models.geometry.crop import Crop, Cutter
from depthgate.models.methods.check import Reading

from ..training import one_thread_each

OUTLINE_LEVEL = 2 / 3  # of the map's peak, as for the area of a reported defect
# A defect must outscore this share of the good parts. Under that, the peak is as likely to lie on sound material.
GOOD_SHARE_OUTSCORED = 0.9


@dataclass(frozen=True, eq=False)
class Outliner:
    read: Callable[[Crop], Reading]  # by the default detector
    good_scores: Array  # of parts that it did not see
    cutter: Cutter

    def __call__(self, crops: Sequence[Crop]) -> list[Array]:
        """A mask for each crop of one frame. Only the worst can be told to be bad, so the others' masks are empty."""
        with torch.no_grad(), one_thread_each():
            readings = [self.read(crop) for crop in crops]
        worst = max(readings, key=lambda reading: reading.score)
        empty = np.zeros(self.cutter.outline.shape, np.float32)
        return [self._mask(reading) if reading is worst else empty for reading in readings]

    def _mask(self, reading: Reading) -> Array:
        min_score = np.quantile(self.good_scores, GOOD_SHARE_OUTSCORED)
        cells = np.zeros(reading.map.shape, np.float32)
        for core in cores_of(reading.map, OUTLINE_LEVEL * reading.score):
            if reading.map[core].max() > min_score:
                cells[core] = 1
        width, height = self.cutter.size
        pixels = cv2.resize(cells, None, fx=reading.cell_px, fy=reading.cell_px)[:height, :width]
        return np.asarray(pixels * self.cutter.outline)
