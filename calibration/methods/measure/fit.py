"""From a plan and good parts to a recipe's measurements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.measurement import Gauge, MeasurementSpec, amount
from depthgate.models.methods.measure.check import TOOLS, OutlinedSpecimen, read
from depthgate.models.methods.measure.placement import pixel_size
from depthgate.models.methods.measure.specimen import NotMeasured
from depthgate.models.recipe import Recipe
from depthgate.models.view import Posed, View

from ...gather import Gathered
from ...options import Box
from ...view import evenly
from . import faces, features
from .draft import Draft
from .gauge import MIN_MEASURED_SHARE, RAISED_SHARE, carried_over, fit_gauge, specimens_of
from .plan import Entry, Plan
from .usual import UsualPart
from .words import gauge_in_words, measurement_in_words

MAX_PARTS = 40  # tell a spread to about a tenth
# A master that reads farther off than both of these is another part, or its value was mistyped.
MAX_CORRECTION_SHARE, MAX_CORRECTION_PX = 0.1, 3

# Each raises InputError if its tool has nothing to measure. The other tools need only the gauge.
LEARNERS: dict[str, Callable[[Draft], None]] = {
    "height": faces.learn_height,
    "step": faces.learn_step,
    "flatness": faces.learn_flatness,
    "lightness": faces.learn_lightness,
    "colour": faces.learn_colour,
    "diameter": features.learn_diameter,
    "hole": features.learn_round_feature,
    "count": features.learn_count,
}


@dataclass(frozen=True, eq=False)
class Measuring:
    """What a recipe holds for its measurements."""

    gauge: Gauge | None = None
    specs: tuple[MeasurementSpec, ...] = ()

    def put_in(self, recipe: Recipe) -> Recipe:
        return replace(recipe, gauge=self.gauge, measurements=self.specs)

    def in_words(self) -> list[str]:
        if self.gauge is None:
            return []
        return [*gauge_in_words(self.gauge), *(line for spec in self.specs for line in measurement_in_words(spec))]


def fit_measurements(gathered: Gathered, good: Sequence[Frame], plan: Plan | None, old: Recipe | None) -> Measuring:
    """The plan's measurements, or else the old recipe's. Each has its spread on these parts.

    One that the old recipe has keeps its place on the part. The regions of any other are in the first good frame.
    """
    if not (plan.entries if plan else old and old.measurements):
        return Measuring()
    view = gathered.view
    parts = [view.posed(good[example.frame], example.part) for example in evenly(gathered.examples, MAX_PARTS)]
    if old and old.gauge and (plan is None or kept_specs(plan, old)):
        gauge = carried_over(old.gauge, old.view, view, parts)
    else:
        assert plan
        if plan.mm_per_pixel and view.uses_depth:
            raise InputError(f"{plan.origin}: mm_per_pixel is for a camera without depth; this one has its own scale")
        gauge = fit_gauge(view, parts, plan.mm_per_pixel)
    setup = _Setup(view, gauge, parts, view.conformed(good[0]))
    if plan is None:
        assert old
        return Measuring(gauge, tuple(map(setup.with_spread, old.measurements)))
    return Measuring(gauge, setup.specs_for(plan, kept_specs(plan, old)))


def kept_specs(plan: Plan, old: Recipe | None) -> dict[str, MeasurementSpec]:
    """Those of the recipe's measurements that the plan asks for again, perhaps with other limits."""
    if old is None or old.gauge is None or old.gauge.mm_per_pixel != plan.mm_per_pixel:
        return {}
    entries = plan.entries
    return {
        spec.name: spec for spec in old.measurements if spec.name in entries and entries[spec.name].asked == spec.asked
    }


