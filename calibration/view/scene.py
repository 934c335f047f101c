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
from .belt import by_height
from .fixture import find_fixture
from .ground import by_colour, detail_share, ground_grain, with_mark_limits
from .plane import planes
from .scene_fit import SceneFit, spread

WHOLE_REGION = "region"  # as a kind of scene: one still picture, inspected whole
CELLS = 160  # along a glance's longer side
MIN_STILL_SHARE = 0.08  # of the region; a smaller thing that never moves is more likely a logo than a part
MIN_DETAIL_SHARE = 0.5
PRODUCE_SPREAD = 0.04  # of their area
MAX_PLAIN_GRAIN = 4.0  # grey levels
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
    if kind not in ("surface", WHOLE_REGION):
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
    if not candidates[0].uses_colour or (raised and raised.belt and raised.belt.crowded):
        return raised
    coloured = read(by_colour, raised.optics if raised else candidates[0])
    if not _shows_parts(coloured, mixed):
        return raised
    proven = sure or bool(empty) or _comes_and_goes(coloured)
    if raised:  # what stands out may be only a chip on a thin board; a shadow adds less than this
        factor = 1.5 if proven or _wanders(coloured) else 2.5
        return coloured if coloured.part_px > factor * raised.part_px else raised
    if proven:
        return coloured
    coarse_grids = [coloured.optics.coarse_grid(frame) for frame in good]
    if not (coloured.belt and _holds_the_material(coloured, coarse_grids)):
        return None
    return replace(coloured, scene=with_mark_limits(coloured.optics, coloured.belt, coarse_grids))


def _shows_parts(scene_fit: SceneFit, mixed: bool) -> bool:
    """Things of about one size, in enough frames: a recording may show mostly the empty belt."""
    areas = np.array([part.area_px for part in scene_fit.largest])
    if len(areas) < np.clip(0.15 * len(scene_fit.parts), 1, 3):
        return False
    alike = mixed or spread(areas) < 0.5 * scene_fit.part_px
    return bool(alike and np.median([len(parts) for parts in scene_fit.parts]) <= MAX_PARTS)


def _comes_and_goes(scene_fit: SceneFit) -> bool:
    """Whether things of one size travel through a view that is plainly empty between them."""
    areas = np.array([part.area_px for part in scene_fit.largest])
    alike = spread(areas) < 0.15 * scene_fit.part_px and _share(scene_fit) > 0.01
    return bool(alike and _wanders(scene_fit) and len(areas) < 0.7 * len(scene_fit.parts))


def _share(scene_fit: SceneFit) -> float:
    """Of the region, that a usual part covers."""
    return scene_fit.part_px / (scene_fit.optics.region.width * scene_fit.optics.region.height)


def _wanders(scene_fit: SceneFit) -> bool:
    """Whether the parts lie in different places, by more than a print does on its sheet."""
    places = np.array([(part.x_px, part.y_px) for part in scene_fit.largest])
    return bool(places.std(0).max() > 0.15 * scene_fit.part_px**0.5)


def _holds_the_material(scene_fit: SceneFit, good: Sequence[CoarseGrid]) -> bool:
    """Whether what was found by colour alone is the part, and not a logo, a bore or the grain of a larger one.

    It has to be in nearly every frame. Then it must lie loose. Or else it must hold most of the picture's detail, and
    either vary in size as no print or bore does, or lie on a ground so plain that any mark on it will show.
    """
    areas = np.array([part.area_px for part in scene_fit.largest])
    # The specks of a grain are in nearly every frame too, but they are tiny, and of any size.
    if len(areas) < 0.8 * len(good) or (_share(scene_fit) < 0.01 and spread(areas) > 0.15 * scene_fit.part_px):
        return False
    if _wanders(scene_fit):
        return True
    if _share(scene_fit) < MIN_STILL_SHARE or detail_share(scene_fit, good) < MIN_DETAIL_SHARE:
        return False
    return spread(areas) > PRODUCE_SPREAD * scene_fit.part_px or ground_grain(scene_fit, good) < MAX_PLAIN_GRAIN
