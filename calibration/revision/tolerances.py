"""Changing a recipe's measurements and their limits, which takes no new fit of its checks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.measurement import MeasurementSpec, amount, limits_in_words
from depthgate.models.recipe import Recipe

from ..methods.measure.fit import Measuring, fit_measurements, kept_specs
from ..methods.measure.plan import Plan, Tolerance
from ..methods.measure.words import measurement_in_words
from ..options import MIN_PARTS, Options
from ..outcome import Calibration
from ..progress import Progress, silent
from ..replay import replayed
from .renew import revised
from .teach import taught_frames

MAX_SHOWN = 8  # crops, in the report


def with_measurements(recipe: Recipe, plan: Plan, good: Sequence[Frame], progress: Progress = silent) -> Calibration:
    """With the plan's measurements in place of its own. Without good frames, they are tried on its taught ones."""
    if not recipe.checks:
        raise InputError(f"{recipe.name} only watches the line, and finds no parts to measure")
    if not len(good):
        require_no_new_regions(plan, recipe)
        good = taught_frames(recipe)
    gathered = replayed(recipe.view, good, Options(), progress, refit=False) if len(good) else None
    if gathered is None or len(gathered.examples) < MIN_PARTS:
        raise InputError(f"measurements are set up on {MIN_PARTS} good parts of {recipe.name} or more; give --data")
    measuring = fit_measurements(gathered, good, plan, recipe)
    new = revised(measuring.put_in(recipe), *measuring.in_words())
    crops = tuple(example.crop for example in gathered.examples[:MAX_SHOWN])
    return Calibration(new, good[gathered.examples[0].frame], crops, tuple(gathered.left_out))


def require_no_new_regions(plan: Plan, recipe: Recipe | None) -> None:
    """For when no frames were given. A region means nothing without the frame that it was read from."""
    kept = kept_specs(plan, recipe)
    for name, entry in plan.entries.items():
        if name not in kept and (entry.region or entry.reference):
            raise InputError(
                f"{plan.origin}: {name}: a new region is in the pixels of the first frame of --data; give that"
            )


def with_limits(recipe: Recipe, limits: Mapping[str, Tolerance]) -> Recipe:
    specs = {spec.name: spec for spec in recipe.measurements}
    for name, tolerance in limits.items():
        specs[name] = replace(spec_named(recipe, name), min=tolerance.min, max=tolerance.max)
    lines = [line for name in limits for line in measurement_in_words(specs[name])]
    return revised(replace(recipe, measurements=tuple(specs.values())), *lines)


def without_measurements(recipe: Recipe) -> Recipe:
    return Measuring().put_in(recipe)


def spec_named(recipe: Recipe, name: str) -> MeasurementSpec:
    specs = {spec.name: spec for spec in recipe.measurements}
    if name not in specs:
        raise InputError(f"{recipe.name} has no measurement {name!r}; it has {', '.join(specs) or 'none'}")
    return specs[name]


def changes_in_words(old: Recipe, new: Recipe) -> str:
    """For the audit trail: each measurement that was added or removed, and each limit that has moved."""
    before, changes = {spec.name: spec for spec in old.measurements}, []
    for spec in new.measurements:
        was = before.pop(spec.name, None)
        if was is None or was.asked != spec.asked:
            changes.append(f"{spec.name} {'set up anew' if was else 'added'} (limits: {_limits(spec)})")
        elif (was.min, was.max) != (spec.min, spec.max):
            changes.append(f"the limits of {spec.name} set to {_limits(spec)}, from {_limits(was)}")
        if was and was.correction != spec.correction:
            changes.append(f"the correction of {spec.name} set to {amount(spec.correction, spec.unit)}")
    changes += [f"{name} removed" for name in before]
    return "; ".join(changes) or "no limit changed"


def laxer_tolerances(old: Recipe, new: Recipe) -> list[str]:
    """Each way in which a part that the old recipe's measurements stop would pass the new one's."""
    after = {spec.name: spec for spec in new.measurements}
    limited = [spec for spec in old.measurements if spec.min is not None or spec.max is not None]
    has_same_gauge = bool(old.gauge and new.gauge and old.gauge.template == new.gauge.template)
    reasons = []
    for was in limited:
        spec, name = after.get(was.name), was.name
        if spec is None:
            reasons.append(f"it does not measure {name}, which must be {_limits(was)}")
        # A recipe that was calibrated anew has its regions in another frame's pixels, so those cannot be compared.
        elif (spec.tool, spec.unit) != (was.tool, was.unit) or (has_same_gauge and spec.asked != was.asked):
            reasons.append(f"it measures {name} in another way or place")
        elif _is_wider(was, spec):
            reasons.append(f"it passes {name} within limits of {_limits(spec)}, against {_limits(was)}")
        elif abs(shift := _shift(old, was, new, spec)) > was.spread:
            reasons.append(f"it reads {name} {amount(abs(shift), spec.unit)} {'higher' if shift > 0 else 'lower'}")
        elif _is_for_another_camera(old, new) and (kept := _kept_from_the_old_camera(old, was, new, spec)):
            reasons.append(f"it reads {name} with the {kept} of another camera")
    return reasons


def _is_wider(was: MeasurementSpec, spec: MeasurementSpec) -> bool:
    is_lower = was.min is not None and (spec.min is None or spec.min < was.min)
    return is_lower or (was.max is not None and (spec.max is None or spec.max > was.max))


def _shift(old: Recipe, was: MeasurementSpec, new: Recipe, spec: MeasurementSpec) -> float:
    """By which the same part reads higher, through another master or another given scale."""
    assert old.gauge
    assert new.gauge
    if old.gauge.mm_per_pixel != new.gauge.mm_per_pixel:
        return spec.usual - was.usual
    return spec.correction - was.correction


def _is_for_another_camera(old: Recipe, new: Recipe) -> bool:
    serials = {recipe.camera.serial for recipe in (old, new) if recipe.camera and recipe.camera.serial}
    return len(serials) > 1 or old.view.lens != new.view.lens


def _kept_from_the_old_camera(old: Recipe, was: MeasurementSpec, new: Recipe, spec: MeasurementSpec) -> str:
    """What a person measured for the old camera, and the new recipe still goes by. Empty if there is nothing."""
    assert old.gauge
    assert new.gauge
    if spec.correction and spec.correction == was.correction:
        return "master's correction"
    has_same_scale = new.gauge.mm_per_pixel and new.gauge.mm_per_pixel == old.gauge.mm_per_pixel
    return "mm_per_pixel" if has_same_scale and spec.unit.startswith("mm") else ""


def _limits(spec: MeasurementSpec) -> str:
    return limits_in_words(spec.min, spec.max, spec.unit)
