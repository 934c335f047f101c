"""Samples in, recipe out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop
from depthgate.models.recipe import Recipe
from depthgate.models.resolution import Resolution, marks_in_words
from depthgate.models.view import View

from .datasets.listing import Lazy, mapped
from .gather import MIN_DISTINCT, Example, Gathered, LeftOut, asked_for
from .join import made_now, recipe_with
from .methods.fit import Fit, FitInput, ScoresUnseen
from .methods.measure.fit import fit_measurements
from .methods.measure.plan import Plan
from .methods.table import check_for_good_parts
from .options import MIN_PARTS, Options
from .outcome import Calibration
from .progress import Progress, silent
from .proof import Proof
from .replay import replayed, require_few_stopped, sound_view
from .samples import Samples
from .summary import findings_in_words
from .taught import after_fit
from .threshold import Expectation, far_out, threshold_for, with_headroom
from .view import evenly

__all__ = ["Options", "calibrate"]

MARKED_PARTS = 12  # that the made marks are spread over


def calibrate(
    data: Samples,
    options: Options = Options(),  # noqa: B008
    progress: Progress | None = None,
    base: Recipe | None = None,
    earlier: Recipe | None = None,
    measure: Plan | None = None,
) -> Calibration:
    """A new recipe, or `base` with one more check. A check may learn from the one that it replaces in either recipe.

    Their measurements are carried over, unless `measure` gives others.
    """
    progress = progress or silent
    check_for_good_parts(options)
    good = data.good[: options.shots] if options.shots else data.good
    gathered = _gathered(good, data.empty, options, progress, base)
    view, examples = gathered.view, gathered.examples
    good, bad = mapped(view.conformed, good), mapped(lambda case: case.conformed(view), data.bad)
    measuring = fit_measurements(gathered, good, measure, base or earlier)  # first, so that a wrong region costs no fit

    replaced = (spec for old in (earlier, base) if old for spec in old.checks if spec.method == options.method)
    crops = [example.crop for example in examples]
    fit_for = import_module(f".methods.{options.method}.fit", __package__).fit_for
    fit: Fit = fit_for(FitInput(view, crops, options, progress, bad, next(replaced, None)))
    unseen = cross_fit(fit, examples, options.keep)
    gathered = replace(gathered, examples=[examples[i] for i in unseen.kept], left_out=gathered.left_out + unseen.odd)
    threshold, marks = threshold_for(unseen.by_part, options.false_reject / unseen.taught_share), {}
    if isinstance(fit, ScoresUnseen):
        proof = _proof(fit, view, good, examples, unseen)
        threshold = with_headroom(threshold, len(unseen.by_part), proof.small_mark_score())
        if why := proof.why_blind(threshold):
            raise InputError(f"{good[0].origin}: {why}")
        marks = proof.smallest_stopped(threshold)
    is_over = unseen.by_part > threshold
    require_few_stopped(gathered, options, int(np.sum(is_over & ~unseen.vouched)))

    fitted = fit.final(unseen.kept)
    golden = [fitted.check.prepare(crop) for crop in _golden(examples, unseen.scores)]
    spec = fitted.spec(options, threshold, unseen.by_part, golden)
    parts = len({example.same_as for example in gathered.examples})
    summary = (
        *findings_in_words(gathered, len(good), parts),
        *Resolution.of(view, options.fps, options.exposure_us).in_words(),
        *marks_in_words(marks, view),
        *fitted.notes,
        *Expectation(options.false_reject, min(parts, len(unseen.by_part)), int(is_over.sum())).in_words(),
        *measuring.in_words(),
    )
    made = made_now(options, len(good), parts, summary, [frame.origin for frame in gathered.left_out])
    recipe = measuring.put_in(recipe_with(replace(spec, marks=marks), view, made, base))
    learned_from = sorted({example.frame for example in gathered.examples})
    recipe = after_fit(recipe, Lazy(partial(good.__getitem__, index) for index in learned_from))
    shown = tuple(example.crop for example in gathered.examples[:8])
    return Calibration(recipe, good[gathered.examples[0].frame], shown, tuple(gathered.left_out))


def _gathered(
    good: Sequence[Frame], empty: Sequence[Frame], options: Options, progress: Progress, base: Recipe | None
) -> Gathered:
    if not len(good):
        raise InputError("there are no frames of good parts to calibrate on")
    if base and base.checks:
        gathered = replayed(base.view, good, options, progress, refit=False)
    else:
        gathered = sound_view(good, empty, options, progress)
    require_few_stopped(gathered, options)
    if len(gathered.examples) < MIN_PARTS:
        raise InputError(
            f"{good[0].origin}: calibration needs {MIN_PARTS} good parts, and found {len(gathered.examples)}"
        )
    return gathered


@dataclass(frozen=True, eq=False)
class Unseen:
    """What the good parts score by fits that did not see them."""

    scores: Array  # of each example; NaN where a costly fit gave none
    kept: Array  # the indices of the examples to learn from
    by_part: Array  # the highest score of each part that is kept and was scored
    vouched: Array  # for each of those parts, whether --keep names it
    odd: list[LeftOut]  # those that score far beyond the rest
    # Of the parts, that each fold learned from. A new look is that much rarer to the final fit, which learns from all.
    taught_share: float


def cross_fit(fit: Fit, examples: Sequence[Example], keep: Sequence[str]) -> Unseen:
    """In folds, so that every part both teaches the model and, unseen, sets the threshold."""
    _, part_of = np.unique([example.same_as for example in examples], return_inverse=True)
    if part_of.max() + 1 < MIN_DISTINCT:
        part_of = np.arange(len(examples))
    count = part_of.max() + 1
    folds = min(count, 3 if count > 25 else 5)
    scores = fit.unseen_scores([np.flatnonzero(part_of % folds == fold) for fold in range(folds)])
    by_part = np.array([scores[part_of == part].max() for part in range(count)])
    scored, odd = ~np.isnan(by_part), np.zeros(count, bool)
    if scored.sum() > 2:  # of two, neither can be told to be the odd one
        odd[scored] = far_out(by_part[scored])
    vouched = np.isin(np.arange(count), part_of[[asked_for(example, keep) for example in examples]])
    odd &= ~vouched
    usual = np.nanmedian(by_part)
    left_out = [
        LeftOut(example.origin, f"it scores {score:.1f}, where a usual part scores {usual:.1f}", example.crop)
        for example, score, part in zip(examples, scores, part_of, strict=True)
        if odd[part]
    ]
    counted = scored & ~odd
    return Unseen(scores, np.flatnonzero(~odd[part_of]), by_part[counted], vouched[counted], left_out, 1 - 1 / folds)


def _proof(fit: ScoresUnseen, view: View, good: Sequence[Frame], examples: Sequence[Example], unseen: Unseen) -> Proof:
    """On the more ordinary parts, so that it is the mark that stops them."""
    ordinary = unseen.scores <= np.nanquantile(unseen.scores, 0.7)
    chosen = evenly(np.flatnonzero(ordinary).tolist(), MARKED_PARTS)

    def score(crops: Sequence[tuple[int, Crop]]) -> Sequence[float]:
        return fit.scores_unseen([(chosen[source], crop) for source, crop in crops])

    return Proof.of(view, [(good[examples[index].frame], examples[index].part) for index in chosen], score)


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
