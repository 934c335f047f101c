"""Learning a gauge: the part's own coordinates, and how the camera sees its edge."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.geometry.pose import angle_of, rigid
from depthgate.models.measurement import Gauge, digest_of_template
from depthgate.models.methods.measure.check import OutlinedSpecimen, is_tied_to
from depthgate.models.methods.measure.edges import Edges, find_edges, mask_of, rough_outline
from depthgate.models.methods.measure.outline import Outline
from depthgate.models.methods.measure.placement import Placement, pixel_size
from depthgate.models.methods.measure.specimen import NotMeasured, Specimen
from depthgate.models.view import Posed, View

from ...view.template import long_axis
from .usual import level_grid, usual_cover

MIN_MEASURED_SHARE = 0.9  # of the good parts
RAISED_SHARE = 0.3  # of a part's top: what is lower is ground
MIN_COLOUR_CONTRAST = 8.0  # grey levels a pixel. A fainter edge is lost in the belt's texture
SHADOW_FACTORS = (0, 1.5, 2, 3, 4)  # times the contrast at which a part is found, up to which it may be shadow
FEW_FAINT_SHARE = 0.02  # of an outline's rays may show no edge without that speaking for another choice
DRAFTS = (0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.15, 0.2, 0.25, 0.3, 0.5, 1.0)
MIN_PARTS_TO_CHOOSE = 6
MIN_PLACES_APART_PX = 8  # parts that all lie in one place show nothing of how their size changes across the view
STEADY_PX = 0.1  # sizes that vary by less than this are all as steady as one another
STEADIER = 0.75  # of the spread must be left, at most, before a less likely choice is made
SAME_POSE_SHARE = 0.1  # of a part's reach: by which two poses may move its points apart, and be the same one

T = TypeVar("T")
Seen = list[tuple[Posed, Edges]]


def specimens_of(view: View, gauge: Gauge, parts: Sequence[Posed]) -> list[OutlinedSpecimen]:
    return [OutlinedSpecimen(view, gauge, posed) for posed in parts]


def fit_gauge(view: View, parts: Sequence[Posed], mm_per_pixel: float | None) -> Gauge:
    gauge = Gauge(_template_of(view), (0, 0, 0), _usual_height_mm(view), np.zeros((0, 3), np.float32), mm_per_pixel)
    if view.belt and view.belt.by == "colour":
        gauge = _without_shadows(view, gauge, parts, view.belt.contrast)
    gauge = _along_the_part(view, gauge, parts)
    if view.uses_colour:
        by_colour = _with_edges(view, replace(gauge, edges_by="colour"), parts)
        is_flat = not gauge.height_mm or (view.belt and view.belt.by == "colour")
        if is_flat or by_colour.edge_contrast >= MIN_COLOUR_CONTRAST:
            return by_colour
    return _with_edges(view, replace(gauge, edges_by="height"), parts)


def carried_over(gauge: Gauge, old: View, view: View, parts: Sequence[Posed]) -> Gauge:
    """The same coordinates on the part, tied to a new view's template. Both templates are fitted to these parts."""
    if is_tied_to(gauge, view):
        return gauge
    digest = _template_of(view)
    assert old.cutter.template
    assert view.cutter.template
    is_alike = (old.uses_colour, old.uses_depth) == (view.uses_colour, view.uses_depth)
    has_same_scale = view.uses_depth or old.size == view.size
    has_lost_pose = old.cutter.template.turns and not view.cutter.template.turns
    if not (is_alike and has_same_scale) or has_lost_pose:
        raise InputError("the measurements cannot be carried over to these frames; give --fresh, --data and --measure")

    with_old_template, bare = replace(view, cutter=old.cutter), replace(gauge, to_template=(0, 0, 0))
    moves = []
    for posed in parts:
        as_before = with_old_template.posed(posed.frame, replace(posed.part, ways=()))
        moves.append(
            np.linalg.solve(Placement.of(view, bare, posed).to_pixels, Placement.of(view, gauge, as_before).to_pixels)
        )
    move = _commonest(np.array(moves), float(np.abs(gauge.outline[:, :2]).max()))
    return replace(gauge, template=digest, to_template=(angle_of(move), float(move[0, 2]), float(move[1, 2])))


def _template_of(view: View) -> str:
    if view.cutter.template is None:
        raise InputError("measurements are of parts, on a belt or in nests, and these frames show a surface")
    return digest_of_template(view.cutter.template.picture)


def _usual_height_mm(view: View) -> float:
    cutter = view.cutter
    if cutter.usual_shape is None:
        return 0.0
    heights = cutter.usual_shape[..., 0][cutter.outline]
    raised = heights[heights > RAISED_SHARE * cutter.top_mm]
    return float(np.median(raised)) if len(raised) else 0.0


def _without_shadows(view: View, gauge: Gauge, parts: Sequence[Posed], belt_contrast: float) -> Gauge:
    """A part that is found by its colour is found with its soft shadow. Take off as little as leaves a sharp edge."""
    faint_shares = {}
    for factor in SHADOW_FACTORS:
        trial = replace(gauge, shadow_levels=factor * belt_contrast, edge_contrast=MIN_COLOUR_CONTRAST)
        shares = [edges.faint_share for _, edges in _edges_of(view, trial, parts)]
        faint_shares[factor] = (sum(shares) + len(parts) - len(shares)) / len(parts) + FEW_FAINT_SHARE
    return replace(gauge, shadow_levels=first_as_steady(faint_shares) * belt_contrast)


