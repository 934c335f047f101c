"""The grid on which a part is drawn, and the strokes that draw it. Lengths are millimetres."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from depthgate.models.arrays import Array

Rng = np.random.Generator

CELLS, MM_PER_CELL = 288, 0.3
_AXIS = (np.arange(CELLS, dtype=np.float32) - CELLS / 2) * MM_PER_CELL
U, V = np.meshgrid(_AXIS, _AXIS)  # across and down, from the part's centre


@dataclass(frozen=True, eq=False)
class Model:
    """One part seen from above, in its own frame."""

    height: Array  # (CELLS, CELLS) mm
    albedo: Array  # (CELLS, CELLS, 3) RGB, 0 to 1
    gloss: float
    defect: Array  # (CELLS, CELLS) bool


def blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image.astype(np.float32, copy=False), (0, 0), sigma)


def noise(rng: Rng, sigma: float, shape: tuple[int, int] = (CELLS, CELLS)) -> Array:
    """Smooth noise of unit variance."""
    field = blur(rng.standard_normal(shape, dtype=np.float32), sigma)
    field /= field.std()
    return field


def ramp(inside_mm: Array, soft_mm: float = 0.4) -> Array:
    """0 outside a shape, rising to 1 at `soft_mm` inside it."""
    return np.clip(inside_mm / soft_mm, 0, 1)


def disc(u: float, v: float, radius: float) -> Array:
    """Distance inside a disc; negative outside."""
    inside: Array = radius - np.hypot(U - u, V - v)
    return inside


def box(u: float, v: float, half_u: float, half_v: float, corner: float = 1.0) -> Array:
    """Distance inside a rounded rectangle; negative outside."""
    return inside_box(U - u, V - v, half_u, half_v, corner)


def inside_box(u: Array, v: Array, half_u: float, half_v: float, corner: float) -> Array:
    """The same at any points, which are given from the rectangle's centre."""
    du, dv = np.abs(u) - half_u + corner, np.abs(v) - half_v + corner
    inside: Array = corner - np.hypot(np.maximum(du, 0), np.maximum(dv, 0)) - np.minimum(np.maximum(du, dv), 0)
    return inside


def paint(albedo: Array, cover: Array, colour: ArrayLike) -> Array:
    painted: Array = albedo + cover[..., None] * (np.asarray(colour, np.float32) - albedo)
    return painted


def mottled(rng: Rng, colour: tuple[float, float, float], amount: float, grain: float) -> Array:
    """A colour that varies a little from batch to batch, and across the part."""
    batch = np.asarray(colour, np.float32) * (1 + rng.normal(0, 0.025, 3)).astype(np.float32)
    albedo: Array = batch * (1 + amount * noise(rng, grain))[..., None]
    return albedo
