"""Frames by label in, recipe out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.methods.label.check import LabelCheck, pictures_of
from depthgate.models.methods.label.network import LabelNetwork
from depthgate.models.methods.label.references import as_tables
from depthgate.models.methods.label.text import Vocabulary
from depthgate.models.recipe import CheckSpec, Recipe
from depthgate.models.view import View

from ...datasets.listing import Lazy
from ...join import made_now, recipe_with
from ...options import Options
from ...outcome import Calibration
from ...progress import Progress, counted
from ...summary import scale_in_words
from ...threshold import Expectation
from ...view import evenly
from ..fit import Fitted
from .features import LabelledPart
from .parts import joint_view, with_limits
from .references import MAX_PARTS, fit_reference
from .selection import Candidate, select_model
from .words import Meanings

MAX_NAMED = 12  # labels that the summary names
MAX_SHOWN = 8  # labels that the report shows a part of


def fit_labels(
    frames_by_label: Mapping[str, Lazy[Frame]],
    empty: Sequence[Frame],
    meanings: Meanings,
    options: Options,
    progress: Progress,
    base: Recipe | None,
) -> Calibration:
    labels = list(frames_by_label)
    vocabulary = Vocabulary(labels, meanings.vectors)
    base_checks = base.checks if base else ()
    view = base.view if base and base_checks else joint_view(frames_by_label, empty, options)
    other_checks = [check for check in base_checks if check.method != options.method]
    share_of_rate = options.false_reject / (1 + len(other_checks))

    model, why_this_model = select_model(view, frames_by_label, vocabulary, options, share_of_rate, progress)
    spec = _final_fit(model, view, vocabulary, meanings, options, progress)
    rows, unseen = model.trainer.rows, model.unseen
    by_label = [[rows.sources[row] for row in unseen.rows[unseen.labels == label]] for label in range(len(labels))]
    if view.scene.has_parts:
        spec = _with_references(spec, view, by_label, progress)
    if not base_checks:
        view = with_limits(view, [[source.part for source in sources] for sources in by_label])

    parts = len(unseen.by_part)
    left_out = (*rows.left_out, *model.misfiled)
    summary = [
        *_what_was_read(labels, parts, rows.frames_read, sum(map(len, frames_by_label.values()))),
        *view.scene.in_words(),
        *scale_in_words(view, [source.part for source in rows.sources]),
        meanings.note,
        *_beyond_limits(view, labels, by_label),
        *(f"Left out {part.origin}: {part.why}." for part in left_out),
    ]
    if model.misfiled:
        summary.append("If one of those is rightly filed, put it back with --keep NAME.")
    summary += Expectation(options.false_reject, parts, int(np.sum(unseen.by_part > spec.threshold))).in_words()
    summary += [*why_this_model, *unseen.in_words(labels, share_of_rate)]
    made = made_now(options, rows.frames_read, parts, summary, [part.origin for part in left_out])
    crops = tuple(sources[0].crop(view) for sources in by_label[:MAX_SHOWN])
    return Calibration(recipe_with(spec, view, made, base), by_label[0][0].read_frame(), crops, left_out)


def _final_fit(
    model: Candidate, view: View, vocabulary: Vocabulary, meanings: Meanings, options: Options, progress: Progress
) -> CheckSpec:
    """A head on all the rows that were kept, with the scales and the threshold of the unseen scores."""
    unseen = model.unseen
    [head] = model.trainer.fit([np.flatnonzero(model.kept)], unseen.discriminant_weight, "Final fit", progress)
    threshold = unseen.threshold(options.false_reject)
    check = LabelCheck(head.settings, vocabulary, unseen.scales, threshold)
    tables = {"meanings": meanings.vectors, **unseen.scales.tables()}
    fitted = Fitted(check, asdict(head.settings), LabelNetwork(model.extractor, head).eval(), tables)
    return fitted.spec(options, threshold, unseen.by_part, _golden_inputs(check, view, model))


def _with_references(
    spec: CheckSpec, view: View, by_label: Sequence[Sequence[LabelledPart]], progress: Progress
) -> CheckSpec:
    references = [
        fit_reference([source.crop(view) for source in evenly(sources, MAX_PARTS)], view.cutter)
        for sources in counted(by_label, "Learning each label's parts", progress)
    ]
    tables = as_tables(references) | {"reference_score": np.array([spec.threshold])}
    return replace(spec, tables=spec.tables | tables)


def _golden_inputs(check: LabelCheck, view: View, model: Candidate) -> list[tuple[Array, ...]]:
    """The best part, the worst, and the best under the next label."""
    rows, texts = model.trainer.rows, check.vocabulary.vectors
    best, *_, worst = model.unseen.rows[np.argsort(model.unseen.scores)]

    def inputs(row: int, label: int) -> tuple[Array, ...]:
        return texts[label], *pictures_of(rows.sources[row].crop(view), check.settings)

    next_label = (rows.labels[best] + 1) % len(texts)
    return [inputs(best, rows.labels[best]), inputs(worst, rows.labels[worst]), inputs(best, next_label)]


def _what_was_read(labels: Sequence[str], parts: int, frames_read: int, frames: int) -> list[str]:
    named = ", ".join(labels[:MAX_NAMED])
    if len(labels) > MAX_NAMED:
        named += f" and {len(labels) - MAX_NAMED} more"
    chosen = f", chosen evenly from {frames}" if frames_read < frames else ""
    return [f"Learned from {parts} different parts in {frames_read} frames{chosen}.", f"The labels are: {named}."]


def _beyond_limits(view: View, labels: Sequence[str], by_label: Sequence[Sequence[LabelledPart]]) -> list[str]:
    """A view that was made for one product keeps its limits, which may stop most parts of another."""
    lines = []
    for label, sources in zip(labels, by_label, strict=True):
        outside = [source for source in sources if view.limits and view.limits.breach(source.part)]
        if len(outside) > len(sources) / 2:
            fate = "and will be stopped under any label"
            lines.append(f"Parts of {label} are outside this recipe's limits of size, {fate}.")
    return lines
