"""Deciding what the camera looks at: parts on a belt or in a fixture, or material that fills the region."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.optics import CoarseGrid, Optics
from depthgate.models.scenes.surface import Surface

from ..options import NestChoice
from .belt import by_colour, by_height
from .fixture import find_fixture
from .plane import planes
from .scene_fit import SceneFit, spread

CELLS = 160  # along a glance's longer side
MAX_PARTS = 24  # in view; more are the pattern of a surface
TILE_PX, OVERLAP_PX, MAX_TILES_ACROSS = 280, 32, 4


def find_scene(
    good: Sequence[Frame],
    empty: Sequence[Frame],
    roi: Window | None,
    kind: str | None,
    nests: Sequence[NestChoice] = (),
    mixed: bool = False,
) -> SceneFit:
    """`kind` is "belt", "fixture", "surface", or None to tell a belt from a surface by the frames.

    `mixed` frames show several products, which may be of any size.
    """
    optics = _optics(good[0], roi)
    for frame in (*good, *empty):
        if frame.size != optics.size or (frame.depth is None, frame.colour is None) != (
            good[0].depth is None,
            good[0].colour is None,
        ):
            raise InputError(
                f"{frame.origin}: its size, or whether it has colour and depth, differs from {good[0].origin}"
            )
    candidates = [optics]
    if good[0].depth is not None:
        candidates = [replace(optics, plane=plane) for plane in planes(empty or good, optics.region, 2 * optics.step)]
        if not candidates:
            raise InputError(f"{good[0].origin}: the frames have no valid depth in the region")
    if kind == "fixture":
        return find_fixture(candidates[0], good, empty, nests)
    if kind != "surface":
        if scene_fit := _belt(candidates, good, empty, kind == "belt", mixed):
            return scene_fit
        if kind == "belt" or empty:
            raise InputError(
                f"{good[0].origin}: no whole part stands out from the belt in these frames. "
                "Keep parts clear of the region's edge, or pass --scene surface"
            )
    optics = candidates[0]
    if kind == "surface" and empty and optics.uses_depth:  # the material's own plane, not that of what carries it
        optics = replace(optics, plane=next(planes(good, optics.region, 2 * optics.step), optics.plane))
    # A still picture of one object has its own look in each place, which tiles would throw away.
    surface = Surface(
        _tiles(optics.region) if kind == "surface" and optics.uses_depth else (optics.region,), kind == "surface"
    )
    return SceneFit(optics, surface, [list(surface.survey(optics, CoarseGrid(None, None)).parts)] * len(good))


def _tiles(region: Window) -> tuple[Window, ...]:
    """Of one size, row by row, and small enough to be inspected at nearly the camera's resolution."""

    def spans(start: int, length: int) -> list[tuple[int, int]]:
        count = min(max(-(-(length - OVERLAP_PX) // (TILE_PX - OVERLAP_PX)), 1), MAX_TILES_ACROSS)
        side = -(-(length + (count - 1) * OVERLAP_PX) // count)
        return [(round(at), side) for at in np.linspace(start, start + length - side, count).tolist()]

    columns, rows = spans(region.x, region.width), spans(region.y, region.height)
    return tuple(Window(x, y, width, height) for y, height in rows for x, width in columns)


def _optics(frame: Frame, roi: Window | None) -> Optics:
    width, height = frame.size
    region = roi or Window(0, 0, width, height)
    if min(region) < 0 or region.x + region.width > width or region.y + region.height > height or min(region[2:]) < 28:
        area = ",".join(map(str, region))
        rule = f"must lie inside the {width}x{height} frame, and be at least 28 pixels each way"
        raise InputError(f"{frame.origin}: the region {area} {rule}")
    lens = None if frame.depth is None else frame.lens
    return Optics(frame.size, region, max(round(max(region[2:]) / CELLS), 1), frame.colour is not None, lens)


def _belt(
    candidates: list[Optics], good: Sequence[Frame], empty: Sequence[Frame], sure: bool, mixed: bool
) -> SceneFit | None:
    def read(finder: Callable[[Optics, list[CoarseGrid], list[CoarseGrid]], SceneFit], optics: Optics) -> SceneFit:
        scene_fit = finder(
            optics, [optics.coarse_grid(frame) for frame in good], [optics.coarse_grid(frame) for frame in empty]
        )
        finer = max(int(scene_fit.part_px**0.5 / 16), 1)  # a small part still needs some cells across it
        return read(finder, replace(optics, step=finer)) if scene_fit.part_px and finer < optics.step - 1 else scene_fit

    scene_fits = [read(by_height, optics) for optics in candidates if optics.uses_depth]
    scene_fits = [scene_fit for scene_fit in scene_fits if _shows_parts(scene_fit, mixed)]
    # Over a part's flat top only its ribs stand out, so the plane with the largest parts is the belt.
    largest = max((scene_fit.part_px for scene_fit in scene_fits), default=0)
    raised = next((scene_fit for scene_fit in scene_fits if scene_fit.part_px > largest / 1.5), None)
    if not candidates[0].uses_colour or (raised and raised.scene.kind == "belt" and raised.scene.crowded):
        return raised
    coloured = read(by_colour, raised.optics if raised else candidates[0])
    if not _shows_parts(coloured, mixed):
        return raised
    credible = sure or bool(empty) or _wanders(coloured)
    if raised:  # what stands out may be only a chip on a thin board; a shadow adds less than this
        return coloured if coloured.part_px > raised.part_px * (1.5 if credible else 2.5) else raised
    return coloured if credible else None


def _shows_parts(scene_fit: SceneFit, mixed: bool) -> bool:
    """Things of about one size, in enough frames: a recording may show mostly the empty belt."""
    areas = np.array([part.area_px for part in scene_fit.largest])
    if len(areas) < np.clip(0.15 * len(scene_fit.parts), 1, 3):
        return False
    alike = mixed or spread(areas) < 0.5 * scene_fit.part_px
    return bool(alike and np.median([len(parts) for parts in scene_fit.parts]) <= MAX_PARTS)


def _wanders(scene_fit: SceneFit) -> bool:
    """A coloured thing that stays put, nearly fills the region, or comes and goes in any size may be only a mark."""
    places, areas = np.hsplit(np.array([(part.x_px, part.y_px, part.area_px) for part in scene_fit.largest]), [2])
    share = scene_fit.part_px / (scene_fit.optics.region.width * scene_fit.optics.region.height)
    alike = spread(areas) < 0.15 * scene_fit.part_px
    # The specks of a grain are in nearly every frame too, but they are tiny, and of any size.
    steady = (len(areas) >= 0.9 * len(scene_fit.parts) and (share > 0.002 or alike)) or (share > 0.01 and alike)
    return bool(places.std(0).max() > 0.08 * scene_fit.part_px**0.5 and share < 0.4 and steady)
