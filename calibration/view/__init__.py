"""Learning a recipe's view from frames of good parts."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TypeVar

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.layout import Layout
from depthgate.models.geometry.optics import Optics
from depthgate.models.scenes.fixture import Fixture
from depthgate.models.view import View

from ..datasets.listing import mapped
from ..options import Cell, Options
from .background import fit_background
from .cutter import fit_cutter
from .health import fit_health
from .ignoring import ignoring
from .limits import fit_limits
from .motion import measure_step, travel_degrees
from .pictures import PictureFormat
from .scene import WHOLE_REGION, find_scene
from .scene_fit import SceneFit
from .seating import with_taught_ways

T = TypeVar("T")

MAX_FRAMES = 40  # are enough to learn a view from
MAX_PARTS = 80  # are enough to learn a crop from
MIN_FRAMES_WITH_PARTS = MAX_FRAMES / 3  # with fewer, a long recording is searched for more


def view_for(
    good: Sequence[Frame], empty: Sequence[Frame], options: Options, mixed: bool = False, whole_region: bool = False
) -> View:
    """`whole_region` looks for no part, whatever the frames seem to show."""
    kind = WHOLE_REGION if whole_region else options.scene
    ignore = [Window(*box) for box in options.ignore]
    roi = options.roi and Window(*options.roi)
    view = fit_view(good, empty, roi, kind, ignore, options.resolution, options, mixed)
    if options.all_round and (ignored := view.cutter.ignored):
        names = ["an ignored area"] * len(ignored.areas)
        view = replace(view, cutter=ignoring(view.cutter, list(ignored.areas), names, all_round=True))
    inspected = view.cutter.outline.sum() * view.cutter.pixel**2
    if options.smallest_defect > inspected / 4:
        unit = "mm2" if view.uses_depth else "pixels"
        raise InputError(f"--smallest-defect is over a quarter of the {inspected:.0f} {unit} that are inspected")
    return view


def fit_view(
    good: Sequence[Frame],
    empty: Sequence[Frame] = (),
    roi: Window | None = None,
    kind: str | None = None,
    ignore: Sequence[Window] = (),
    resolution: int | None = None,
    cell: Cell = Cell(),  # noqa: B008
    mixed: bool = False,
) -> View:
    """`mixed` frames show several products. Their view holds the largest, and has no gross limits yet."""
    sample = evenly(good, MAX_FRAMES)
    pictures = PictureFormat.of(sample, good, cell.colour_bits)
    frames = [pictures.applied(frame) for frame in sample]
    good = mapped(pictures.applied, good)
    empty_frames = [pictures.applied(frame) for frame in evenly(empty, MAX_FRAMES)]
    scene_fit = find_scene(frames, empty_frames, roi, kind, cell.nests, mixed)
    if len(good) > MAX_FRAMES and len(scene_fit.largest) < MIN_FRAMES_WITH_PARTS:
        frames = evenly([frame for frame in good if scene_fit.whole_parts_in(frame)], MAX_FRAMES)
        scene_fit = find_scene(frames, empty_frames, roi, scene_fit.scene.kind, cell.nests, mixed)
    limits = fit_limits([(part, {}) for part in scene_fit.typical]) if scene_fit.belt and not mixed else None
    seen = [
        (frame, part)
        for frame, parts in zip(frames, scene_fit.parts, strict=True)
        for part in parts
        if not (part.flaw or (limits and limits.breach(part)))
    ]
    if ignore and seen[0][0].origin != good[0].origin:
        raise InputError(f"{good[0].origin}: --ignore is placed on this first frame, which shows no sound whole part")
    step = measure_step(scene_fit, good, empty) if kind == "surface" or scene_fit.has_parts else None
    optics = replace(scene_fit.optics, layout=_layout(scene_fit, step, cell, frames[0].origin))
    view = View(
        **{field.name: getattr(optics, field.name) for field in fields(Optics)},
        scene=scene_fit.scene,
        health=fit_health(scene_fit, frames),
        limits=limits,
        spot_px=(0, 0),
        cutter=fit_cutter(scene_fit, seen[:MAX_PARTS], ignore, resolution, mixed),
        step_mm=None if step is None else float(np.hypot(*step)),
        colour_bits=pictures.colour_bits,
    ).seen_at([part for _, part in seen])
    if view.belt:
        return replace(view, background=fit_background(view, view.belt, frames, empty_frames))
    if isinstance(view.scene, Fixture) and not mixed:
        return replace(view, scene=with_taught_ways(view, view.scene, seen))
    return view


def _layout(scene_fit: SceneFit, step: Array | None, cell: Cell, origin: str) -> Layout:
    optics = scene_fit.optics
    if not optics.uses_depth and (cell.lanes_mm or cell.origin_px):
        raise InputError(f"{origin}: --lanes and --origin need depth, which gives the scale in mm")
    if cell.origin_px and not (cell.origin_px[0] < optics.size[0] and cell.origin_px[1] < optics.size[1]):
        raise InputError(f"{origin}: --origin must lie inside the {optics.size[0]}x{optics.size[1]} frame")
    place = optics.locate(*cell.origin_px)[0] if cell.origin_px else None
    origin_mm = (0.0, 0.0) if place is None else tuple(place.tolist())
    degrees = travel_degrees(scene_fit, step) if cell.travel_degrees is None else cell.travel_degrees
    return Layout(origin_mm, degrees, tuple(cell.lanes_mm), step is not None or cell.travel_degrees is not None)


def evenly(things: Sequence[T], most: int) -> list[T]:
    """At most so many, evenly spaced from the first to the last."""
    places = np.linspace(0, len(things) - 1, min(most, len(things)))
    return [things[index] for index in places.round().astype(int).tolist()]
