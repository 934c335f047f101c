"""The tools that find features on the part: the diameter of a round one, and how many there are."""

import math
from functools import lru_cache

import cv2
import numpy as np

from ...arrays import Array
from ...measurement import MeasurementSpec
from ...numeric import upper_median
from .specimen import NotMeasured, Specimen, lengths

MIN_CONTRAST_SHARE = 0.4  # of a round feature's usual contrast, below which it is not there
MAX_CHORD_POINTS = 161
CHORDS = 15
CHORD_REACH = 0.8  # of the usual radius: how far from the usual centre the chords lie
LEVEL_POINTS = 200  # are enough for the median of a region


def round_diameter(spec: MeasurementSpec, specimen: Specimen) -> float:
    """Seen at a slant, a hole's wall covers some of it. What is left is where two circles overlap."""
    return math.hypot(longest_chord(spec, specimen), spec.settings["wall_mm"] * slant(spec, specimen))


def slant(spec: MeasurementSpec, specimen: Specimen) -> float:
    """By how much the line of sight to a round feature goes sideways, for each mm that it goes down."""
    placement = specimen.placement
    return math.dist(spec.tables["centre"][:2], placement.nadir) * placement.nearness


def longest_chord(spec: MeasurementSpec, specimen: Specimen) -> float:
    """Of a round feature, square to the line of sight."""
    points, spacing = _chords(spec, specimen)
    contrast = spec.tables["contrast"]  # from around the feature to within it: a colour, or a height
    if len(contrast) == 3:
        signal = specimen.colours(points) @ (contrast / (contrast @ contrast))
    else:
        signal = specimen.heights(points) / contrast
        if spec.tool == "hole":  # a camera seldom sees into one
            signal[np.isnan(signal)] = points[0, 0, 2] / contrast[0] + 1
    around = upper_median(signal[:, [0, -1]].ravel())
    middle = signal.shape[1] // 2
    within = np.fmax.reduce(signal[:, middle]) - around
    if not within >= MIN_CONTRAST_SHARE:
        raise NotMeasured(f"no {'hole' if spec.tool == 'hole' else 'round feature'} is seen in its place")

    # How much of each point the feature covers. The slope is doubled about the half level, so that noise adds nothing.
    cover = np.clip((signal - around) * (2 / within) - 0.5, 0, 1)
    halves = np.stack([cover[:, middle:], cover[:, middle::-1]])  # each from the middle outwards
    if spec.tool == "hole":  # it ends at its first edge
        halves = np.minimum.accumulate(halves, axis=2)
    else:  # a boss ends at its last, as it may have a bore
        halves = np.fmax.accumulate(halves[..., ::-1], axis=2)[..., ::-1]
    chords = halves.sum((0, 2)) - halves[:, :, 0].sum(0) / 2
    longest = chords.argmax()  # which is the first NaN, if there is one
    if not math.isfinite(chords[longest]):
        raise NotMeasured("part of its edge has no depth")
    if halves[:, longest, -1].any():
        raise NotMeasured("it is far larger than on the good parts, or far from its place")
    return float(chords[longest]) * spacing


def count(spec: MeasurementSpec, specimen: Specimen) -> float:
    relief, unseen_share = standing_out(specimen, spec.settings["feature"], spec.tables["grid"], spec.tables["within"])
    if unseen_share > spec.settings["max_unseen_share"]:
        raise NotMeasured(f"{unseen_share:.0%} of its region has no depth")
    areas = feature_areas(relief, spec.settings["level"], spec.tables.get("rim"))
    return int(np.count_nonzero(areas >= spec.settings["min_points"]))


def standing_out(specimen: Specimen, feature: str, grid: Array, within: Array) -> tuple[Array, float]:
    """How far each point of a grid stands out from the median of those `within`, and the share without depth.

    It is in mm or in grey levels, and 0 at all other points.
    """
    chosen = np.flatnonzero(within)
    some = chosen[:: max(len(chosen) // LEVEL_POINTS, 1)]
    if feature == "coloured":
        colours = specimen.colours(grid)
        level = upper_median(colours.reshape(-1, 3)[some])
        return lengths(colours - np.tile(level, (grid.shape[1], 1))) * within, 0.0
    heights = specimen.heights(grid)
    levels = heights.ravel()[some]
    levels = levels[~np.isnan(levels)]
    if not len(levels):
        raise NotMeasured("its region has no depth")
    relief = heights - upper_median(levels) if feature == "raised" else upper_median(levels) - heights
    return cv2.patchNaNs(relief, 0) * within, np.count_nonzero(np.isnan(heights) & within) / len(chosen)


def feature_areas(relief: Array, level: float, rim: Array | None) -> Array:
    """The points in each connected area over the level. One that reaches the `rim` is the part's own edge."""
    mask = (cv2.blur(relief, (3, 3)) > level).view(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, ltype=cv2.CV_16U)
    is_feature = np.ones(len(stats), bool)
    is_feature[0] = False
    if rim is not None:
        is_feature[labels.ravel()[rim].astype(int)] = False
    return np.asarray(stats[is_feature, cv2.CC_STAT_AREA])


def _chords(spec: MeasurementSpec, specimen: Specimen) -> tuple[Array, float]:
    """Rows of points across a round feature's usual place, and the distance between the points of a row."""
    centre, radius, reach = spec.tables["centre"], spec.settings["radius"], spec.settings["reach"]
    x, y = (centre[:2] - specimen.placement.nadir).tolist()
    sight = math.atan2(y, x)
    cos, sin = math.cos(sight), math.sin(sight)
    count = min(round(2 * reach / spec.settings["spacing"]) | 1, MAX_CHORD_POINTS)
    spacing = 2 * reach / (count - 1)
    beside = CHORD_REACH * radius
    to_part = [[-sin * reach, cos * beside, centre[0]], [cos * reach, sin * beside, centre[1]], [0, 0, centre[2]]]
    return cv2.transform(_unit_grid(count), np.array(to_part)), spacing


@lru_cache
def _unit_grid(columns: int) -> Array:
    """(CHORDS, columns, 2), from -1 to 1 each way."""
    return np.dstack(np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, CHORDS))).astype(np.float32)
