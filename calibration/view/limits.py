"""Learning the limits that stop a part whatever its score."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.measures import MEASURES, Limits
from depthgate.models.geometry.parts import Part

from .scene_fit import spread

Measured = tuple[Part, Mapping[str, float]]  # with the measures of its crop, which may be none

SIGMAS = 5.0  # from the middle to a measure's limit, given many parts
ODD_SHARE = 0.04  # of the teaching parts may be bad ones, at either end of a measure
MIN_PARTS = 3  # for a measure to get limits
# The least shares by which gross limits allow a part to vary, as the coarse grid measures roughly.
AREA_TOLERANCE, HEIGHT_TOLERANCE, VOLUME_TOLERANCE = 0.3, 0.4, 0.5
FLAT_AREA_TOLERANCE = 0.6  # soft shadows add to an area that was found by colour, by more at some angles than others
GROSS_SIGMAS = 7  # from the usual part to a gross limit
MAX_GROSS_FACTOR = 1.7  # short of two parts side by side or stacked
MIN_DEPTH_SHARE = 0.65  # of the depth that a usual part has
VOUCHED_ROOM = 0.1  # the share by which gross limits clear a part that a person has vouched for
TIGHTER = 0.8  # the limits on the shape in pixels are kept only if they span this share of those in mm, at most


def fit_limits(measured: Sequence[Measured], vouched_for: Sequence[Measured] = ()) -> Limits:
    """Far outside what good parts reach. Whatever a person has vouched for lies inside."""
    parts, vouched = [part for part, _ in measured], [part for part, _ in vouched_for]

    def gross(name: str, min_tolerance: float) -> tuple[float, float]:
        bounds = _gross_bounds(np.array([getattr(part, name) for part in parts]), min_tolerance)
        return _widened(bounds, [getattr(part, name) for part in vouched], 1 + VOUCHED_ROOM)

    fine = {}
    for name, measure in MEASURES.items():
        values = _values(measured, name)
        if len(values) >= MIN_PARTS:
            bounds = _fine_bounds(values, measure.min_tolerance)
            fine[name] = _widened(bounds, _values(vouched_for, name), 1 + measure.min_tolerance)
    if "elongation" in fine and _span(fine["elongation_px"]) > TIGHTER * _span(fine["elongation"]):
        del fine["elongation_px"]  # under an ordinary lens it changes with the part's place in the view
    usual_share = float(np.median([part.depth_share for part in parts]))
    min_share = min([MIN_DEPTH_SHARE * usual_share, *((1 - VOUCHED_ROOM) * part.depth_share for part in vouched)])
    area = gross("area", AREA_TOLERANCE if any(part.height_mm for part in parts) else FLAT_AREA_TOLERANCE)
    return Limits(area, gross("height_mm", HEIGHT_TOLERANCE), gross("volume_mm3", VOLUME_TOLERANCE), min_share, fine)


def _values(measured: Sequence[Measured], name: str) -> list[float]:
    return [measures[name] for _, measures in measured if name in measures]


def _gross_bounds(values: Array, min_tolerance: float) -> tuple[float, float]:
    """Short of two parts side by side or stacked, if the good ones allow it."""
    usual = float(np.median(values))
    varies = spread(values) / usual if usual else 0
    wanted = min(1 + GROSS_SIGMAS * varies, MAX_GROSS_FACTOR)
    needed = math.exp(varies * (4 + 25 / len(values)))  # few parts tell their spread poorly, so they need more of it
    factor = max(1 + min_tolerance, wanted, needed)
    return usual / factor, usual * factor


def _fine_bounds(values: Sequence[float], min_tolerance: float) -> tuple[float, float]:
    """From the range of the parts, without the odd ones. A range also holds products that come in several kinds."""
    logs, count = np.sort(np.log(values)), len(values)
    odd = int(ODD_SHARE * count + 0.3)
    low, high = logs[odd], logs[-1 - odd]
    sigmas_to_end = NormalDist().inv_cdf((count - odd - 0.375) / (count + 0.25))  # Blom's expected order statistic
    few_parts = 1 + 6 / count  # they tell their range poorly
    reach = (high - low) / 2 * SIGMAS * few_parts / sigmas_to_end
    reach = max(reach, math.log1p(min_tolerance))
    middle = (low + high) / 2
    return math.exp(middle - reach), math.exp(middle + reach)


def _span(bounds: tuple[float, float]) -> float:
    return math.log(bounds[1] / bounds[0])


def _widened(bounds: tuple[float, float], values: Sequence[float], room: float) -> tuple[float, float]:
    return min([bounds[0], *(value / room for value in values)]), max([bounds[1], *(value * room for value in values)])
