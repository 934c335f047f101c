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
from depthgate.models.scenes.masks import square

from ..options import NestChoice
from .belt import SIGMAS
from .limits import MIN_DEPTH_SHARE
from .scene_fit import SceneFit, min_noise_mm, spread

MAX_NESTS = 64
MIN_CELLS = 24  # across a nest
HOLE_MM = 20  # how deep a floor that gives no depth is taken to be
MIN_COLOUR_NOISE = 2  # grey levels
FOOTPRINT_SHARE = 0.3  # of the parts' usual height or contrast, at which their outline is taken
MIN_NEST_SHARE = 1 / 3  # of the largest nest's area
MIN_NAMED_CELLS = 9  # that a window of --nest must hold of a part
EDGE_FRAMES = 5  # are enough to show where a part's edges are
SEAT_SIGMAS = 7  # over the usual lift of a good part
MIN_SEAT_NOISES = 2.5  # however alike the good parts sat


def find_fixture(
    optics: Optics, good: Sequence[Frame], empty: Sequence[Frame], chosen: Sequence[NestChoice]
) -> SceneFit:
    if not empty:
        raise InputError(
            f"{good[0].origin}: --scene fixture needs frames of the empty fixture, in empty/ beside train/"
        )
    fulls, empties = _pictures(optics, good), _pictures(optics, empty)
    full, bare = _usual(fulls), _usual(empties)
    noise = max(_noise(fulls - full), min_noise_mm(optics) if optics.uses_depth else MIN_COLOUR_NOISE)
    floor = np.where(np.isnan(bare), full - HOLE_MM, bare)
    change = full - floor if optics.uses_depth else np.abs(full - floor).max(2)
    prints = _named(_footprints(change, SIGMAS * noise), optics, chosen, good[0].origin)
    across_px = optics.step * np.median([cells.sum() for cells in prints.values()]) ** 0.5
    finer_step = max(int(across_px / MIN_CELLS), 1)
    if finer_step < optics.step - 1:
        return find_fixture(replace(optics, step=finer_step), good, empty, chosen)

    nests = tuple(_nest(optics, name, cells, fulls, floor, np.isnan(bare), noise) for name, cells in prints.items())
    fixture = Fixture(nests, None, 0, 0)
    if optics.uses_depth:
        in_a_nest = np.any(list(prints.values()), axis=0)
        fixture = _with_seats(fixture, fulls, np.where(in_a_nest, np.nan, bare), noise)
    return SceneFit(optics, fixture, [list(fixture.survey(optics, optics.coarse_grid(frame)).parts) for frame in good])


def _pictures(optics: Optics, frames: Sequence[Frame]) -> Array:
    coarse_grids = map(optics.coarse_grid, frames)
    return np.array([coarse.height_mm if optics.uses_depth else coarse.colour for coarse in coarse_grids], np.float32)


def _noise(differences: Array) -> float:
    """From a mean without the edges. A median would be 0 where depth comes in steps coarser than its noise."""
    apart = np.abs(differences[np.isfinite(differences)])
    if not len(apart):
        return 0.0
    return 1.45 * float(apart[apart <= np.quantile(apart, 0.95)].mean())  # the factor for a normal distribution


