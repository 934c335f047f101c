"""Finding the nests of a fixture: where its full frames differ from its empty ones."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.optics import Optics
from depthgate.models.scenes.fixture import MIN_FILL, Fixture, Nest

from ..options import NestChoice
from .scene_fit import SceneFit, spread

MAX_NESTS = 64
MIN_CELLS = 24  # across a nest
HOLE_MM = 20  # how deep a floor that gives no depth is taken to be


def find_fixture(
    optics: Optics, good: Sequence[Frame], empty: Sequence[Frame], chosen: Sequence[NestChoice]
) -> SceneFit:
    if not empty:
        raise InputError(
            f"{good[0].origin}: --scene fixture needs frames of the empty fixture, in empty/ beside train/"
        )
    fulls, empties = _pictures(optics, good), _pictures(optics, empty)
    full, bare = _usual(fulls), _usual(empties)
    apart = np.abs(fulls - full)[np.isfinite(fulls - full)]
    # A mean without the edges, as a median would be 0 where depth comes in steps coarser than its noise.
    noise = 1.45 * float(apart[apart <= np.quantile(apart, 0.95)].mean()) if len(apart) else 0
    noise = max(noise, optics.plane.distance_mm / 4000 if optics.plane else 2)
    floor = np.where(np.isnan(bare), full - HOLE_MM, bare)
    change = full - floor if optics.uses_depth else np.abs(full - floor).max(2)
    prints = _named(_footprints(change, 6 * noise), optics, chosen, good[0].origin)
    finer = max(int(optics.step * np.median([cells.sum() for cells in prints.values()]) ** 0.5 / MIN_CELLS), 1)
    if finer < optics.step - 1:
        return find_fixture(replace(optics, step=finer), good, empty, chosen)
    nests = tuple(_nest(optics, name, cells, fulls, floor, np.isnan(bare), noise) for name, cells in prints.items())
    fixture = Fixture(nests, None, 0, 0)
    if optics.uses_depth:
        fixture = _with_seats(fixture, fulls, np.where(np.any(list(prints.values()), axis=0), np.nan, bare), noise)
    return SceneFit(optics, fixture, [list(fixture.survey(optics, optics.coarse_grid(frame)).parts) for frame in good])


def _pictures(optics: Optics, frames: Sequence[Frame]) -> Array:
    coarse_grids = map(optics.coarse_grid, frames)
    return np.array([coarse.height_mm if optics.uses_depth else coarse.colour for coarse in coarse_grids], np.float32)


def _usual(pictures: Array) -> Array:
    """The median; NaN where depth is mostly missing."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about cells that never have depth
        return np.where(np.isnan(pictures).mean(0) > 0.5, np.float32(np.nan), np.nanmedian(pictures, axis=0))


def _footprints(change: Array, contrast: float) -> list[Array]:
    """Cut at a share of the parts' own height, and opened: a table that stops a little off outlines every wall."""
    changed = change[change > contrast]
    raised: Array = (change > max(contrast, 0.3 * np.median(changed) if len(changed) else 0)).view(np.uint8)
    solid = cv2.morphologyEx(raised, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [
        cv2.drawContours(np.zeros_like(solid), [line], 0, 1, cv2.FILLED).view(bool) & (raised > 0) for line in outlines
    ]


def _named(prints: list[Array], optics: Optics, chosen: Sequence[NestChoice], origin: str) -> dict[str, Array]:
    """By the windows that were given, or else numbered as a page is read."""
    if not prints:
        raise InputError(f"{origin}: the full fixture does not differ from the empty one, so no nest was found")
    if boxes := {name: box for name, box in chosen if box}:
        rows, columns = np.indices(prints[0].shape) * optics.step + np.reshape(optics.region[1::-1], (2, 1, 1))
        named = {
            name: np.any(prints, axis=0) & (columns >= x) & (columns < x + width) & (rows >= y) & (rows < y + height)
            for name, (x, y, width, height) in boxes.items()
        }
        for name in (name for name, cells in named.items() if cells.sum() < 9):
            raise InputError(f"{origin}: --nest {name} shows no part that the empty fixture lacks")
        return named
    largest = max(cells.sum() for cells in prints)
    prints = _in_reading_order([cells for cells in prints if cells.sum() > largest / 3])
    names = [name for name, _ in chosen] or [str(number + 1) for number in range(min(len(prints), MAX_NESTS))]
    if len(names) != len(prints):
        raise InputError(f"{origin}: found {len(prints)} nests, not {len(names)}; place each with --nest NAME=X,Y,W,H")
    return dict(zip(names, prints, strict=True))


def _in_reading_order(prints: list[Array]) -> list[Array]:
    rows, columns = np.array([np.argwhere(cells).mean(0) for cells in prints]).T
    downwards = np.argsort(rows)
    lines = np.empty(len(prints), int)
    lines[downwards] = np.cumsum(np.diff(rows[downwards], prepend=0) > prints[0].any(1).sum() / 2)
    return [prints[index] for index in np.lexsort((columns, lines))]


def _nest(optics: Optics, name: str, inside: Array, fulls: Array, floor: Array, blind: Array, noise: float) -> Nest:
    cells = np.argwhere(inside)
    shown = fulls[:, inside].reshape(len(fulls), len(cells), -1)
    full, empty = _usual(shown), floor[inside].reshape(len(cells), -1)
    varies = np.quantile(np.nan_to_num(np.abs(shown - full)[..., 0], nan=10 * noise), 0.7, axis=0)
    # A few frames may not show that a cell lies on an edge, but its neighbours do.
    picture = np.nan_to_num(_usual(fulls[:5]), nan=-HOLE_MM).astype(np.float32)
    steep = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[inside].reshape(len(cells), -1)
    varies = np.maximum(varies, steep[:, 0] / 6)
    hull = optics.region[:2] + optics.step * cv2.convexHull(cells[:, ::-1].astype(np.int32))[:, 0]
    floor_mm = float(np.median(empty)) if optics.uses_depth else 0.0
    unseen = blind[inside].reshape(len(cells), -1)[:, 0]
    return Nest(name, hull, cells, empty, full, 1 / (varies**2 + noise**2), unseen, floor_mm)


def _with_seats(fixture: Fixture, fulls: Array, empty_mm: Array, noise_mm: float) -> Fixture:
    """Good parts set how far from its seat one may be. The odd empty or badly seated one among them has no say."""
    shown = [(nest, nest.shown(picture)) for picture in fulls for nest in fixture.nests]
    filled = [(nest, one) for nest, one in shown if nest.fill(one) >= MIN_FILL]
    lifts_mm = np.array([nest.lift_mm(one) for nest, one in filled])
    seated_mm = max(float(np.median(lifts_mm)) + 7 * spread(lifts_mm), 2.5 * noise_mm) * (1 + 1 / len(fulls))
    share = 0.65 * float(np.median([1 - np.isnan(one).mean() for _, one in filled]))
    return Fixture(fixture.nests, empty_mm.astype(np.float32), seated_mm, share)
