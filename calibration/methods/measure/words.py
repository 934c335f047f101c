"""What calibration says of each measurement: its spread, and whether its limits leave room for that."""

import math
from statistics import NormalDist

from depthgate.models.measurement import Gauge, MeasurementSpec, amount, limits_in_words

CAPABLE_SPREADS = 4  # from the mean to each limit, which is the usual demand of a Cpk of 1.33
MAX_QUIET_SCRAP = 0.001  # of the good parts may be expected outside the limits before that is said


def gauge_in_words(gauge: Gauge) -> list[str]:
    lines = []
    if gauge.mm_per_pixel:
        lines.append(
            f"Sizes go by {gauge.mm_per_pixel:g} mm a pixel, which holds only while the camera stays as it is."
        )
    if not gauge.has_perspective:
        lines.append("A part has the same size in pixels wherever it lies, so sizes are taken without perspective.")
    if gauge.draft:
        degrees = math.degrees(math.atan(gauge.draft))
        lines.append(f"The part's sides lean in by about {degrees:.0f} degrees, and sizes are those of its foot.")
    return lines


def measurement_in_words(spec: MeasurementSpec) -> list[str]:
    name, unit = spec.name, spec.unit
    said = f"{name} is {amount(spec.usual, unit)} on the good parts"
    said += f", with a standard deviation of {amount(spec.spread, unit)}."
    if spec.master is not None:
        said += f" The master corrects it by {amount(spec.correction, unit)}."
    if spec.min is None and spec.max is None:
        return [f"{said} It has no limits."]
    return [f"{said} It must be {limits_in_words(spec.min, spec.max, unit)}.", *_warnings(spec)]


def _warnings(spec: MeasurementSpec) -> list[str]:
    slack = 0.5 if spec.tool == "count" else 0  # a whole number passes all the way to the next half
    least = -math.inf if spec.min is None else spec.min - slack
    most = math.inf if spec.max is None else spec.max + slack
    good_parts = NormalDist(spec.usual, max(spec.spread, 1e-9))
    scrap = good_parts.cdf(least) + 1 - good_parts.cdf(most)
    expect = f"about {scrap:.1%} of good parts would be rejected"
    if not least <= spec.usual <= most:
        return [f"Warning: the good parts lie outside the limits of {spec.name}. Check them, or use a master."]
    if most - least < 2 * CAPABLE_SPREADS * spec.spread:
        needs = f"it needs ±{amount(CAPABLE_SPREADS * spec.spread, spec.unit)}"
        tight = f"the tolerance of {spec.name} is too tight for this camera and these parts"
        return [f"Warning: {tight}. From single frames {needs}, and {expect}."]
    if scrap > MAX_QUIET_SCRAP:
        return [f"Warning: a limit of {spec.name} is too tight for this camera and these parts: {expect}."]
    return []
