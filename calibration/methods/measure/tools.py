"""What each tool learns from the good parts: where its face or its feature lies, and how that stands out."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.measurement import MeasurementSpec
from depthgate.models.methods.measure import faces, features
from depthgate.models.methods.measure.specimen import NotMeasured, Specimen, lengths

from .gauge import first_as_steady
from .plan import Entry
from .usual import UsualPart, eroded, filled

MIN_POINTS, MAX_POINTS = 4, 600  # of a face. Neighbours share their noise, so more points would add only time
TOP_QUANTILE = 0.995  # of the usual heights is a part's top
FLATNESS_CELLS = 6  # along the longer side of a face
MIN_CELL_POINTS = 8  # along a cell's side
MIN_CELLS = 6  # a plane takes three
MIN_RELIEF_NOISES = 4  # by which a feature stands out from what is around it, in a frame's depth noise
MIN_COLOUR_CONTRAST = 30.0  # the same, in grey levels
MIN_ROUNDNESS = 0.6  # of the circle around a round feature that it fills
MIN_MARGIN_POINTS, MARGIN_SHARE = 3, 0.35  # around a round feature, the latter of its radius
MAX_COUNT_SIDE = 96  # points along the grid in which features are counted
MIN_FEATURE_POINTS, MIN_FEATURE_SHARE = 4, 0.25  # the latter of a usual feature's area
LEVEL_SHARES = (0.5, 0.4, 0.3, 0.65)  # of the features' usual contrast, at which they may be counted
UNSEEN_ROOM = 0.05  # of a count's region may lack depth, beyond the most that a good part lacked


@dataclass(frozen=True, eq=False)
class Draft:
    """One measurement, while its tool fills in `tables` and `settings`. Its regions are among the tables."""

    entry: Entry
    usual: UsualPart
    specimens: Sequence[Specimen]
    tables: dict[str, Array]
    settings: dict[str, Any] = field(default_factory=dict)

    def on_part(self, name: str = "region") -> Array:
        """(H, W) bool: the material in its region or its reference, or all of it if it has none."""
        material = self.usual.material
        return material & self.usual.within(self.tables[name]) if name in self.tables else material


def learn(draft: Draft) -> None:
    """Raises InputError if the tool has nothing to measure."""
    if learner := LEARNERS.get(draft.entry.tool):
        learner(draft)


def _height(draft: Draft) -> None:
    choose = _main_face if "region" in draft.tables else _top_face
    draft.tables["face"] = _points(draft.usual, choose(draft.usual, draft.on_part()))


def _step(draft: Draft) -> None:
    _height(draft)
    around = draft.on_part("reference")
    if "region" in draft.tables:
        around = around & ~draft.usual.within(draft.tables["region"])
    reference = draft.tables["reference_face"] = _points(draft.usual, _main_face(draft.usual, around, "reference"))
    middle = draft.tables["face"][:, :2].mean(0)
    if cv2.pointPolygonTest(cv2.convexHull(reference[:, :2].copy()), tuple(middle.tolist()), False) > 0:
        draft.tables["plane_terms"] = _plane_terms(reference, middle)


def _flatness(draft: Draft) -> None:
    usual, on_part = draft.usual, draft.on_part()
    face = _points(usual, _with_depth(usual, on_part) if "region" in draft.tables else _main_face(usual, on_part))
    start, size = face[:, :2].min(0), np.ptp(face[:, :2], axis=0) + usual.spacing
    counts = np.maximum(size // max(size.max() / FLATNESS_CELLS - 1e-3, MIN_CELL_POINTS * usual.spacing), 1)
    _, cells = np.unique((face[:, :2] - start) // (size / counts) @ (1, counts[0]), return_inverse=True)
    sizes = np.bincount(cells)
    face_of_full_cells = sizes[cells] >= sizes.max() / 2  # the mean of a few points would be mostly noise
    face, (_, cells) = face[face_of_full_cells], np.unique(cells[face_of_full_cells], return_inverse=True)
    if cells.max() + 1 < MIN_CELLS or counts.min() < 2:
        raise InputError(f"its region is too small for a flatness, which takes {3 * MIN_CELL_POINTS} pixels each way")
    terms = _plane_terms(face, face[:, :2].mean(0))
    draft.tables.update(face=face, cells=cells, cell_sizes=np.bincount(cells), plane_terms=terms)


def _lightness(draft: Draft) -> None:
    draft.tables["face"] = _points(draft.usual, _enough(draft.on_part(), "its region is not on the part"))


def _colour(draft: Draft) -> None:
    _lightness(draft)
    labs = [faces.mean_lab(specimen, draft.tables["face"]) for specimen in draft.specimens]
    draft.tables["usual_lab"] = np.median(labs, axis=0)


def _diameter(draft: Draft) -> None:
    if "region" in draft.tables:
        _round_feature(draft)


def _round_feature(draft: Draft) -> None:
    usual = draft.usual
    area = usual.within(draft.tables["region"]) if "region" in draft.tables else usual.footprint
    feature = next(filter(lambda mask: mask is not None, _round_candidates(draft, area)), None)
    if feature is None:
        what = "hole" if draft.entry.tool == "hole" else "round feature"
        raise InputError(f"no {what} is found; give a region that holds all of it, with a little of what is around it")
    centre, radius = usual.points[feature].mean(0), usual.spacing * math.sqrt(feature.sum() / math.pi)
    reach = radius + max(MARGIN_SHARE * radius, MIN_MARGIN_POINTS * usual.spacing)
    apart = lengths(usual.points[..., :2] - centre[:2])
    within, around = apart < max(0.7 * radius, usual.spacing), np.abs(apart - reach) < usual.spacing

    def levels(picture: Array) -> tuple[Array, Array]:
        return np.median(picture[within], axis=0), np.median(picture[around], axis=0)

    contrast = np.zeros(1)
    if usual.heights is not None:
        inner_mm, outer_mm = levels(np.nan_to_num(usual.heights))
        centre[2], contrast = max(inner_mm, outer_mm), np.array([inner_mm - outer_mm])
    if usual.colours is not None:  # which is sharper than depth
        by_colour = np.subtract(*levels(usual.colours))
        if lengths(by_colour) >= MIN_COLOUR_CONTRAST or abs(contrast[0]) < usual.noise_mm:
            contrast = by_colour
    draft.tables.update(centre=centre, contrast=contrast.astype(np.float32))
    draft.settings.update(radius=radius, reach=reach, spacing=usual.spacing / 2, wall_mm=0.0)
    if usual.heights is not None and not np.isnan(usual.heights[within]).all() and inner_mm < outer_mm:
        draft.settings["wall_mm"] = _covering_wall_mm(draft, float(outer_mm - inner_mm))


def _covering_wall_mm(draft: Draft, depth_mm: float) -> float:
    """How much of a hole's wall is taken for the face around it: all of a light one, and none of a dark one."""
    spec = MeasurementSpec("", draft.entry.tool, "", settings=draft.settings, tables=draft.tables)
    seen = []
    for specimen in draft.specimens:
        with suppress(NotMeasured):
            seen.append((features.longest_chord(spec, specimen), features.slant(spec, specimen)))
    if len(seen) < 2:
        return 0.0
    chords, slants = np.transpose(seen)
    spreads = {wall_mm: float(np.hypot(chords, wall_mm * slants).std()) for wall_mm in (depth_mm / 2, depth_mm, 0.0)}
    return first_as_steady(spreads)


