"""Samples in, recipe out."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.geometry.crop import Crop
from depthgate.models.geometry.layout import Layout
from depthgate.models.recipe import CheckSpec, Recipe
from depthgate.models.resolution import Resolution
from depthgate.models.view import View

from .gather import MIN_DISTINCT, Example, LeftOut, asked_for, gather
from .join import made_now, recipe_with
from .methods.fit import Fit, FitInput
from .methods.table import check_for_good_parts
from .options import MIN_PARTS, Options
from .outcome import Calibration
from .progress import Progress, silent
from .samples import Samples
from .threshold import Expectation, far_out, threshold_for
from .view import fit_limits, view_for

__all__ = ["Options", "calibrate"]


def calibrate(
    data: Samples,
    options: Options = Options(),  # noqa: B008
    progress: Progress | None = None,
    base: Recipe | None = None,
    earlier: Recipe | None = None,
) -> Calibration:
    """A new recipe, or `base` with one more check. A check may learn from the one that it replaces in either recipe."""
    progress = progress or silent
    check_for_good_parts(options)
    fit_for = import_module(f".methods.{options.method}.fit", __package__).fit_for
    good = data.good[: options.shots] if options.shots else data.good
    if not len(good):
        raise InputError("there are no frames of good parts to calibrate on")
    keeps_view = base is not None and bool(base.checks)
    view = base.view if base and keeps_view else view_for(good, data.empty, options)
    examples, left_out, empty = gather(view, good, progress)
    view, examples, misfits = _within_limits(view, examples, options.keep, refit=not keeps_view)
    if len(examples) < MIN_PARTS:
        raise InputError(f"{good[0].origin}: calibration needs {MIN_PARTS} good parts, and found {len(examples)}")
    before = (spec for old in (earlier, base) if old for spec in old.checks if spec.method == options.method)
    fit_input = FitInput(view, [example.crop for example in examples], options, progress, data.bad, next(before, None))
    spec, notes, kept, odd = _fit_check(fit_for(fit_input), examples, options)
    left_out += misfits + odd
    parts, scores = len({example.same_as for example in kept}), spec.unseen_scores
    expectation = Expectation(options.false_reject, min(parts, len(scores)), int(np.sum(scores > spec.threshold)))
    summary = (
        *_found(view, len(good), empty, parts, len(kept), left_out),
        *Resolution.of(view, options.fps, options.exposure_us).in_words(),
        *notes,
        *expectation.in_words(),
    )
    made = made_now(options, len(good), parts, summary, [one.origin for one in left_out])
    recipe = recipe_with(spec, view, made, base)
    return Calibration(recipe, good[kept[0].frame], tuple(example.crop for example in kept[:8]), tuple(left_out))


def _within_limits(
    view: View, examples: list[Example], keep: Sequence[str], refit: bool
) -> tuple[View, list[Example], list[LeftOut]]:
    """Set the gross limits and the spot from all the parts, and leave out those that break the limits."""
    if view.limits is None:
        return view, examples, []
    vouched = [one.part for one in examples if asked_for(one, keep)]
    limits = fit_limits([one.part for one in examples], vouched) if refit else view.limits
    breaches = [(one, limits.breach(one.part)) for one in examples]
    sound = [one for one, breach in breaches if not breach]
    misfits = [LeftOut(one.origin, breach[1], one.crop) for one, breach in breaches if breach]
    return replace(view, limits=limits).seen_at([one.part for one in sound]) if refit else view, sound, misfits


def _fit_check(
    fit: Fit, examples: list[Example], options: Options
) -> tuple[CheckSpec, Sequence[str], list[Example], list[LeftOut]]:
    """Cross-fit, so that every part both teaches the model and, unseen, sets the threshold."""
    _, part_of = np.unique([example.same_as for example in examples], return_inverse=True)
    if part_of.max() + 1 < MIN_DISTINCT:
        part_of = np.arange(len(examples))
    count = part_of.max() + 1
    folds = min(count, 3 if count > 25 else 5)
    scores = fit.unseen_scores([np.flatnonzero(part_of % folds == fold) for fold in range(folds)])
    by_part = np.array([scores[part_of == part].max() for part in range(count)])
    scored, odd = ~np.isnan(by_part), np.zeros(count, bool)
    odd[scored] = far_out(by_part[scored]) & (scored.sum() > 2)  # of two, neither can be told to be the odd one
    odd[part_of[[asked_for(example, options.keep) for example in examples]]] = False
    kept, unseen = np.flatnonzero(~odd[part_of]), by_part[scored & ~odd]
    fitted = fit.final(kept)
    golden = [fitted.check.prepare(crop) for crop in _golden(examples, scores)]
    spec = fitted.spec(options, threshold_for(unseen, options.false_reject), unseen, golden)
    usual = np.nanmedian(by_part)
    left_out = [
        LeftOut(example.origin, f"it scores {score:.1f}, where a usual part scores {usual:.1f}", example.crop)
        for example, score, part in zip(examples, scores, part_of, strict=True)
        if odd[part]
    ]
    return spec, fitted.notes, [examples[index] for index in kept], left_out


def _golden(examples: Sequence[Example], scores: Array) -> list[Crop]:
    """The best and the worst part, and one with a square cut out: an engine that returns constants misses one."""
    best, worst = (examples[int(index)].crop for index in (np.nanargmin(scores), np.nanargmax(scores)))

    def marked(picture: Array | None) -> Array | None:
        if picture is None:
            return None
        picture, (row, column) = picture.copy(), np.array(picture.shape[:2]) // 2
        square = picture[row - 6 : row + 6, column - 6 : column + 6]
        square[:] = square ^ 128 if picture.dtype == np.uint8 else square * 0.7
        return picture

    return [best, worst, replace(best, colour=marked(best.colour), shape=marked(best.shape))]


def _found(view: View, frames: int, empty: int, parts: int, crops: int, left_out: Sequence[LeftOut]) -> list[str]:
    width, height = view.cutter.size
    scale = f"{view.cutter.pixel:.2f} " + ("mm" if view.uses_depth else "camera pixels")
    lines = [f"Learned from {parts} different good part{'s' * (parts > 1)} in {frames} frames.", *view.scene.in_words()]
    lines.append(f"The crop is {width}x{height} pixels of {scale}.")
    if view.uses_depth and (view.layout != Layout() or view.step_mm):
        lanes = f", with {len(view.layout.lanes_mm) - 1} lanes across it" if view.layout.lanes_mm else ""
        lines.append(f"x runs at {view.layout.travel_degrees:.0f} degrees in the picture (0 right, 90 down){lanes}.")
    if any(view.cutter.slip_mm):
        lines.append(f"Colour slips {np.hypot(*view.cutter.slip_mm):.1f} mm from shape, which is corrected.")
    if crops > parts * view.tiles:
        lines.append("Frames that show the same part again were used, but counted once.")
    if empty:
        lines.append(f"{empty} of the frames showed no whole part.")
    lines += [f"Left out {one.origin}: {one.why}." for one in left_out]
    if any(one.crop for one in left_out):
        lines.append("If one of those is a good part, put it back with --keep NAME.")
    return lines
