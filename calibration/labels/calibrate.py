"""Frames by label in, recipe out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch

from depthgate.models.arrays import Array
from depthgate.models.checks.label import LabelCheck, Settings, pictures_of
from depthgate.models.checks.label_text import Vocabulary
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.networks.label import Extractor, LabelNetwork
from depthgate.models.recipe import CheckSpec, Recipe
from depthgate.models.view import View

from ..calibrate import LEAST_DISTINCT, Calibration, asked_for
from ..datasets.listing import Lazy
from ..fit.label import LabelFit, encoded, pretrained
from ..fit.label_loss import WITHIN
from ..fit.lesson import Fitted
from ..gather import Example, LeftOut
from ..join import made_now, recipe_with
from ..options import LEAST_PARTS, Options
from ..progress import Progress, counted
from ..threshold import Expectation, threshold_for
from .parts import copies_of, joint_view, parts_of, with_limits
from .unseen import Rows, Unseen, cross_fitted
from .words import Meanings

ENCODER = "resnet18.a1_in1k"
SIDES = {"tiny": 64, "small": 96, "medium": 128, "full": 192}
MOST_ROWS = 6000  # crops and their copies, past which no more copies are made
MOST_NAMED = 12  # labels, in the summary


@dataclass(frozen=True, eq=False)
class Shelf:
    """The parts of every label, and their features. Each row has the example that it is, or is a copy of."""

    examples: Sequence[Example]
    rows: Rows
    groups: Sequence[torch.Tensor]
    left_out: Sequence[LeftOut]
    frames: int


def calibration_of(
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
    shelf = _shelved(view, frames, extractor, progress)
    within = 0 if "within" in options.without else WITHIN
    fit = LabelFit(extractor.settings, shelf.groups, shelf.rows.labels, vocabulary.vectors, options.epochs, within)
    unseen, kept, misfiled = _sorted_out(fit, shelf, options, progress)
    [head] = fit.heads([np.flatnonzero(kept)], "Final fit", progress)
    check = LabelCheck(fit.settings, vocabulary, unseen.scales, threshold_for(unseen.by_part, options.false_reject))
    spec = _spec(check, LabelNetwork(extractor, head).eval(), meanings, shelf, unseen, options)
    by_label = [[shelf.examples[row] for row in unseen.rows[unseen.labels == own]] for own in range(len(labels))]
    if not keeps_view:
        view = with_limits(view, [[one.part for one in own] for own in by_label])
    left_out, parts = (*shelf.left_out, *misfiled), len(unseen.by_part)
    summary = (
        *_found(labels, parts, shelf.frames, sum(map(len, frames.values()))),
        *view.scene.in_words(),
        meanings.note,
        *_beyond_limits(view, labels, by_label),
        *(f"Left out {one.origin}: {one.why}." for one in left_out),
        *["If one of those is rightly filed, put it back with --keep NAME."] * bool(misfiled),
        *Expectation(options.false_reject, parts, int(np.sum(unseen.by_part > spec.threshold))).in_words(),
        *unseen.in_words(labels, spec.threshold),
    )
    made = made_now(options, shelf.frames, parts, summary, [one.origin for one in left_out])
    shown = next(frame for frame in frames[labels[0]] if frame.origin == by_label[0][0].origin)
    crops = tuple(replace(own[0].crop, label=label) for label, own in zip(labels, by_label, strict=True))
    return Calibration(recipe_with(spec, view, made, base), shown, crops[:8], left_out)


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


def _shelved(view: View, frames: Mapping[str, Lazy[Frame]], extractor: Extractor, progress: Progress) -> Shelf:
    examples: list[Example] = []
    left_out: list[LeftOut] = []
    labels, real, groups, read = [], [], [], 0
    for index, (label, own) in enumerate(counted(list(frames.items()), "Encoding parts", progress)):
        found, unfit, count = parts_of(view, own, len(frames))
        if len(found) < LEAST_PARTS:
            raise InputError(f"{own[0].origin}: each label needs {LEAST_PARTS} parts, and {label} has {len(found)}")
        crops = [one.crop for one in found]
        crops += copies_of(view.cutter, crops[:], MOST_ROWS // len(frames))
        groups.append(encoded(extractor, crops))
        examples += _numbered(found, first=len(examples)) * (len(crops) // len(found))
        labels += [index] * len(crops)
        real += [row < len(found) for row in range(len(crops))]
        left_out, read = left_out + unfit, read + count
    rows = Rows(np.array(labels), np.array([one.same_as for one in examples]), np.array(real))
    return Shelf(examples, rows, [torch.cat(same) for same in zip(*groups, strict=True)], left_out, read)


def _numbered(examples: Sequence[Example], first: int) -> list[Example]:
    """Where a label has hardly any different parts, each frame has to stand in for one."""
    _, numbers = np.unique([one.same_as for one in examples], return_inverse=True)
    if numbers.max() + 1 < LEAST_DISTINCT:
        numbers = np.arange(len(examples))
    return [replace(one, same_as=first + int(number)) for one, number in zip(examples, numbers, strict=True)]


def _sorted_out(
    fit: LabelFit, shelf: Shelf, options: Options, progress: Progress
) -> tuple[Unseen, Array, list[LeftOut]]:
    """One part in the wrong folder would lift the threshold over every mix-up. Also gives the rows that are kept."""
    rows, names = shelf.rows, fit.settings.labels
    unseen = cross_fitted(fit, rows, np.ones(len(rows.labels), bool), progress)
    vouched = [one.same_as for one in shelf.examples if options.keep and asked_for(one, options.keep)]
    kept = ~np.isin(rows.parts, np.setdiff1d(unseen.misfiled(), vouched))
    for label in range(len(names)):  # a label is not given up, however poorly it is told from another
        kept[rows.labels == label] |= len(np.unique(rows.parts[kept & (rows.labels == label)])) < LEAST_PARTS
    left_out = [
        LeftOut(shelf.examples[row].origin, why, shelf.examples[row].crop)
        for at, row in enumerate(unseen.rows)
        if not kept[row] and (why := unseen.doubt(at, names))
    ]
    return cross_fitted(fit, rows, kept, progress) if left_out else unseen, kept, left_out


def _spec(
    check: LabelCheck, graph: LabelNetwork, meanings: Meanings, shelf: Shelf, unseen: Unseen, options: Options
) -> CheckSpec:
    """The golden parts are the best, the worst, and the best under the next label."""
    best, worst = (int(unseen.rows[at]) for at in (unseen.scores.argmin(), unseen.scores.argmax()))
    texts, labels = check.vocabulary.vectors, shelf.rows.labels
    golden = [
        (texts[(labels[row] + step) % len(texts)], *pictures_of(shelf.examples[row].crop, check.settings))
        for row, step in ((best, 0), (worst, 0), (best, 1))
    ]
    fitted = Fitted(check, asdict(check.settings), graph, {"meanings": meanings.vectors, **check.scales.tables()})
    return fitted.spec(options, check.threshold, unseen.by_part, golden)


def _found(labels: Sequence[str], parts: int, read: int, frames: int) -> list[str]:
    named = ", ".join(labels[:MOST_NAMED]) + f" and {len(labels) - MOST_NAMED} more" * (len(labels) > MOST_NAMED)
    chosen = f", chosen evenly from {frames}" * (read < frames)
    return [f"Learned from {parts} different parts in {read} frames{chosen}.", f"The labels are: {named}."]


def _beyond_limits(view: View, labels: Sequence[str], by_label: Sequence[Sequence[Example]]) -> list[str]:
    """A view that was made for one product keeps its limits, which may stop another whatever its label."""
    return [
        f"Parts of {label} are outside this recipe's limits of size, and will be stopped under any label."
        for label, own in zip(labels, by_label, strict=True)
        if view.limits and np.mean([view.limits.breach(one.part) is not None for one in own]) > 0.5
    ]