def _round_candidates(draft: Draft, area: Array) -> Iterator[Array | None]:
    """The round feature by its height, and else by its colour."""
    usual = draft.usual
    rim = _enough(area & ~eroded(area, 1), "its region is not on the part")
    level_from = rim if "region" in draft.tables else area
    if usual.heights is not None:
        heights = np.nan_to_num(usual.heights)
        raised = heights - np.median(heights[level_from])
        for relief in [-raised] if draft.entry.tool == "hole" else [raised, -raised]:
            yield _largest_round(relief * area, MIN_RELIEF_NOISES * usual.noise_mm, rim)
    if usual.colours is not None:
        unlike = lengths(usual.colours - np.median(usual.colours[level_from], axis=0))
        for level_share in (0.5, 0.25):  # a dark bore in a boss stands out more than the boss does
            yield _largest_round(unlike * area, MIN_COLOUR_CONTRAST, rim, level_share)


def _largest_round(relief: Array, least: float, rim: Array, level_share: float = 0.5) -> Array | None:
    if relief.max() < least:
        return None
    count, labels = cv2.connectedComponents((relief > level_share * relief.max()).view(np.uint8))
    enclosed = (filled(labels == label) for label in set(range(1, count)) - set(labels[rim].tolist()))
    return max(filter(_is_round, enclosed), key=np.count_nonzero, default=None)


def _is_round(mask: Array) -> bool:
    _, radius = cv2.minEnclosingCircle(np.argwhere(mask).astype(np.float32))
    return bool(mask.sum() >= max(MIN_ROUNDNESS * math.pi * (radius + 0.5) ** 2, MIN_POINTS))


