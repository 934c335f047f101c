"""One part in one frame, as the tools read it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...arrays import Array
from ...measurement import Gauge
from ...view import Posed, View
from .placement import Placement


class NotMeasured(Exception):
    """The frame does not show what a tool needs. The message says what that is."""


@dataclass(frozen=True, eq=False)
class Specimen:
    """Points are (H, W, 3) float32, in the part's own coordinates."""

    view: View
    gauge: Gauge
    posed: Posed

    @cached_property
    def placement(self) -> Placement:
        return Placement.of(self.view, self.gauge, self.posed)

    def in_patch(self, points: Array) -> Array:
        left, top = self.posed.patch.corner
        return shifted(self.placement.pixels(points), -left, -top)

    def heights(self, points: Array) -> Array:
        """(H, W) mm over the ground; NaN where depth is missing."""
        return sampled(np.asarray(self.posed.patch.height), self.in_patch(points), np.nan)

    def colours(self, points: Array) -> Array:
        """(H, W, 3) float32 RGB, from 0 to 255."""
        return sampled(np.asarray(self.posed.patch.colour), self.in_patch(points)).astype(np.float32)


def sampled(image: Array, pixels: Array, outside: float | None = None) -> Array:
    """The image at pixels (H, W, 2) float32. Beyond its edge it is `outside`, or else as at the edge."""
    border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    return cv2.remap(image, pixels, None, cv2.INTER_LINEAR, None, border, (outside or 0,))


def shifted(pixels: Array, x: float, y: float) -> Array:
    """Pixels (H, W, 2) float32, plus these. As complex numbers, since numpy is slow along an axis of two."""
    return np.asarray(pixels.view(np.complex64) + complex(x, y)).view(np.float32)


def lengths(vectors: Array) -> Array:
    """Along the last axis."""
    return np.asarray(np.sqrt(np.square(vectors) @ np.ones(vectors.shape[-1], vectors.dtype)))
