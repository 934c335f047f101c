"""Deciding what the camera looks at: parts on a belt or in a fixture, or material that fills the region."""

import math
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
CELLS = 160  # along the coarse grid's longer side
MIN_PART_CELLS = 16  # across a part; a smaller one gets a finer grid
MIN_REGION_PX = 28  # two tokens
MIN_STILL_SHARE = 0.08  # of the region; a smaller thing that never moves is more likely a logo than a part
MIN_DETAIL_SHARE = 0.5
PRODUCE_SPREAD = 0.04  # of their area
MAX_PLAIN_GRAIN = 4.0  # grey levels
MAX_PARTS = 24  # in view; more are the pattern of a surface
TILE_PX, OVERLAP_PX, MAX_TILES_ACROSS = 280, 32, 4
# Parts that are found in two ways are different things if their areas differ by more than this; a shadow adds less.
OTHER_PART_FACTOR = 1.5
OTHER_STILL_PART_FACTOR = 2.5  # where what colour found never moves, and may be a plate under the part
SPECK_SHARE = 0.01  # of the region; the grain of a surface is smaller
ALIKE_SPREAD = 0.15  # of their area, by which parts of one product differ at most
WANDER_SHARE = 0.15  # of its side: a print lies more exactly than this on its sheet
NEARLY_ALL = 0.8  # of the frames
OFTEN_EMPTY = 0.7  # parts that come and go are whole in less than this share of the frames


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
        if _format_of(frame) != _format_of(good[0]):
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
    tiles = _tiles(optics.region) if kind == "surface" and optics.uses_depth else (optics.region,)
    surface = Surface(tiles, continuous=kind == "surface")
    parts = list(surface.survey(optics, CoarseGrid(None, None)).parts)
    return SceneFit(optics, surface, [parts] * len(good))


def _format_of(frame: Frame) -> tuple[tuple[int, int], bool, bool]:
    return frame.size, frame.colour is None, frame.depth is None


def _tiles(region: Window) -> tuple[Window, ...]:
    """Of one size, row by row, and small enough to be inspected at nearly the camera's resolution."""

    def spans(start: int, length: int) -> list[tuple[int, int]]:
        needed = math.ceil((length - OVERLAP_PX) / (TILE_PX - OVERLAP_PX))
        count = min(max(needed, 1), MAX_TILES_ACROSS)
        side = math.ceil((length + (count - 1) * OVERLAP_PX) / count)
        return [(round(at), side) for at in np.linspace(start, start + length - side, count).tolist()]

    columns, rows = spans(region.x, region.width), spans(region.y, region.height)
    return tuple(Window(x, y, width, height) for y, height in rows for x, width in columns)


def _optics(frame: Frame, roi: Window | None) -> Optics:
    width, height = frame.size
    region = roi or Window(0, 0, width, height)
    if region.inside(width, height) != region or min(region[2:]) < MIN_REGION_PX:
        area = ",".join(map(str, region))
        rule = f"must lie inside the {width}x{height} frame, and be at least {MIN_REGION_PX} pixels each way"
        raise InputError(f"{frame.origin}: the region {area} {rule}")
    lens = None if frame.depth is None else frame.lens
    step = max(round(max(region[2:]) / CELLS), 1)
    return Optics(frame.size, region, step, frame.colour is not None, lens)


def _belt(
    candidates: list[Optics], good: Sequence[Frame], empty: Sequence[Frame], sure: bool, mixed: bool
) -> SceneFit | None:
    """The belt on which parts stand out best, by height or by colour. `sure` says that the user called it one."""

    def read(finder: Callable[[Optics, list[CoarseGrid], list[CoarseGrid]], SceneFit], optics: Optics) -> SceneFit:
        scene_fit = finder(optics, list(map(optics.coarse_grid, good)), list(map(optics.coarse_grid, empty)))
        finer_step = max(int(scene_fit.part_px**0.5 / MIN_PART_CELLS), 1)
        if scene_fit.part_px and finer_step < optics.step - 1:
            return read(finder, replace(optics, step=finer_step))
        return scene_fit

    scene_fits = [read(by_height, optics) for optics in candidates if optics.uses_depth]
    scene_fits = [scene_fit for scene_fit in scene_fits if _shows_parts(scene_fit, mixed)]
    # Over a part's flat top only its ribs stand out, so the plane with the largest parts is the belt.
    largest = max((scene_fit.part_px for scene_fit in scene_fits), default=0)
    raised = next((scene_fit for scene_fit in scene_fits if scene_fit.part_px > largest / OTHER_PART_FACTOR), None)
    if not candidates[0].uses_colour or (raised and raised.belt and raised.belt.crowded):
        return raised
    coloured = read(by_colour, raised.optics if raised else candidates[0])
    if not _shows_parts(coloured, mixed):
        return raised
    proven = sure or bool(empty) or _comes_and_goes(coloured)
    if raised:  # what stands out may be only a chip on a thin board
        factor = OTHER_PART_FACTOR if proven or _wanders(coloured) else OTHER_STILL_PART_FACTOR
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
    min_frames = np.clip(0.15 * len(scene_fit.parts), 1, 3)
    if len(areas) < min_frames:
        return False
    alike = mixed or spread(areas) < 0.5 * scene_fit.part_px
    return bool(alike and np.median([len(parts) for parts in scene_fit.parts]) <= MAX_PARTS)


def _comes_and_goes(scene_fit: SceneFit) -> bool:
    """Whether things of one size travel through a view that is plainly empty between them."""
    areas = np.array([part.area_px for part in scene_fit.largest])
    alike = spread(areas) < ALIKE_SPREAD * scene_fit.part_px and _share(scene_fit) > SPECK_SHARE
    return bool(alike and _wanders(scene_fit) and len(areas) < OFTEN_EMPTY * len(scene_fit.parts))


def _share(scene_fit: SceneFit) -> float:
    """Of the region, that a usual part covers."""
    return scene_fit.part_px / (scene_fit.optics.region.width * scene_fit.optics.region.height)


def _wanders(scene_fit: SceneFit) -> bool:
    """Whether the parts lie in different places, by more than a print does on its sheet."""
    places = np.array([(part.x_px, part.y_px) for part in scene_fit.largest])
    return bool(places.std(0).max() > WANDER_SHARE * scene_fit.part_px**0.5)


def _holds_the_material(scene_fit: SceneFit, good: Sequence[CoarseGrid]) -> bool:
    """Whether what was found by colour alone is the part, and not a logo, a bore or the grain of a larger one.

    It has to be in nearly every frame. Then it must lie loose. Or else it must hold most of the picture's detail, and
    either vary in size as no print or bore does, or lie on a ground so plain that any mark on it will show.
    """
    areas = np.array([part.area_px for part in scene_fit.largest])
    # The specks of a grain are in nearly every frame too, but they are tiny, and of any size.
    are_specks = _share(scene_fit) < SPECK_SHARE and spread(areas) > ALIKE_SPREAD * scene_fit.part_px
    if are_specks or len(areas) < NEARLY_ALL * len(good):
        return False
    if _wanders(scene_fit):
        return True
    if _share(scene_fit) < MIN_STILL_SHARE or detail_share(scene_fit, good) < MIN_DETAIL_SHARE:
        return False
    return spread(areas) > PRODUCE_SPREAD * scene_fit.part_px or ground_grain(scene_fit, good) < MAX_PLAIN_GRAIN
