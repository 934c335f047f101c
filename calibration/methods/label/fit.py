"""Frames by label in, recipe out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.methods.label.check import LabelCheck, Settings, pictures_of
from depthgate.models.methods.label.network import LabelNetwork
from depthgate.models.methods.label.text import Vocabulary
from depthgate.models.recipe import Recipe
from depthgate.models.view import View

from ...datasets.listing import Lazy
from ...gather import LeftOut
from ...join import made_now, recipe_with
from ...options import MIN_PARTS, Options
from ...outcome import Calibration
from ...progress import Progress
from ...threshold import Expectation, threshold_for
from ..fit import Fitted
from .features import Filed, Shelf, shelved
from .parts import joint_view, with_limits
from .training import LabelFit, pretrained
from .unseen import Unseen, cross_fitted
from .words import Meanings

ENCODER = "resnet18.a1_in1k"
SIDES = {"tiny": 64, "small": 96, "medium": 128, "full": 192}
MAX_ROUNDS = 3  # of leaving out misfiled parts
MAX_NAMED = 12  # labels, in the summary


def fit_labels(
    frames: Mapping[str, Lazy[Frame]],
    empty: Sequence[Frame],
    meanings: Meanings,
    options: Options,
    progress: Progress,
    base: Recipe | None,
) -> Calibration:
    labels = list(frames)
    vocabulary, keeps_view = Vocabulary(labels, meanings.vectors), base is not None and bool(base.checks)
    view = base.view if base and keeps_view else joint_view(frames, empty, options)
    extractor = pretrained(_settings(view, labels, vocabulary, options))
    shelf, groups = shelved(view, frames, extractor, options.keep, progress)
    fit = LabelFit(extractor.settings, groups, shelf.rows.labels, vocabulary.vectors, options)
    unseen, kept, misfiled = _sorted_out(fit, shelf, view, progress)
    [head] = fit.heads([np.flatnonzero(kept)], "Final fit", progress)

    threshold, scores = threshold_for(unseen.by_part, options.false_reject), unseen.by_part
    check = LabelCheck(fit.settings, vocabulary, unseen.scales, threshold)
    tables = {"meanings": meanings.vectors, **check.scales.tables()}
    fitted = Fitted(check, asdict(fit.settings), LabelNetwork(extractor, head).eval(), tables)
    spec = fitted.spec(options, threshold, scores, _golden(check, view, shelf, unseen))
    by_label = [[shelf.filed[row] for row in unseen.rows[unseen.labels == own]] for own in range(len(labels))]
    view = view if keeps_view else with_limits(view, [[one.part for one in own] for own in by_label])

    others = [one for one in (base.checks if base else ()) if one.method != "label"]  # which share the rate
    left_out = (*shelf.left_out, *misfiled)
    summary = (
        *_found(labels, len(scores), shelf.frames, sum(map(len, frames.values()))),
        *view.scene.in_words(),
        meanings.note,
        *_beyond_limits(view, labels, by_label),
        *(f"Left out {one.origin}: {one.why}." for one in left_out),
        *["If one of those is rightly filed, put it back with --keep NAME."] * bool(misfiled),
        *Expectation(options.false_reject, len(scores), int(np.sum(scores > threshold))).in_words(),
        *unseen.in_words(labels, threshold_for(scores, options.false_reject / (1 + len(others)))),
    )
    made = made_now(options, shelf.frames, len(scores), summary, [one.origin for one in left_out])
    crops = tuple(own[0].crop(view) for own in by_label[:8])
    return Calibration(recipe_with(spec, view, made, base), by_label[0][0].read(), crops, left_out)


def _settings(view: View, labels: Sequence[str], vocabulary: Vocabulary, options: Options) -> Settings:
    """A small picture is enlarged about twice, and no more."""
    return Settings(
        labels=tuple(labels),
        encoder=(options.encoder or ENCODER).removeprefix("timm/"),
        side=min(SIDES[options.size], 32 * max(round(max(view.region[2:]) / 16), 2)),
        colour=view.uses_colour,
        depth=view.uses_depth,
        top_mm=view.cutter.top_mm,
        noise=view.cutter.noise_mm / view.cutter.top_mm,
        text_width=vocabulary.vectors.shape[1],
        nearest="neighbours" not in options.without,
    )


def _sorted_out(fit: LabelFit, shelf: Shelf, view: View, progress: Progress) -> tuple[Unseen, Array, list[LeftOut]]:
    """One part in the wrong folder would lift the threshold over every mix-up. Also gives the rows that are kept."""
    rows, left_out = shelf.rows, []
    kept, vouched = np.ones(len(rows.labels), bool), rows.parts[[one.vouched for one in shelf.filed]]
    unseen = cross_fitted(fit, rows, kept, progress)
    for _ in range(MAX_ROUNDS):  # the worst first, as they also raise the scores of sound parts
        odd = np.isin(rows.parts, np.setdiff1d(unseen.misfiled(), vouched))
        for label in np.unique(rows.labels[odd]):  # a label is not given up, however poorly it is told from another
            own = rows.labels == label
            odd[own] &= len(np.unique(rows.parts[own & kept & ~odd])) >= MIN_PARTS
        if not odd.any():
            break
        doubts = (
            (shelf.filed[row], unseen.doubt(at, fit.settings.labels)) for at, row in enumerate(unseen.rows) if odd[row]
        )
        left_out += [LeftOut(one.origin, why, one.crop(view)) for one, why in doubts]
        kept &= ~odd
        unseen = cross_fitted(fit, rows, kept, progress)
    return unseen, kept, left_out


def _golden(check: LabelCheck, view: View, shelf: Shelf, unseen: Unseen) -> list[tuple[Array, ...]]:
    """The best part, the worst, and the best under the next label."""
    best, worst = (int(unseen.rows[at]) for at in np.argsort(unseen.scores)[[0, -1]])
    texts, labels = check.vocabulary.vectors, shelf.rows.labels
    return [
        (texts[(labels[row] + step) % len(texts)], *pictures_of(shelf.filed[row].crop(view), check.settings))
        for row, step in ((best, 0), (worst, 0), (best, 1))
    ]


def _found(labels: Sequence[str], parts: int, read: int, frames: int) -> list[str]:
    named = ", ".join(labels[:MAX_NAMED]) + f" and {len(labels) - MAX_NAMED} more" * (len(labels) > MAX_NAMED)
    chosen = f", chosen evenly from {frames}" * (read < frames)
    return [f"Learned from {parts} different parts in {read} frames{chosen}.", f"The labels are: {named}."]


def _beyond_limits(view: View, labels: Sequence[str], by_label: Sequence[Sequence[Filed]]) -> list[str]:
    """A view that was made for one product keeps its limits, which may stop another whatever its label."""
    return [
        f"Parts of {label} are outside this recipe's limits of size, and will be stopped under any label."
        for label, own in zip(labels, by_label, strict=True)
        if view.limits and np.mean([view.limits.breach(one.part) is not None for one in own]) > 0.5
    ]