def _count(draft: Draft) -> None:
    usual, tables = draft.usual, draft.tables
    feature = draft.entry.feature or ("coloured" if usual.heights is None else "raised")
    if (usual.colours if feature == "coloured" else usual.heights) is None:
        raise InputError(f"{feature} features need {'colour' if feature == 'coloured' else 'depth'}")
    area = usual.footprint & usual.within(tables["region"]) if "region" in tables else usual.footprint
    x, y, width, height = cv2.boundingRect(_enough(area, "its region is not on the part").view(np.uint8))
    stride = math.ceil(max(width, height) / MAX_COUNT_SIDE)
    window = np.s_[y : y + height : stride, x : x + width : stride]
    grid, within = usual.points[window].copy(), area[window].copy()
    grid[..., 2] = np.median(usual.points[area][:, 2])
    tables.update(grid=grid, within=within)
    if "region" not in tables:
        tables["rim"] = np.flatnonzero(within & ~eroded(np.pad(within, 1), 1)[1:-1, 1:-1])

    seen = [features.standing_out(specimen, feature, grid, within) for specimen in draft.specimens]
    reliefs = [relief for relief, _ in seen]
    levels = [draft.entry.contrast] if draft.entry.contrast else _levels_to_try(reliefs, within, feature, usual)
    counted = {level: _counted(reliefs, level, tables.get("rim")) for level in levels}
    # A level that some features only just reach, or that finds none, gives no steady count.
    level = first_as_steady(
        {level: counts.std() if counts.any() else math.inf for level, (counts, _) in counted.items()}
    )
    _, min_points = counted[level]
    max_unseen_share = max(share for _, share in seen) + UNSEEN_ROOM
    draft.settings.update(feature=feature, level=level, min_points=min_points, max_unseen_share=max_unseen_share)


def _levels_to_try(reliefs: Sequence[Array], within: Array, feature: str, usual: UsualPart) -> list[float]:
    contrast = float(np.median([np.quantile(relief[within], TOP_QUANTILE) for relief in reliefs]))
    if contrast < (MIN_COLOUR_CONTRAST if feature == "coloured" else MIN_RELIEF_NOISES * usual.noise_mm):
        raise InputError(f"the good parts show no {feature} feature; to count ones that they lack, give `contrast`")
    return [share * contrast for share in LEVEL_SHARES]


def _counted(reliefs: Sequence[Array], level: float, rim: Array | None) -> tuple[Array, float]:
    """Each part's count at this level, and the points that a feature must have."""
    by_part = [features.feature_areas(relief, level, rim) for relief in reliefs]
    areas = np.concatenate(by_part)
    usual_points = float(np.median(np.repeat(areas, areas))) if len(areas) else 0  # specks weigh little
    min_points = max(MIN_FEATURE_SHARE * usual_points, MIN_FEATURE_POINTS)
    return np.array([np.count_nonzero(areas >= min_points) for areas in by_part]), min_points


def _main_face(usual: UsualPart, area: Array, what: str = "region") -> Array:
    """The level that holds most of an area. A bore or a slope would pull the mean, and add to the spread."""
    area = _with_depth(usual, area, what)
    heights = np.sort(usual.points[area][:, 2])
    half = len(heights) // 2
    spans = heights[half:] - heights[: len(heights) - half]
    shortest = int(spans.argmin())
    middle, reach = heights[shortest] + spans[shortest] / 2, max(spans[shortest] / 2, usual.noise_mm)
    return np.asarray(area & (np.abs(usual.points[..., 2] - middle) <= reach + 1e-4))


def _top_face(usual: UsualPart, area: Array) -> Array:
    area = _with_depth(usual, area)
    return np.asarray(
        area & (usual.points[..., 2] >= np.quantile(usual.points[area][:, 2], TOP_QUANTILE) - usual.noise_mm)
    )


def _with_depth(usual: UsualPart, area: Array, what: str = "region") -> Array:
    on_part = _enough(area, f"its {what} is not on the part")
    return _enough(on_part & ~np.isnan(np.asarray(usual.heights)), f"its {what} has no depth on the good parts")


def _enough(area: Array, problem: str) -> Array:
    if np.count_nonzero(area) < MIN_POINTS:
        raise InputError(problem)
    return area


def _points(usual: UsualPart, face: Array) -> Array:
    """(N, 3): the face's points, on a grid that is coarse enough for there to be no more than needed."""
    stride = math.ceil(math.sqrt(np.count_nonzero(face) / MAX_POINTS))
    return np.asarray(usual.points[::stride, ::stride][face[::stride, ::stride]])


def _plane_terms(face: Array, origin: Array) -> Array:
    return np.column_stack([np.ones(len(face)), face[:, :2] - origin])


LEARNERS: dict[str, Callable[[Draft], None]] = {
    "diameter": _diameter,
    "height": _height,
    "step": _step,
    "flatness": _flatness,
    "hole": _round_feature,
    "count": _count,
    "lightness": _lightness,
    "colour": _colour,
}