def _along_the_part(view: View, gauge: Gauge, parts: Sequence[Posed]) -> Gauge:
    """With x along the part's length, and the rough outline of a usual part."""
    specimens = specimens_of(view, gauge, parts)
    grid, _ = level_grid(specimens[0])
    try:
        cells, _ = rough_outline((usual_cover(specimens, grid) >= 0.5).view(np.uint8), with_corners=False)
    except NotMeasured as problem:
        raise InputError(f"{parts[0].frame.origin}: cannot be measured, as {problem}") from None
    columns, rows = cells.astype(int).T
    outline = grid[rows, columns]
    assert view.cutter.template
    angle = long_axis(cv2.convexHull(outline[:, :2].copy())[:, 0]) if view.cutter.template.turns else 0.0
    outline[:, :2] = outline[:, :2] @ rigid(angle)[:2, :2]
    return replace(gauge, to_template=(angle, 0, 0), outline=outline)


def _with_edges(view: View, gauge: Gauge, parts: Sequence[Posed]) -> Gauge:
    """Its contrast stays 0 if the edge is not found, and then only the tools that need no edge can be used."""
    seen = _edges_of(view, gauge, parts)
    if unmasked := [(posed, edges) for posed, edges in seen if mask_of(Specimen(view, gauge, posed)) is None]:
        gauge = replace(gauge, outline=_usual_outline(view, gauge, unmasked))
        seen = _edges_of(view, gauge, parts)
    if len(seen) < MIN_MEASURED_SHARE * len(parts):
        return gauge
    gauge = replace(gauge, edge_contrast=float(np.median([edges.contrast for _, edges in seen])))
    gauge = replace(gauge, wall_share=0.5 if gauge.edges_by == "height" else 0.0)
    gauge = _squared_up(view, gauge, seen)
    return _steadiest(view, gauge, seen) if view.uses_depth else gauge


def _edges_of(view: View, gauge: Gauge, parts: Sequence[Posed]) -> Seen:
    seen = []
    for posed in parts:
        with suppress(NotMeasured):
            seen.append((posed, find_edges(Specimen(view, gauge, posed))))
    return seen


def _usual_outline(view: View, gauge: Gauge, seen: Seen) -> Array:
    """Of parts whose rays all came from the gauge's outline, so that their edge points correspond."""
    outlines = [
        np.column_stack(
            [Placement.of(view, gauge, posed).at_height(edges.pixels, edges.tops_mm[:, None]), edges.tops_mm]
        )
        for posed, edges in seen
    ]
    return np.asarray(np.median(outlines, axis=0), np.float32)


def _squared_up(view: View, gauge: Gauge, seen: Seen) -> Gauge:
    """With x by the edges. The rough outline tells it only to a degree or so, which would add to the length."""
    assert view.cutter.template
    if not view.cutter.template.turns:
        return gauge
    angles = []
    for posed, edges in seen:
        tops = Placement.of(view, gauge, posed).at_height(edges.pixels, gauge.height_mm).astype(np.float32)
        angles.append(long_axis(cv2.convexHull(tops)[:, 0]))
    # Either side of a square may have been taken for its length.
    angle = float(np.median((np.array(angles) + math.pi / 4) % (math.pi / 2) - math.pi / 4))
    outline = gauge.outline.copy()
    outline[:, :2] = outline[:, :2] @ rigid(angle)[:2, :2]
    return replace(gauge, to_template=(gauge.to_template[0] + angle, 0, 0), outline=outline)


def _steadiest(view: View, gauge: Gauge, seen: Seen) -> Gauge:
    """The way of seeing the edge under which a part keeps its size wherever it lies. The more usual way wins a tie."""
    places = np.array([(posed.part.x_px, posed.part.y_px) for posed, _ in seen])
    if len(seen) < MIN_PARTS_TO_CHOOSE or np.hypot(*places.std(0)) < MIN_PLACES_APART_PX:
        return gauge
    placements = {
        flag: [Placement.of(view, replace(gauge, has_perspective=flag), posed) for posed, _ in seen]
        for flag in (True, False)
    }
    pixel = pixel_size(view, gauge)

    def unsteadiness(way: Gauge) -> float:
        pairs = zip(seen, placements[way.has_perspective], strict=True)
        outlines = [Outline.of(edges, way, placement, pixel) for (_, edges), placement in pairs]
        sizes = np.array([(outline.extent(0), outline.extent(1)) for outline in outlines])
        return math.hypot(float(np.abs(sizes - np.median(sizes, axis=0)).mean()) / pixel, STEADY_PX)

    drafted = min((replace(gauge, draft=draft) for draft in DRAFTS), key=unsteadiness)
    by_top = replace(gauge, wall_share=1.0)  # a side looks like the ground, so the edge is always that of the top
    flat = replace(gauge, has_perspective=False)  # a telecentric lens, or a range picture on an even grid
    return first_as_steady({way: unsteadiness(way) for way in (gauge, by_top, flat, drafted)})


def first_as_steady(spreads: Mapping[T, float]) -> T:
    """The first choice that no other clearly beats."""
    least = min(spreads.values())
    return next(choice for choice, spread in spreads.items() if STEADIER * spread <= least)


def _commonest(moves: Array, reach: float) -> Array:
    """The mean of the largest group of like moves (N, 3, 3). A symmetric part gives a group for each way round."""
    ends = moves[:, :2] @ np.array([[reach, -reach], [0, 0], [1, 1]])
    are_alike = np.abs(ends[:, None] - ends).max((2, 3)) < SAME_POSE_SHARE * reach
    return np.asarray(moves[are_alike[are_alike.sum(1).argmax()]].mean(0))
