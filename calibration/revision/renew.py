"""Renewing part of a recipe in seconds: its threshold, its belt plane, or its whole view. The weights stay."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.optics import CoarseGrid
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import CheckSpec, Recipe
from depthgate.models.scenes.fixture import Fixture
from depthgate.models.verdict import Reason
from depthgate.models.view import View

from ..datasets.listing import Lazy, mapped
from ..gather import gather
from ..join import at_rate
from ..options import METHOD_OPTIONS, MIN_PARTS, Options
from ..progress import Progress, counted, silent
from ..samples import Samples
from ..taught import digest_of
from ..threshold import Expectation, far_out, threshold_for
from ..view import evenly, fit_view
from ..view.pictures import PictureFormat
from ..view.plane import planes
from ..view.scene import WHOLE_REGION
from ..view.seating import with_ways_of

OPTIONS = TypeAdapter(Options)
SET_BY_HAND = "The threshold was set by hand"
SHOW_THE_TAIL = 30  # parts; fewer show only how far the scores have moved
SEATING_FRAMES = 5  # of a full fixture, show how far the camera has turned


def signed(recipe: Recipe, old: Recipe | None, who: str, change: str) -> Recipe:
    """With a first line of its summary that says what was changed, and by whom."""
    origin = f"Revised from {old.name} {old.sha[:12]} by {who}: {change}." if old else f"Made by {who}."
    return revised(recipe, origin, *recipe.made.summary)


def with_threshold(recipe: Recipe, threshold: float) -> Recipe:
    """Sets the first check's, and moves the others' in proportion."""
    if not recipe.checks:
        raise InputError(f"{recipe.name} only watches the line, and has no threshold for parts")
    was = recipe.checks[0].threshold
    first, *others = scaled_thresholds(recipe, threshold / was).checks
    first = replace(first, threshold=threshold, hand_factor=hand_factor(recipe) * threshold / was)  # exactly as asked
    checks = (first, *others)
    return revised(replace(recipe, checks=checks), f"{SET_BY_HAND}, from {was:.3g}.")


def hand_factor(recipe: Recipe) -> float:
    """By which a person has moved its threshold. A recipe of format 1 tells that only in its summary."""
    spec = recipe.checks[0]
    told = re.search(rf"{SET_BY_HAND}, from ([\d.e+-]+)\.$", "\n".join(recipe.made.summary), re.MULTILINE)
    return spec.threshold / float(told[1]) if recipe.format == 1 and told else spec.hand_factor


def scaled_thresholds(recipe: Recipe, factor: float) -> Recipe:
    """A label check beside others keeps its own: tolerance of defects is no tolerance of mix-ups."""
    count = len(recipe.checks) - 1 if recipe.needs_label and len(recipe.checks) > 1 else len(recipe.checks)
    scaled = [_with_threshold(spec, spec.threshold * factor) for spec in recipe.checks[:count]]
    return replace(recipe, checks=(*scaled, *recipe.checks[count:]))


def not_fitted(recipe: Recipe, frames: Sequence[Frame]) -> Sequence[Frame]:
    """Without those that the recipe has learned from. They score too low to say anything of a threshold."""
    fitted = set(recipe.taught.fitted)
    unseen = [index for index, frame in enumerate(frames) if digest_of(frame) not in fitted]
    if len(unseen) < MIN_PARTS:
        needs = f"a threshold needs {MIN_PARTS} good parts that {recipe.name} has not learned from"
        raise InputError(f"{needs}, and of these {len(frames)} frames there are {len(unseen)}")
    return Lazy(partial(frames.__getitem__, index) for index in unseen)


def renew_threshold(
    inspector: Inspector, good: Sequence[Frame], false_reject: float | None = None, progress: Progress = silent
) -> Recipe:
    """From good parts that the fit has not seen. A label check's follows only a change of the rate."""
    recipe = inspector.recipe
    require_good_parts_to_teach(recipe)
    was, count = recipe.made.options["false_reject"], len(recipe.checks)
    rate = false_reject or was
    scores = _scores(inspector.without_label(), good, progress)
    scores = scores[~np.any([far_out(column) for column in scores.T], axis=0)]
    checks = [at_rate(spec, was / count, rate / count) for spec in recipe.checks]
    for index, column in enumerate(scores.T):
        spec, judged = checks[index], _judged_by(checks[index], column, rate / count)
        # A recipe that does not list its frames may have learned from these, so its calibration sets a floor.
        floor = 0 if recipe.taught.fitted else min(spec.threshold, threshold_for(spec.unseen_scores, rate / count))
        checks[index] = judged if judged.threshold > floor else replace(spec, threshold=floor)
    over = int(np.sum(np.any(scores > [spec.threshold for spec in checks[: scores.shape[1]]], axis=1)))
    made = replace(recipe.made, options=recipe.made.options | {"false_reject": rate})
    moved = f"The threshold went from {recipe.checks[0].threshold:.3g} to {checks[0].threshold:.3g}."
    earlier_parts = len(_earlier_scores(recipe.checks[0], len(scores)))
    words = Expectation(rate, len(scores), over, earlier_parts).in_words()
    return revised(replace(recipe, checks=tuple(checks), made=made), moved, *words)


