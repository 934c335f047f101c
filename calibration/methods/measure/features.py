"""Learning where a round feature lies, and how the features that are counted stand out."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.measurement import MeasurementSpec
from depthgate.models.methods.measure import features
from depthgate.models.methods.measure.specimen import NotMeasured, lengths

from .draft import MIN_POINTS, TOP_QUANTILE, Draft, enough
from .gauge import first_as_steady
from .usual import UsualPart, eroded, filled

MIN_RELIEF_NOISES = 4  # by which a feature stands out from what is around it, in a frame's depth noise
MIN_COLOUR_CONTRAST = 30.0  # the same, in grey levels
MIN_ROUNDNESS = 0.6  # of the circle around a round feature that it fills
MIN_MARGIN_POINTS, MARGIN_SHARE = 3, 0.35  # around a round feature, the latter of its radius
MAX_COUNT_SIDE = 96  # points along the grid in which features are counted
MIN_FEATURE_POINTS, MIN_FEATURE_SHARE = 4, 0.25  # the latter of a usual feature's area
LEVEL_SHARES = (0.5, 0.4, 0.3, 0.65)  # of the features' usual contrast, at which they may be counted
UNSEEN_ROOM = 0.05  # of a count's region may lack depth, beyond the most that a good part lacked


def learn_diameter(draft: Draft) -> None:
    if "region" in draft.tables:
        learn_round_feature(draft)


def learn_round_feature(draft: Draft) -> None:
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
    rim = enough(area & ~eroded(area, 1), "its region is not on the part")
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


def learn_count(draft: Draft) -> None:
    usual, tables = draft.usual, draft.tables
    feature = draft.entry.feature or ("coloured" if usual.heights is None else "raised")
    if (usual.colours if feature == "coloured" else usual.heights) is None:
        raise InputError(f"{feature} features need {'colour' if feature == 'coloured' else 'depth'}")
    area = usual.footprint & usual.within(tables["region"]) if "region" in tables else usual.footprint
    x, y, width, height = cv2.boundingRect(enough(area, "its region is not on the part").view(np.uint8))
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
