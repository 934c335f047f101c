"""Choosing the cheapest model that tells the labels apart, by how it does on parts that it did not see."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.methods.label.features import Extractor
from depthgate.models.methods.label.text import Vocabulary
from depthgate.models.view import View

from ...datasets.listing import Lazy
from ...gather import LeftOut
from ...options import MIN_PARTS, Options
from ...progress import Progress
from .encoders import FAST_ENCODER, STRONG_ENCODER, STRONGEST_ENCODER, extractor_for
from .features import FeatureRows, encode_labels
from .training import DISCRIMINANT_WEIGHT, HeadTrainer
from .unseen import UnseenScores, cross_fit

MAX_ROUNDS = 3  # of leaving out misfiled parts
# Shares of the mix-ups that are stopped. The discriminant costs nothing, so any clear gain takes it.
MIN_DISCRIMINANT_GAIN = 0.01
# Each encoder is several times as slow as the one before. It is tried only if that one stops less than this share.
TRIED_UNDER = {STRONG_ENCODER: 0.95, STRONGEST_ENCODER: 0.90}
MIN_ENCODER_GAIN = 0.03


@dataclass(frozen=True, eq=False)
class Candidate:
    """One encoder, cross-fitted."""

    extractor: Extractor
    trainer: HeadTrainer
    unseen: UnseenScores
    kept: Array  # (rows,) bool
    misfiled: list[LeftOut]


def select_model(
    view: View,
    frames_by_label: Mapping[str, Lazy[Frame]],
    vocabulary: Vocabulary,
    options: Options,
    false_reject: float,
    progress: Progress,
) -> tuple[Candidate, list[str]]:
    """The model to use at this check's share of the false-reject rate, and sentences on why."""

    def load(encoder: str) -> Extractor:
        return extractor_for(encoder, view, list(frames_by_label), vocabulary, options)

    def cross_fitted(extractor: Extractor) -> Candidate:
        rows = encode_labels(view, frames_by_label, extractor, options.keep, progress)
        trainer = HeadTrainer(extractor.settings, rows, vocabulary.vectors, options)
        unseen, kept, misfiled = _without_misfiled(trainer, view, progress)
        if "discriminant" not in options.without:
            unseen = with_discriminant_if_better(unseen, false_reject)
        return Candidate(extractor, trainer, unseen, kept, misfiled)

    model = cross_fitted(load(options.encoder or FAST_ENCODER))
    notes: list[str] = []
    if options.encoder or options.size == "tiny":
        return model, notes
    for encoder, tried_under in TRIED_UNDER.items():
        stopped = model.unseen.mix_ups_stopped(false_reject)
        if stopped >= tried_under:
            break
        shortfall = f"{model.extractor.settings.encoder} stopped {stopped:.0%} of mix-ups"
        try:
            extractor = load(encoder)
        except InputError as error:
            notes.append(f"{shortfall}. A stronger one may do better, but {error}.")
            break
        stronger = cross_fitted(extractor)
        if stronger.unseen.mix_ups_stopped(false_reject) < stopped + MIN_ENCODER_GAIN:
            notes.append(f"{shortfall}, and {encoder} did little or no better.")
            break
        model = stronger
        notes = [f"{shortfall}, so the slower {encoder} is used. Time it with `depthgate bench`."]
    return model, notes


def with_discriminant_if_better(unseen: UnseenScores, false_reject: float) -> UnseenScores:
    weighted = replace(unseen, discriminant_weight=DISCRIMINANT_WEIGHT)
    gain = weighted.mix_ups_stopped(false_reject) - unseen.mix_ups_stopped(false_reject)
    return weighted if gain >= MIN_DISCRIMINANT_GAIN else unseen


def _without_misfiled(
    trainer: HeadTrainer, view: View, progress: Progress
) -> tuple[UnseenScores, Array, list[LeftOut]]:
    """One part in the wrong folder would lift the threshold over every mix-up. Also gives the rows that are kept."""
    rows = trainer.rows
    kept = np.ones(len(rows.labels), bool)
    left_out = []
    unseen = cross_fit(trainer, kept, progress)
    for _ in range(MAX_ROUNDS):  # the worst go first, as they also raise the scores of sound parts
        misfiled = _rows_to_leave_out(rows, kept, unseen.misfiled())
        if not misfiled.any():
            break
        for index in np.flatnonzero(misfiled[unseen.rows]).tolist():
            source = rows.sources[unseen.rows[index]]
            left_out.append(LeftOut(source.origin, unseen.why_odd(index, trainer.settings.labels), source.crop(view)))
        kept &= ~misfiled
        unseen = cross_fit(trainer, kept, progress)
    return unseen, kept, left_out


def _rows_to_leave_out(rows: FeatureRows, kept: Array, misfiled_parts: Array) -> Array:
    """(rows,) bool. Parts named by --keep stay, and so do all of a label that would be left with too few."""
    must_keep = rows.parts[[source.must_keep for source in rows.sources]]
    leave_out = np.isin(rows.parts, np.setdiff1d(misfiled_parts, must_keep))
    for label in np.unique(rows.labels[leave_out]):
        of_label = rows.labels == label
        if len(np.unique(rows.parts[of_label & kept & ~leave_out])) < MIN_PARTS:
            leave_out[of_label] = False
    return leave_out
