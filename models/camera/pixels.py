"""Bringing pictures to one depth of values and one size."""

import cv2
import numpy as np

from ..arrays import Array

COLOUR_BITS = (8, 10, 12, 14, 16)  # what cameras put in a 16-bit file
SIZE_TOLERANCE = 0.05  # of each side. KolektorSDD's pictures differ by about 3%; a camera's modes by over 6%


def bits_for(peak: int) -> int:
    """The fewest of COLOUR_BITS that hold this value."""
    return next(bits for bits in COLOUR_BITS if peak < 1 << bits)


def eight_bit(values: Array, bits: int) -> Array:
    """The upper 8 of so many bits. Larger values become 255."""
    return np.asarray(np.minimum(values >> (bits - 8), 255), np.uint8)


def is_near_size(size: tuple[int, int], wanted: tuple[int, int]) -> bool:
    return all(abs(side - other) <= SIZE_TOLERANCE * other for side, other in zip(size, wanted, strict=True))


def resized(image: Array, size: tuple[int, int], keep_scale: bool) -> Array:
    """At a slightly different width and height, with nothing cut off.

    With `keep_scale`, only a strip at the right and one at the bottom are stretched or squeezed, so that the things in
    the picture keep their size in pixels.
    """
    if image.shape[1::-1] == size:
        return image
    if not keep_scale:
        return cv2.resize(image, size, interpolation=cv2.INTER_LANCZOS4)  # which blurs a fine texture the least
    width, height = size
    columns_done = _with_height(image.swapaxes(0, 1), width).swapaxes(0, 1)
    return np.ascontiguousarray(_with_height(columns_done, height))


def _with_height(image: Array, height: int) -> Array:
    difference = abs(len(image) - height)
    if difference == 0:
        return image
    kept = min(len(image), height) - difference
    strip = np.ascontiguousarray(image[kept:])
    strip = cv2.resize(strip, (image.shape[1], height - kept), interpolation=cv2.INTER_AREA)
    return np.concatenate([image[:kept], strip])