def _usual(pictures: Array) -> Array:
    """The median; NaN where depth is mostly missing."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about cells that never have depth
        return np.where(np.isnan(pictures).mean(0) > 0.5, np.float32(np.nan), np.nanmedian(pictures, axis=0))


def _footprints(change: Array, contrast: float) -> list[Array]:
    """A mask for each area that differs between the full fixture and the empty one."""
    changed = change[change > contrast]
    if len(changed):
        contrast = max(contrast, FOOTPRINT_SHARE * np.median(changed))
    raised: Array = change > contrast
    # A table that stops a little off draws a thin line along every wall.
    solid = cv2.morphologyEx(raised.view(np.uint8), cv2.MORPH_OPEN, square(3))
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = (cv2.drawContours(np.zeros_like(solid), [outline], 0, 1, cv2.FILLED) for outline in outlines)
    return [cells.view(bool) & raised for cells in filled]


def _named(prints: list[Array], optics: Optics, chosen: Sequence[NestChoice], origin: str) -> dict[str, Array]:
    """By the windows that were given, or else numbered as a page is read."""
    if not prints:
        raise InputError(f"{origin}: the full fixture does not differ from the empty one, so no nest was found")
    if boxes := {name: box for name, box in chosen if box}:
        named = {name: _within(np.any(prints, axis=0), box, optics) for name, box in boxes.items()}
        for name, cells in named.items():
            if cells.sum() < MIN_NAMED_CELLS:
                raise InputError(f"{origin}: --nest {name} shows no part that the empty fixture lacks")
        return named
    largest = max(cells.sum() for cells in prints)
    prints = _in_reading_order([cells for cells in prints if cells.sum() > MIN_NEST_SHARE * largest])
    names = [name for name, _ in chosen] or [str(number + 1) for number in range(min(len(prints), MAX_NESTS))]
    if len(names) != len(prints):
        raise InputError(f"{origin}: found {len(prints)} nests, not {len(names)}; place each with --nest NAME=X,Y,W,H")
    return dict(zip(names, prints, strict=True))


def _within(cells: Array, box: tuple[int, int, int, int], optics: Optics) -> Array:
    """Those of the cells that lie in a box of the frame's pixels."""
    x, y, width, height = box
    columns, rows = optics.region.pixels(optics.step)
    return np.asarray(cells & (columns >= x) & (columns < x + width) & (rows >= y) & (rows < y + height))


def _in_reading_order(prints: list[Array]) -> list[Array]:
    rows, columns = np.array([np.argwhere(cells).mean(0) for cells in prints]).T
    downwards = np.argsort(rows)
    nest_rows = prints[0].any(1).sum()
    starts_a_line = np.diff(rows[downwards], prepend=0) > nest_rows / 2
    lines = np.empty(len(prints), int)
    lines[downwards] = np.cumsum(starts_a_line)
    return [prints[index] for index in np.lexsort((columns, lines))]


def _nest(optics: Optics, name: str, inside: Array, fulls: Array, floor: Array, blind: Array, noise: float) -> Nest:
    cells = np.argwhere(inside)

    def at_cells(picture: Array) -> Array:
        return picture[inside].reshape(len(cells), -1)

    shown = np.array([at_cells(picture) for picture in fulls])
    full, empty = _usual(shown), at_cells(floor)
    apart = np.nan_to_num(np.abs(shown - full)[..., 0], nan=10 * noise)  # a cell that loses its depth is unsteady
    varies = np.quantile(apart, 0.7, axis=0)
    # A few frames may not show that a cell lies on an edge, but its neighbours do.
    picture = np.nan_to_num(_usual(fulls[:EDGE_FRAMES]), nan=-HOLE_MM).astype(np.float32)
    step_nearby = at_cells(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, square(3)))[:, 0]
    varies = np.maximum(varies, step_nearby / SIGMAS)
    steadiness = 1 / (varies**2 + noise**2)

    hull = optics.region[:2] + optics.step * cv2.convexHull(cells[:, ::-1].astype(np.int32))[:, 0]
    floor_mm = float(np.median(empty)) if optics.uses_depth else 0.0
    return Nest(name, hull, cells, empty, full, steadiness, at_cells(blind)[:, 0], floor_mm)


def _with_seats(fixture: Fixture, fulls: Array, empty_mm: Array, noise_mm: float) -> Fixture:
    """Good parts set how far from its seat one may be. The odd empty or badly seated one among them has no say."""
    every_nest = [(nest, nest.shown(picture)) for picture in fulls for nest in fixture.nests]
    filled = [(nest, shown) for nest, shown in every_nest if nest.fill(shown) >= MIN_FILL]
    lifts_mm = np.array([nest.lift_mm(shown) for nest, shown in filled])
    seated_mm = max(float(np.median(lifts_mm)) + SEAT_SIGMAS * spread(lifts_mm), MIN_SEAT_NOISES * noise_mm)
    seated_mm *= 1 + 1 / len(fulls)  # the seat was fitted to these same frames
    depth_share = float(np.median([1 - np.isnan(shown).mean() for _, shown in filled]))
    return Fixture(fixture.nests, empty_mm.astype(np.float32), seated_mm, MIN_DEPTH_SHARE * depth_share)
