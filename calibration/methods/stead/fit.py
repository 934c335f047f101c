"""Fitting a watch. Each member of the ensemble leaves a fold of the clips unseen, and those set the threshold."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import cast

import numpy as np
import torch

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.methods.stead.check import Settings, WatchCheck, score_of
from depthgate.models.methods.stead.network import Ensemble, EnsembleMember
from depthgate.models.methods.stead.stream import Latch, scores_for_alarm
from depthgate.models.recipe import CheckSpec

from ...metrics import image_auroc
from ...options import Options
from ...progress import Progress
from ..fit import Fitted
from ..training import side_by_side
from .clips import Clip
from .evaluate import Trace, WatchEvaluation
from .training import Trainer
from .windows import Windows, windows_of

MAX_PIECE_S = 30.0  # a clip up to this long goes into one fold; a longer one is cut into pieces
MIN_PIECES = 9  # fewer clips are cut too, so that every fold gets some
LONE_MEMBER_FOLDS = 5  # an ensemble of one keeps back a fifth of the clips
# The peaks' share of the log-odds. With enough events a head does better alone, so they must add this much AUROC.
PEAK_SHARE, MIN_PEAK_GAIN = 2 / 3, 0.01
MAX_SCALING_STEPS = 2000  # that X3D features are standardised by
MEAN_SPREAD_SHARE = 0.1  # added to each channel's spread, so that a nearly constant one is not blown up
FAINT_EVENTS = 0.25  # the quantile of the events' peaks that stands for the fainter ones


def fit_watch(
    clips: Sequence[Clip], settings: Settings, options: Options, progress: Progress
) -> tuple[CheckSpec, int, list[str]]:
    """The watch, how many frames it saw, and sentences on what to expect of it."""
    windows = windows_of(clips, settings, options, progress)
    folds = _folds(windows, settings)
    ensemble, unseen = _fit_ensemble(windows, folds, settings, options.epochs, progress)
    threshold = float(score_of(_threshold(windows, unseen, settings, options.false_reject)))
    normal_scores = score_of(unseen[windows.is_normal & ~np.isnan(unseen)])

    golden = [windows.golden_inputs(int(window)) for window in (np.nanargmin(unseen), np.nanargmax(unseen))]
    as_floats = [[array.astype(np.float32) for array in inputs] for inputs in golden]
    fitted = Fitted(WatchCheck(), asdict(settings), windows.graph_with(ensemble).eval())
    spec = fitted.spec(options, threshold, normal_scores, as_floats)
    spec = replace(spec, golden_inputs=tuple(map(np.stack, zip(*golden, strict=True))))  # pictures are stored as bytes

    frames = sum(len(clip.marks) for clip in windows.clips)
    advice = "Try it on other clips before you rely on it: see `depthgate evaluate`."
    return spec, frames, [*_expectations(windows, folds, unseen, settings, threshold), advice]


def _fit_ensemble(
    windows: Windows, folds: Array, settings: Settings, epochs: int | None, progress: Progress
) -> tuple[Ensemble, Array]:
    """Also gives each window's log-odds by the member that did not see it, or NaN where all did."""
    ensemble = _untrained_ensemble(windows, settings)
    members = [cast(EnsembleMember, member) for member in ensemble.jurors]
    trainer = Trainer(windows, ensemble, settings, epochs)
    unseen = np.full((2, len(windows)), np.nan)

    def fit(member: EnsembleMember, fold: int) -> None:
        allowed = folds != fold
        for of_kind in (windows.is_normal, windows.is_anomalous):
            if not (allowed & of_kind).any():  # a kind that is all in this fold cannot be spared
                allowed |= of_kind
        trainer.fit(member, allowed, seed=fold)
        held_out = np.flatnonzero(folds == fold)
        if len(held_out):
            unseen[:, held_out] = trainer.log_odds(member, held_out)

    side_by_side([partial(fit, member, fold) for fold, member in enumerate(members)], "Training", progress)
    if np.isnan(unseen[:, folds < settings.heads]).any():
        raise InputError(f"{windows.clips[0].clip.path.parent}: the training gave no finite scores")
    by_head = unseen[0]
    blended = np.dot([1 - PEAK_SHARE, PEAK_SHARE], unseen)
    if _auroc(windows, blended) <= _auroc(windows, by_head) + MIN_PEAK_GAIN:
        return ensemble, by_head
    for member in members:
        member.share.fill_(PEAK_SHARE)
    return ensemble, blended


