"""Fitting a watch. Each head leaves a share of the clips unseen, and those set the threshold."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import torch

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.methods.stead.check import Settings, Stead, score_of
from depthgate.models.methods.stead.network import Juror, Jury
from depthgate.models.methods.stead.stream import Latch, in_a_row
from depthgate.models.recipe import CheckSpec

from ...metrics import image_auroc
from ...options import Options
from ...progress import Progress
from ..fit import Fitted
from ..training import side_by_side
from .clips import Clip
from .evaluate import Trace, WatchEvaluation
from .footage import NORMAL, Footage, footage_of
from .training import Training

LONGEST_PIECE_S = 30.0  # a clip up to this long is left out whole
MIN_PIECES = 9
PEAK_SHARE, MIN_GAIN = 2 / 3, 0.01  # with events enough a head does better alone, so the peaks must add this AUROC
MAX_STEPS = 2000  # to standardise the features by


def fit_watch(
    clips: Sequence[Clip], settings: Settings, options: Options, progress: Progress
) -> tuple[CheckSpec, int, list[str]]:
    """The watch, how many frames it saw, and sentences on what to expect of it."""
    footage = footage_of(clips, settings, options, progress)
    jury, unseen = fit_jury(footage, settings, options.epochs, progress)
    threshold = float(score_of(_threshold(footage, unseen, settings, options.false_reject)))
    normal = score_of(unseen[(footage.kinds == NORMAL) & ~np.isnan(unseen)])
    golden = [footage.inputs(int(at)) for at in (np.nanargmin(unseen), np.nanargmax(unseen))]
    fitted = Fitted(Stead(), asdict(settings), footage.graph(jury).eval())
    spec = fitted.spec(options, threshold, normal, [[one.astype(np.float32) for one in own] for own in golden])
    spec = replace(spec, golden_inputs=tuple(map(np.stack, zip(*golden, strict=True))))  # pictures stay bytes
    return spec, sum(len(take.marks) for take in footage.takes), _expected(footage, unseen, settings, threshold)


def fit_jury(footage: Footage, settings: Settings, epochs: int | None, progress: Progress) -> tuple[Jury, Array]:
    """Also each window's log-odds by the juror that did not see it, or NaN where all did."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        jury = Jury(settings)
    if settings.features != "image":
        spread, jury.centre = torch.std_mean(footage.steps[:: -(-len(footage.steps) // MAX_STEPS)].float(), (0, 1, 2))
        jury.spread = spread + 0.1 * spread.mean() + 1e-3
    training, unseen = Training(footage, jury, settings, epochs), np.full((2, len(footage.kinds)), np.nan)
    jurors = [juror for juror in jury.jurors if isinstance(juror, Juror)]
    folds = _folds(footage, settings)

    def fit(juror: Juror, fold: int) -> None:
        allowed = folds != fold
        for kind in footage.sides:
            allowed |= kind & ~(allowed & kind).any()  # a kind that is all in this fold cannot be spared
        training.fit(juror, allowed, fold)
        if len(own := np.flatnonzero(folds == fold)):
            unseen[:, own] = training.log_odds(juror, own)

    side_by_side([partial(fit, juror, fold) for fold, juror in enumerate(jurors)], "Training", progress)
    if np.isnan(unseen[:, folds < settings.heads]).any():
        raise InputError(f"{footage.takes[0].clip.path.parent}: the training gave no finite scores")
    blend = np.dot([1 - PEAK_SHARE, PEAK_SHARE], unseen)
    share = PEAK_SHARE * (_ranking(footage, blend) > _ranking(footage, unseen[0]) + MIN_GAIN)
    for juror in jurors:
        juror.share[:] = share
    return jury, blend if share else unseen[0]


def _ranking(footage: Footage, log_odds: Array) -> float:
    """The AUROC of the windows that have a score."""
    normal, anomalous = (log_odds[side & ~np.isnan(log_odds)].tolist() for side in footage.sides)
    return image_auroc(normal, anomalous) or 0.0


def _folds(footage: Footage, settings: Settings) -> Array:
    """Clips, or pieces of long ones, are dealt in turn: those with an anomaly, and again those without."""
    count = settings.heads if settings.heads > 1 else 5
    longest = LONGEST_PIECE_S / (settings.step_s * settings.hop)
    if len(footage.takes) < MIN_PIECES:
        longest = min(longest, max(len(footage.kinds) / MIN_PIECES, 1))
    by_take = np.split(np.arange(len(footage.kinds)), np.flatnonzero(np.diff(footage.take_of)) + 1)
    folds, dealt = np.zeros(len(footage.kinds), int), [0, 0]
    for piece in (piece for own in by_take for piece in np.array_split(own, math.ceil(len(own) / longest))):
        anomalous = int(footage.sides[1][piece].any())
        folds[piece] = dealt[anomalous] % count
        dealt[anomalous] += 1
    return folds


def _threshold(footage: Footage, unseen: Array, settings: Settings, false_reject: float) -> float:
    """In log-odds: over all but `false_reject` of normal running, and a third of the way to the fainter events.

    Not halfway, as these scores are by single heads, whose highest normal ones the average of heads does not reach.
    """
    held = unseen.copy()  # what lasts long enough to raise the alarm
    for back in range(1, in_a_row(settings)):
        held[back:] = np.minimum(held[back:], unseen[:-back])
    known = ~np.isnan(held)
    normal = held[known & (footage.kinds == NORMAL)]
    floor = float(np.quantile(normal, 1 - false_reject, method="higher")) if len(normal) else 0.0
    events = np.concatenate([take.marks[take.ends] for take in footage.takes]) * len(footage.takes) + footage.take_of
    marked = known & (events >= len(footage.takes))
    peaks = [held[marked & (events == event)].max() for event in np.unique(events[marked])]
    return max(floor, (2 * floor + float(np.quantile(peaks, 0.25))) / 3 if peaks else 0.0, 0.0)


def _expected(footage: Footage, unseen: Array, settings: Settings, threshold: float) -> list[str]:
    advice = "Try it on other clips before you rely on it: see `depthgate evaluate`."
    folds, traces = _folds(footage, settings), []
    if any(len(np.unique(folds[side])) < 2 for side in footage.sides):  # so every head learned from that one piece
        return ["Events or normal running are too few to keep any back, so the threshold is a guess.", advice]
    for index, take in enumerate(footage.takes):
        own = unseen[footage.take_of == index]
        if not np.isnan(own).any():
            scored = zip(take.ends, score_of(own), strict=True)
            traces.append(Trace.of(scored, Latch(settings, threshold), take.marks, take.fps, take.clip.marked_whole))
    if not traces:
        return [advice]
    figures = WatchEvaluation.of(traces, threshold)
    ranked = "" if figures.frame_auroc is None else f" Their frame AUROC is {figures.frame_auroc:.3f}."
    return [
        f"{len(traces)} clips were scored by heads that had not seen them.{ranked}",
        *figures.alarms_in_words(),
        advice,
    ]