@dataclass(frozen=True, eq=False)
class _Setup:
    view: View
    gauge: Gauge
    parts: Sequence[Posed]
    first_frame: Frame

    def specs_for(self, plan: Plan, kept: dict[str, MeasurementSpec]) -> tuple[MeasurementSpec, ...]:
        masters = [
            specimen for frame in evenly(plan.master_frames, MAX_PARTS) for specimen in self._specimens_in(frame)
        ]
        specs = []
        for name, entry in plan.entries.items():
            try:
                spec = replace(kept.get(name) or self._learned(name, entry), min=entry.min, max=entry.max)
                spec = self._mastered(spec, entry.master, masters)
            except (InputError, NotMeasured) as error:
                raise InputError(f"{plan.origin}: {name}: {error}") from None
            specs.append(self.with_spread(spec))
        return tuple(specs)

    def with_spread(self, spec: MeasurementSpec) -> MeasurementSpec:
        values = _values(spec, self._specimens, "good parts")
        return replace(spec, usual=float(values.mean()), spread=float(values.std(ddof=1)))

    @cached_property
    def _specimens(self) -> list[OutlinedSpecimen]:
        return specimens_of(self.view, self.gauge, self.parts)

    @cached_property
    def _usual(self) -> UsualPart:
        return UsualPart.of(self._specimens)

    def _learned(self, name: str, entry: Entry) -> MeasurementSpec:
        view, tool = self.view, TOOLS[entry.tool]
        if (tool.needs_depth and not view.uses_depth) or (tool.needs_colour and not view.uses_colour):
            raise InputError(
                f"{entry.tool} needs {'depth' if tool.needs_depth else 'colour'}, and the frames have none"
            )
        boxes = {"region": entry.region, "reference": entry.reference}
        regions = {key: self._on_the_part(box, key) for key, box in boxes.items() if box}
        draft = Draft(entry, self._usual, self._specimens, regions)
        if learn := LEARNERS.get(entry.tool):
            learn(draft)
        unit = tool.unit.format("mm" if view.uses_depth or self.gauge.mm_per_pixel else "px")
        return MeasurementSpec(name, entry.tool, unit, asked=entry.asked, settings=draft.settings, tables=draft.tables)

    def _on_the_part(self, box: Box, what: str) -> Array:
        """(4, 2): the corners of a box of the first frame, in the coordinates of the part that it lies on."""
        window = Window(*box)

        def apart_px(specimen: OutlinedSpecimen) -> float:
            return float(np.hypot(*np.subtract(window.middle, (specimen.posed.part.x_px, specimen.posed.part.y_px))))

        specimen = min(self._in_first_frame, key=apart_px)
        patch, height_mm = specimen.posed.patch, 0.0
        if patch.height is not None:
            in_patch = window._replace(x=window.x - patch.corner[0], y=window.y - patch.corner[1])
            heights = patch.height[in_patch.inside(*patch.height.shape[::-1]).slices()]
            raised = heights[heights > RAISED_SHARE * self.gauge.height_mm]
            height_mm = float(np.median(raised)) if len(raised) else self.gauge.height_mm
        corners = specimen.placement.at_height(window.corners, height_mm)
        if not (self._usual.within(corners) & self._usual.footprint).any():
            raise InputError(f"its {what} {','.join(map(str, box))} is not on the part in {self.first_frame.origin}")
        return corners

    @cached_property
    def _in_first_frame(self) -> list[OutlinedSpecimen]:
        return self._specimens_in(self.first_frame)

    def _specimens_in(self, frame: Frame) -> list[OutlinedSpecimen]:
        detections = self.view.detect(frame)
        parts = [part for part in detections.parts if part.whole and not part.flaw]
        if not parts:
            why = f": {detections.trouble.detail}" if detections.trouble else ""
            raise InputError(f"{frame.origin} shows no sound whole part{why}")
        return specimens_of(self.view, self.gauge, [self.view.posed(frame, part) for part in parts])

    def _mastered(
        self, spec: MeasurementSpec, master: float | None, masters: Sequence[OutlinedSpecimen]
    ) -> MeasurementSpec:
        """With the correction that makes the master read true. Without frames of it, an earlier one stays."""
        uncorrected = replace(spec, master=master, correction=0.0)
        if master is None:
            return uncorrected
        if not masters:
            if master != spec.master:
                raise InputError("master needs master_frames, a folder of frames of that part")
            return spec
        reading = float(_values(uncorrected, masters, "frames of the master").mean())
        most = max(MAX_CORRECTION_SHARE * abs(master), MAX_CORRECTION_PX * pixel_size(self.view, self.gauge))
        if abs(master - reading) > most:
            raise InputError(
                f"the master reads {amount(reading, spec.unit)}, which is too far from {master:g} to correct"
            )
        return replace(uncorrected, correction=master - reading)


def _values(spec: MeasurementSpec, specimens: Sequence[OutlinedSpecimen], what: str) -> Array:
    readings = [read(spec, specimen) for specimen in specimens]
    failed = [
        (specimen, reading) for specimen, reading in zip(specimens, readings, strict=True) if reading.value is None
    ]
    if len(failed) > (1 - MIN_MEASURED_SHARE) * len(readings):
        specimen, reading = failed[0]
        raise InputError(
            f"{spec.name} cannot be measured on {len(failed)} of {len(readings)} {what}. "
            f"In {specimen.posed.frame.origin}, {reading.problem}"
        )
    return np.array([reading.value for reading in readings if reading.value is not None])