def _untrained_ensemble(windows: Windows, settings: Settings) -> Ensemble:
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        ensemble = Ensemble(settings)
    if settings.features != "image":  # image tokens are scaled already
        sample = windows.steps[:: math.ceil(len(windows.steps) / MAX_SCALING_STEPS)].float()
        spread, ensemble.centre = torch.std_mean(sample, (0, 1, 2))
        ensemble.spread = spread + MEAN_SPREAD_SHARE * spread.mean() + 1e-3
    return ensemble


def _auroc(windows: Windows, log_odds: Array) -> float:
    """Of the windows that have a score."""
    scored = ~np.isnan(log_odds)
    normal, anomalous = log_odds[scored & windows.is_normal], log_odds[scored & windows.is_anomalous]
    return image_auroc(normal.tolist(), anomalous.tolist()) or 0.0


def _folds(windows: Windows, settings: Settings) -> Array:
    """Each window's fold. Clips or their pieces are dealt in turn: those with an anomaly, and apart those without."""
    count = settings.heads if settings.heads > 1 else LONE_MEMBER_FOLDS
    max_windows = MAX_PIECE_S / (settings.step_s * settings.hop)
    if len(windows.clips) < MIN_PIECES:
        max_windows = min(max_windows, max(len(windows) / MIN_PIECES, 1))
    folds = np.zeros(len(windows), int)
    dealt = {False: 0, True: 0}
    for clip in range(len(windows.clips)):
        of_clip = np.flatnonzero(windows.clip_of == clip)
        for piece in np.array_split(of_clip, math.ceil(len(of_clip) / max_windows)):
            has_anomaly = bool(windows.is_anomalous[piece].any())
            folds[piece] = dealt[has_anomaly] % count
            dealt[has_anomaly] += 1
    return folds


def _threshold(windows: Windows, unseen: Array, settings: Settings, false_reject: float) -> float:
    """In log-odds: over all but `false_reject` of normal running, a third of the way to the fainter events, and >= 0.

    Not halfway, as these scores are by single members, whose highest normal ones the ensemble's mean does not reach.
    """
    sustained = unseen.copy()  # the level that lasts long enough to raise the alarm
    for back in range(1, scores_for_alarm(settings)):
        sustained[back:] = np.minimum(sustained[back:], unseen[:-back])
    normal = sustained[windows.is_normal & ~np.isnan(sustained)]
    floor = float(np.quantile(normal, 1 - false_reject, method="higher")) if len(normal) else 0.0
    peaks = _event_peaks(windows, sustained)
    towards_events = (2 * floor + float(np.quantile(peaks, FAINT_EVENTS))) / 3 if peaks else 0.0
    return max(floor, towards_events, 0.0)


def _event_peaks(windows: Windows, log_odds: Array) -> list[float]:
    """For each event, the highest of the scored windows that end in it."""
    peaks = []
    for index, clip in enumerate(windows.clips):
        of_clip = log_odds[windows.clip_of == index]
        events = np.where(np.isnan(of_clip), 0, clip.marks[clip.window_ends])
        peaks += [float(of_clip[events == event].max()) for event in np.unique(events[events > 0])]
    return peaks


def _expectations(windows: Windows, folds: Array, unseen: Array, settings: Settings, threshold: float) -> list[str]:
    """How the watch did on the clips that were scored unseen from end to end."""
    # Every member learned from a kind of window that is all in one fold.
    if any(len(np.unique(folds[of_kind])) < 2 for of_kind in (windows.is_normal, windows.is_anomalous)):
        return ["Events or normal running are too few to keep any back, so the threshold is a guess."]
    traces = []
    for index, clip in enumerate(windows.clips):
        log_odds = unseen[windows.clip_of == index]
        if not np.isnan(log_odds).any():
            scored = zip(clip.window_ends, score_of(log_odds), strict=True)
            traces.append(Trace.of(scored, Latch(settings, threshold), clip.marks, clip.fps, clip.clip.marked_whole))
    if not traces:
        return []
    figures = WatchEvaluation.of(traces, threshold)
    auroc = "" if figures.frame_auroc is None else f" Their frame AUROC is {figures.frame_auroc:.3f}."
    return [f"{len(traces)} clips were scored by heads that had not seen them.{auroc}", *figures.alarms_in_words()]
