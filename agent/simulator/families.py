"""The kinds of part. Published figures rest on their exact pixels, so the order of random draws must not change."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .canvas import Model, Rng, U, V, box, disc, mottled, noise, paint, ramp

Family = Callable[[Rng, bool], Model]  # the flag builds in a mismatch: colour and shape that do not go together
Colour = tuple[float, float, float]


def cookie(rng: Rng, mismatch: bool) -> Model:
    """No two alike. Chips are dark and raised; a mismatch is one that is only dark or only raised."""
    inside = disc(0, 0, rng.normal(28, 0.8)) + 0.7 * noise(rng, 16)
    height = np.sqrt(ramp(inside, 9)) * (9 + 0.35 * noise(rng, 8) + 0.12 * noise(rng, 2))
    albedo = mottled(rng, (0.74, 0.55, 0.32), 0.05, 5) * (0.8 + 0.2 * ramp(inside, 6))[..., None]
    defect = np.zeros_like(U, bool)
    placed: list[tuple[float, float]] = []
    while len(placed) < 8:
        u, v = rng.uniform(-19, 19, 2)
        if np.hypot(u, v) > 19 or any(np.hypot(u - a, v - b) < 8.5 for a, b in placed):
            continue
        chip = disc(u, v, rng.uniform(2.6, 3.6)) + 0.35 * noise(rng, 5)
        lacks = rng.choice(["colour", "relief"]) if mismatch and not placed else None
        if lacks != "relief":
            height += 2.0 * ramp(chip, 1.8)
        if lacks != "colour":
            albedo = paint(albedo, ramp(chip), (0.2, 0.11, 0.07))
        if lacks:
            defect = chip > 0
        placed.append((u, v))
    return Model(height, albedo, 0.03, defect)


def housing(
    rng: Rng,
    mismatch: bool,
    ribs: tuple[float, ...] = (3, 9, 15),
    print_rows: int = 4,
    metal: Colour = (0.75, 0.6, 0.22),
    half_length: float = 30,
    floor_mm: float = 8,
) -> Model:
    """A moulding with ribs, print and four brass inserts; a mismatch is an insert pressed in too far."""
    body = box(0, 0, half_length, 20, 5)
    height = ramp(body, 1.2) * (floor_mm + 3 * ramp(2.4 - body, 0.8) + 0.08 * noise(rng, 30))
    albedo = mottled(rng, (0.55, 0.57, 0.6), 0.012, 1.2)
    for u in ribs:
        height += 2.2 * ramp(box(u, 0, 1.1, 9), 0.7)
    for row in range(print_rows):
        stripe = box(-12 + rng.normal(0, 0.15), -6 + 4 * row, 8 - 1.5 * (row % 2), 0.7, 0.3)
        albedo = paint(albedo, ramp(stripe), (0.08, 0.1, 0.3))
    sunk = rng.integers(4) if mismatch else None
    defect = np.zeros_like(U, bool)
    for index, (u, v) in enumerate([(-23, -13), (23, -13), (-23, 13), (23, 13)]):
        insert = disc(u, v, 3.4)
        height += (0.3 if index == sunk else 3.0) * ramp(insert, 0.7) - 2 * ramp(disc(u, v, 1.3))
        albedo = paint(paint(albedo, ramp(insert), metal), ramp(disc(u, v, 1.3)), (0.1, 0.08, 0.04))
        if index == sunk:
            defect = insert > 0
    return Model(height, albedo, 0.15, defect)


def blister(rng: Rng, mismatch: bool, tablet: Colour = (0.85, 0.42, 0.4)) -> Model:
    """Eight tablets under clear domes; a mismatch is an empty dome or a flattened one."""
    card = box(0, 0, 33, 19, 4)
    height = ramp(card, 0.6) * (5 + 0.25 * noise(rng, 40))
    albedo = mottled(rng, (0.6, 0.62, 0.64), 0.03, 2) * (1 + 0.05 * np.sin(U * 4) * np.sin(V * 4))[..., None]
    wrong = rng.integers(8) if mismatch else None
    defect = np.zeros_like(U, bool)
    for index in range(8):
        u, v = -22.5 + 15 * (index % 4), -8.5 + 17 * (index // 4)
        lacks = rng.choice(["colour", "relief"]) if index == wrong else None
        height += (0.8 if lacks == "relief" else 4.2) * np.sqrt(ramp(disc(u, v, 5.8), 3.5))
        if lacks != "colour":
            du, dv = rng.normal(0, 0.4, 2)
            albedo = paint(albedo, ramp(disc(u + du, v + dv, 4.3), 0.8), tablet)
        if index == wrong:
            defect = disc(u, v, 5.8) > 0
    return Model(height, albedo, 0.45, defect)


FAMILIES: dict[str, Family] = {"cookie": cookie, "housing": housing, "blister": blister}
# By part number. Each differs from the first of its family in one thing.
LOOK_ALIKES: dict[str, Family] = {
    "AX-10401": housing,
    "AX-10402": partial(housing, ribs=(3, 15)),
    "AX-10403": partial(housing, print_rows=3),
    "AX-10404": partial(housing, metal=(0.7, 0.7, 0.72)),
    "AX-10405": partial(housing, half_length=33),
    "AX-10406": partial(housing, floor_mm=9),
    "BL-200": blister,
    "BL-201": partial(blister, tablet=(0.85, 0.52, 0.4)),
    "CK-7": cookie,
}
