"""What can be wrong with a part."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from depthgate.models.arrays import Array

from .canvas import MM_PER_CELL, Model, Rng, U, V, disc, noise, paint, ramp
from .families import Family

DEFECTS = ("stain", "scratch", "dent", "bump", "chip", "hole", "mismatch")
RADII_MM = {"chip": (3, 5.5), "hole": (1.3, 2.4)}
TINTS = np.asarray([(0.2, 0.35, 0.15), (0.45, 0.2, 0.1), (0.15, 0.2, 0.45), (0.12, 0.12, 0.12)])


@dataclass(frozen=True, eq=False)
class Spot:
    """Where a defect goes."""

    cell: tuple[int, int]
    radius_mm: float
    inside: Array  # distance inside its ragged outline
    solid: Array  # the cells that the part covers


def make_part(family: Family, kind: str, rng: Rng) -> Model:
    """A good part, or one with a defect of the named kind at a random place."""
    part = family(rng, kind == "mismatch")
    if kind in ("good", "mismatch"):
        return part
    spot = _pick_spot(part, kind, rng)
    return DAMAGE[kind](replace(part, defect=(spot.inside > 0) & spot.solid), spot, rng)


def _pick_spot(part: Model, kind: str, rng: Rng) -> Spot:
    solid = part.height > 0.5
    from_edge = cv2.distanceTransform(solid.astype(np.uint8), cv2.DIST_L2, 5) * MM_PER_CELL
    cells = np.argwhere(solid & (from_edge < 0.7) if kind == "chip" else from_edge > 4)
    row, column = cells[rng.integers(len(cells))]
    radius = rng.uniform(*RADII_MM.get(kind, (2, 4)))
    inside = disc(U[row, column], V[row, column], radius) + 0.12 * radius * noise(rng, 5)
    return Spot((row, column), radius, inside, solid)


def _scratch(part: Model, spot: Spot, rng: Rng) -> Model:
    u, v, angle = U - U[spot.cell], V - V[spot.cell], rng.uniform(0, np.pi)
    along = u * np.cos(angle) + v * np.sin(angle)
    across = v * np.cos(angle) - u * np.sin(angle) + 0.02 * along**2
    inside = np.minimum(0.55 - np.abs(across), rng.uniform(4, 8) - np.abs(along))
    shade = 0.45 if part.albedo[spot.cell].mean() > 0.35 else 2.2
    albedo = paint(part.albedo, ramp(inside, 0.3), part.albedo * shade)
    height = (part.height - 0.3 * ramp(inside) * spot.solid).astype(part.height.dtype)
    return Model(height, albedo, part.gloss, (inside > 0) & spot.solid)


def _stain(part: Model, spot: Spot, rng: Rng) -> Model:
    visible = TINTS[np.abs(TINTS - part.albedo[spot.cell]).max(1) > 0.2]
    cover = rng.uniform(0.4, 0.8) * ramp(spot.inside, 0.8)
    return replace(part, albedo=paint(part.albedo, cover, rng.choice(visible)))


def _press(sign: int, part: Model, spot: Spot, rng: Rng) -> Model:
    relief = rng.uniform(1.2, 2.4) * np.sin(ramp(spot.inside, spot.radius_mm * 0.8) * np.pi / 2) * spot.solid
    floor_mm = np.where(spot.solid, 0.6, 0)  # a dent never goes through
    return replace(part, height=np.maximum(part.height + sign * relief, floor_mm))


def _cut(part: Model, spot: Spot, rng: Rng) -> Model:
    return replace(part, height=(part.height * (1 - ramp(spot.inside))).astype(part.height.dtype))


DAMAGE: dict[str, Callable[[Model, Spot, Rng], Model]] = {
    "stain": _stain,
    "scratch": _scratch,
    "dent": partial(_press, -1),
    "bump": partial(_press, 1),
    "chip": _cut,
    "hole": _cut,
}