def renew_plane(recipe: Recipe, frames: Sequence[Frame]) -> Recipe:
    """From frames of the belt, with or without parts."""
    view, frames = recipe.view, evenly(frames, 20)
    if (old := view.plane) is None:
        raise InputError(f"{recipe.path}: was made without depth, so it has no belt plane")
    if why := view.mismatch(frames[0]):
        raise InputError(f"{frames[0].origin}: {why}; use --bind")
    found = list(planes(frames, view.region, 2 * view.step))
    if not found:
        raise InputError(f"{frames[0].origin}: the frames have no valid depth in the region")
    # Large flat parts are a plane too, and so is the floor. The right one makes the belt look as it did.
    views = [replace(view, plane=one, health=replace(view.health, distance_mm=one.distance_mm)) for one in found]
    sound = [one for one in views if np.mean([not one.detect(frame).trouble for frame in frames]) > 0.5]
    if not sound:
        trouble = next(filter(None, (views[0].detect(frame).trouble for frame in frames)))
        raise InputError(f"{frames[0].origin}: a new plane is not enough ({trouble.detail}); use --bind")
    new = sound[0].plane or old
    degrees = math.degrees(math.acos(min(float(np.dot(old.normal, new.normal)), 1)))
    moved = f"The belt's plane moved by {new.distance_mm - old.distance_mm:+.1f} mm and {degrees:.2f} degrees."
    return revised(replace(recipe, view=sound[0]), moved)


def renew_view(recipe: Recipe, samples: Samples, **changes: Any) -> Recipe:
    """For another camera, or one that has moved. The crop and the part's limits are in millimetres, and stay.

    `changes` are to the Options that it was made with.
    """
    colour_bits = PictureFormat.of(samples.good[:1], samples.good, recipe.view.colour_bits).colour_bits
    old = replace(recipe.view, colour_bits=colour_bits)
    samples = replace(samples, good=mapped(old.conformed, samples.good))
    first = samples.good[0]
    if (old.uses_colour, old.uses_depth) != (first.colour is not None, first.depth is not None):
        raise InputError(f"{first.origin}: unlike {recipe.name} in whether it has colour and depth; it needs a new fit")
    if first.size != old.size and not old.uses_depth:
        raise InputError(f"{first.origin}: {old.mismatch(first)}, and without depth that needs a new fit")
    changes = options_for_camera(recipe, first.size, changes)
    asked = replace(options_of(recipe), colour_bits=colour_bits, **changes)
    roi = Window(*asked.roi) if asked.roi else None
    kind = asked.scene or (None if old.scene.has_parts else WHOLE_REGION)
    view = fit_view(samples.good, empty_for(recipe, samples), roi, kind, cell=asked)
    view = _as_keen(view, old) if recipe.needs_label else view
    options = recipe.made.options | changes
    if view.scene.has_parts != old.scene.has_parts:
        raise InputError(f"{first.origin}: shows another kind of scene than {recipe.name}, and needs a new fit")
    if not view.scene.has_parts and _tile_size(view) != _tile_size(old):
        raise InputError(f"{first.origin}: another size of region changes the tiles of a surface, and needs a new fit")
    renewed = replace(view, cutter=old.cutter, limits=old.limits, step_mm=old.step_mm)
    if isinstance(old.scene, Fixture) and isinstance(view.scene, Fixture):
        seated = with_ways_of(old.scene, renewed, view.scene, evenly(samples.good, SEATING_FRAMES))
        renewed = replace(renewed, scene=seated)
    return revised(replace(recipe, view=renewed, made=replace(recipe.made, options=options)), "The view is new.")


def _tile_size(view: View) -> tuple[int, ...]:
    return tuple(view.scene.survey(view, CoarseGrid(None, None)).parts[0].box[2:])


