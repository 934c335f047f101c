"""The table of tools, and a recipe's measurements of one part."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...errors import InputError
from ...measurement import Gauge, Measurement, MeasurementSpec, digest_of_template
from ...recipe import Contents
from ...view import Posed, View
from . import faces, features
from .edges import find_edges
from .outline import Outline, clamped
from .placement import pixel_size
from .specimen import NotMeasured, Specimen

MIN_VOLUME_SEEN = 0.8  # of the part must have depth. The rest is taken to be of the mean height
# Of the good parts' spread. Two frames of one part differ by less, so one that is farther off shows something else.
SAME_PART_SPREADS = 7
FRACTION_BITS = 4  # of the corners of a polygon that OpenCV fills


class OutlinedSpecimen(Specimen):
    @cached_property
    def outline(self) -> Outline:
        return Outline.of(find_edges(self), self.gauge, self.placement, pixel_size(self.view, self.gauge))


def _length(spec: MeasurementSpec, specimen: OutlinedSpecimen) -> float:
    return specimen.outline.extent(0, spec.tables.get("region"))


def _width(spec: MeasurementSpec, specimen: OutlinedSpecimen) -> float:
    return specimen.outline.extent(1, spec.tables.get("region"))


def _area(spec: MeasurementSpec, specimen: OutlinedSpecimen) -> float:
    return specimen.outline.area(spec.tables.get("region"))


def _diameter(spec: MeasurementSpec, specimen: OutlinedSpecimen) -> float:
    """Of the round feature in its region, or else of the circle that has the part's area."""
    if "region" in spec.tables:
        return features.round_diameter(spec, specimen)
    return 2 * math.sqrt(specimen.outline.area() / math.pi)


def _volume(spec: MeasurementSpec, specimen: OutlinedSpecimen) -> float:
    """The area, times the mean height over it."""
    outline, region, patch = specimen.outline, spec.tables.get("region"), specimen.posed.patch
    around = outline.footprint if region is None else clamped(region, outline.footprint)
    top = np.column_stack([around, np.full(len(around), specimen.gauge.height_mm)]).astype(np.float32)
    corners = np.rint(specimen.in_patch(top[None]) * 2**FRACTION_BITS).astype(np.int32)
    mask = cv2.fillPoly(np.zeros(np.asarray(patch.height).shape, np.uint8), list(corners), (1,), shift=FRACTION_BITS)
    height_mm, share_seen = patch.mean_height(mask)
    if share_seen < MIN_VOLUME_SEEN:
        raise NotMeasured(f"only {share_seen:.0%} of it has depth")
    return outline.area(region) * height_mm


@dataclass(frozen=True)
class Tool:
    read: Callable[[MeasurementSpec, OutlinedSpecimen], float]
    unit: str  # with {} for the unit of length
    needs_depth: bool = False
    needs_colour: bool = False
    takes_master: bool = True


TOOLS = {
    "length": Tool(_length, "{}"),
    "width": Tool(_width, "{}"),
    "diameter": Tool(_diameter, "{}"),
    "area": Tool(_area, "{}2"),
    "volume": Tool(_volume, "{}3", needs_depth=True),
    "height": Tool(faces.height, "{}", needs_depth=True),
    "step": Tool(faces.step, "{}", needs_depth=True),
    "flatness": Tool(faces.flatness, "{}", needs_depth=True, takes_master=False),
    "hole": Tool(features.round_diameter, "{}"),
    "count": Tool(features.count, "", takes_master=False),
    "lightness": Tool(faces.lightness, "L*", needs_colour=True),
    "colour": Tool(faces.colour, "dE", needs_colour=True, takes_master=False),
}


def measure(view: View, gauge: Gauge, specs: Sequence[MeasurementSpec], posed: Posed) -> dict[str, Measurement]:
    specimen = OutlinedSpecimen(view, gauge, posed)
    return {spec.name: read(spec, specimen) for spec in specs}


def read(spec: MeasurementSpec, specimen: OutlinedSpecimen) -> Measurement:
    try:
        value = float(TOOLS[spec.tool].read(spec, specimen)) + spec.correction
    except NotMeasured as problem:
        return spec.not_made(str(problem))
    return spec.reading(value) if math.isfinite(value) else spec.not_made("it gave no finite value")


def averaged(
    specs: Sequence[MeasurementSpec], inspected: Mapping[str, Measurement], others: Sequence[Mapping[str, Measurement]]
) -> dict[str, Measurement]:
    """The measurements of the inspected frame, each averaged with those from other frames that agree with it."""
    means = dict(inspected)
    for spec in specs:
        first = inspected[spec.name].value
        if first is None or spec.tool == "count":
            continue
        values = [first, *(other[spec.name].value for other in others)]
        agreeing = [value for value in values if value is not None and _agree(spec, first, value)]
        means[spec.name] = spec.reading(sum(agreeing) / len(agreeing), len(agreeing))
    return means


def check_measurable(recipe: Contents) -> None:
    """Raises InputError unless this release can make the recipe's measurements, in the places that were meant."""
    if unknown := [spec.tool for spec in recipe.measurements if spec.tool not in TOOLS]:
        raise InputError(f"the recipe's tool {unknown[0]!r} needs a newer depthgate")
    if recipe.measurements and not is_tied_to(recipe.gauge, recipe.view):
        raise InputError("the recipe's measurements were placed for another view; calibrate it again")


def is_tied_to(gauge: Gauge | None, view: View) -> bool:
    template = view.cutter.template
    return gauge is not None and template is not None and gauge.template == digest_of_template(template.picture)


def _agree(spec: MeasurementSpec, first: float, value: float) -> bool:
    return abs(value - first) <= SAME_PART_SPREADS * spec.spread
