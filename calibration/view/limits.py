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


def fit_limits(measured: Sequence[Measured], vouched_for: Sequence[Measured] = ()) -> Limits:
    """Far outside what good parts reach. Whatever a person has vouched for lies inside."""
    parts, vouched = [part for part, _ in measured], [part for part, _ in vouched_for]

    def gross(name: str, min_tolerance: float) -> tuple[float, float]:
        bounds = _gross_bounds(np.array([getattr(part, name) for part in parts]), min_tolerance)
        return _widened(bounds, [getattr(part, name) for part in vouched], 1.1)

    fine = {}
    for name, measure in MEASURES.items():
        if len(values := [of_part[name] for _, of_part in measured if name in of_part]) >= 3:
            sure = [of_part[name] for _, of_part in vouched_for if name in of_part]
            fine[name] = _widened(_fine_bounds(values, measure.min_tolerance), sure, 1 + measure.min_tolerance)
    if "elongation" in fine and _span(fine["elongation_px"]) > 0.8 * _span(fine["elongation"]):
        del fine["elongation_px"]  # under an ordinary lens it changes with the part's place in the view
    usual_share = float(np.median([part.depth_share for part in parts]))
    least_share = min([0.65 * usual_share, *(0.9 * part.depth_share for part in vouched)])
    # Soft shadows add to an area that was found by colour, by more at some angles than at others.
    area_tolerance = 0.3 if any(part.height_mm for part in parts) else 0.6
    return Limits(gross("area", area_tolerance), gross("height_mm", 0.4), gross("volume_mm3", 0.5), least_share, fine)


def _gross_bounds(values: Array, min_tolerance: float) -> tuple[float, float]:
    """Short of two parts side by side or stacked, if the good ones allow it."""
    usual = float(np.median(values))
    varies = spread(values) / usual if usual else 0
    # Few parts tell their spread poorly, so it takes more of it to be far out.
    factor = max(1 + min_tolerance, min(1 + 7 * varies, 1.7), math.exp(varies * (4 + 25 / len(values))))
    return usual / factor, usual * factor


def _fine_bounds(values: Sequence[float], min_tolerance: float) -> tuple[float, float]:
    """From the range of the parts, without the odd ones. A range also holds products that come in several kinds."""
    logs, count = np.sort(np.log(values)), len(values)
    odd = int(ODD_SHARE * count + 0.3)
    low, high = logs[odd], logs[-1 - odd]
    sigmas_to_end = NormalDist().inv_cdf((count - odd - 0.375) / (count + 0.25))  # Blom's expected order statistic
    reach = (high - low) / 2 * SIGMAS * (1 + 6 / count) / sigmas_to_end
    reach = max(reach, math.log1p(min_tolerance))
    return math.exp((low + high) / 2 - reach), math.exp((low + high) / 2 + reach)


def _span(bounds: tuple[float, float]) -> float:
    return math.log(bounds[1] / bounds[0])


def _widened(bounds: tuple[float, float], values: Sequence[float], room: float) -> tuple[float, float]:
    return min([bounds[0], *(value / room for value in values)]), max([bounds[1], *(value * room for value in values)])