def _as_keen(view: View, old: View) -> View:
    """A capture shows one product, and the smaller, lower or darker ones of other labels must still be found."""
    if view.belt and old.belt and view.belt.by == old.belt.by:
        part_px = min(view.belt.part_px, old.belt.part_px * math.prod(view.size) / math.prod(old.size))
        view = replace(
            view, scene=replace(view.belt, part_px=part_px, contrast=min(view.belt.contrast, old.belt.contrast))
        )
    return replace(view, health=replace(view.health, any_light=True, contrast=0)) if old.health.any_light else view


def options_for_camera(recipe: Recipe, frame_size: tuple[int, int], changes: dict[str, Any]) -> dict[str, Any]:
    """The changes to its options. Those that are in pixels do not hold at another resolution."""
    return changes if frame_size == recipe.view.size else {"roi": None, "origin_px": None} | changes


def require_good_parts_to_teach(recipe: Recipe) -> None:
    if len(recipe.checks) == recipe.needs_label:
        raise InputError(f"{recipe.name} learns from labelled folders or clips; use `depthgate calibrate`")


def options_of(recipe: Recipe, spec: CheckSpec | None = None) -> Options:
    """For another calibration of the product, or of one check. One frame a part shows no travel, so x stays."""
    own = {name: spec.options[name] for name in ("method", "size", *METHOD_OPTIONS)} if spec and spec.options else {}
    again = {"shots": None, "keep": (), "scene": scene_of(recipe), "colour_bits": recipe.view.colour_bits}
    options = OPTIONS.validate_python(recipe.made.options | own | again)
    layout = recipe.view.layout
    is_assumed = not (layout.travel_known or layout.travel_degrees or recipe.view.step_mm)
    return replace(options, travel_degrees=None if is_assumed else layout.travel_degrees)


def scene_of(recipe: Recipe) -> str | None:
    """As it was asked for, where the frames left doubt: naming a kind would cut tiles, or leave the ground unseen."""
    view = recipe.view
    in_doubt = not view.scene.has_parts or (view.belt and view.belt.mark_limits is not None)
    return recipe.made.options["scene"] if in_doubt else view.scene.kind


def empty_for(recipe: Recipe, samples: Samples) -> Sequence[Frame]:
    """The empty frames, which a scene that was learned from them cannot do without."""
    if not samples.empty and (what := recipe.view.scene.learned_empty):
        raise InputError(f"{recipe.name} needs frames of the empty {what} too; let it run empty as the capture starts")
    return samples.empty


def _scores(inspector: Inspector, good: Sequence[Frame], progress: Progress) -> Array:
    """(parts, checks). A part that was seen several times counts once, by its worst frame."""
    examples = gather(inspector.recipe.view, good, progress).examples
    by_part: dict[int, list[list[float]]] = {}
    unfit = ""
    for example in counted(examples, "Scoring parts", progress):
        [finding] = inspector.judge(good[example.frame], [example.part])
        if finding.reason in (Reason.OK, Reason.ANOMALY, Reason.OUT_OF_TOLERANCE):
            by_part.setdefault(example.same_as, []).append([check.score for check in finding.checks])
        else:
            unfit = f"; of another, {finding.detail}"
    if len(by_part) < MIN_PARTS:
        needs = f"this needs {MIN_PARTS} different good parts of {inspector.recipe.name}"
        raise InputError(f"{good[0].origin}: {needs}, and found {len(by_part)}{unfit}")
    return np.array([np.max(own, axis=0) for own in by_part.values()])


def _judged_by(spec: CheckSpec, scores: Array, false_reject: float) -> CheckSpec:
    earlier = _earlier_scores(spec, len(scores))
    if len(earlier):
        scores = np.append(scores, earlier * np.median(scores) / np.median(earlier))
    return replace(_with_threshold(spec, threshold_for(scores, false_reject)), unseen_scores=scores, hand_factor=1.0)


def _earlier_scores(spec: CheckSpec, new_parts: int) -> Array:
    """The calibration's scores that also set a threshold from this many new parts."""
    return spec.unseen_scores if new_parts < SHOW_THE_TAIL else np.empty(0)


def _with_threshold(spec: CheckSpec, threshold: float) -> CheckSpec:
    """The marks that its calibration stopped are no longer proven under a higher one."""
    return replace(spec, threshold=threshold, marks=spec.marks if threshold <= spec.threshold else {})


def revised(recipe: Recipe, *summary: str) -> Recipe:
    """Made now, with this summary."""
    at = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return replace(recipe, made=replace(recipe.made, at=at, summary=summary))
