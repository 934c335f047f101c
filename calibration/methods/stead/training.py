"""Training one member of the ensemble, on batches of as many normal as anomalous windows."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from depthgate.models.arrays import Array
from depthgate.models.methods.stead.check import APPEARANCE_WIDTH, Settings
from depthgate.models.methods.stead.network import Ensemble, EnsembleMember, peaks_of

from ..training import descend
from .windows import Windows

# As in the paper.
MARGIN, TRIPLET_WEIGHT = 100.0, 0.01
EPOCHS, LEARNING_RATE, WEIGHT_DECAY = 30, 2e-4, 0.2

PAIRS = 8  # of a normal and an anomalous window, in a batch
MIN_BATCHES = 10  # in an epoch
# With image features, by size. A line's few clips make for far fewer batches than the paper's 1,610 videos.
IMAGE_LEARNING_RATES = {"fast": 3e-3, "base": 5e-4}
# Most of a clip that is marked as a whole may be normal. Each round takes only this share of its windows, those
# that score highest, as anomalous.
ROUND_SHARES = (1.0, 0.6, 0.35, 0.2)
# A normal window is drawn in proportion to how anomalous it looked when it was last drawn, plus the least weight.
FIRST_DRAW_WEIGHT, MIN_DRAW_WEIGHT = 0.5, 0.05

# The logistic regression on the cues' peaks.
PEAK_WINDOWS = 2000  # at most, of each kind
PEAK_STEPS, PEAK_LEARNING_RATE, PEAK_PENALTY = 200, 0.05, 0.02
PEAK_FIRST_WEIGHT = 0.1  # not 0, where the absolute value has no gradient
MIN_PEAK_SPREAD = 0.01


def triplet_loss(normal: Tensor, anomalous: Tensor) -> Tensor:
    """Each normal embedding is drawn to the farthest normal one, and kept from the nearest anomalous one."""
    farthest = torch.cdist(normal, normal).amax(1)
    nearest = torch.cdist(normal, anomalous).amin(1)
    return farthest.mean() + (MARGIN - nearest).relu().mean()


def loss_of(log_odds: Tensor, embeddings: Tensor, triplet: bool) -> Tensor:
    """The first half of the batch is normal."""
    entropy = _cross_entropy(*log_odds.chunk(2))
    return entropy + TRIPLET_WEIGHT * triplet_loss(*embeddings.chunk(2)) if triplet else entropy


def _cross_entropy(normal: Tensor, anomalous: Tensor) -> Tensor:
    """Of log-odds, with both kinds weighing the same."""
    return (nn.functional.softplus(normal).mean() + nn.functional.softplus(-anomalous).mean()) / 2


@dataclass(frozen=True, eq=False)
class Trainer:
    windows: Windows
    ensemble: Ensemble
    settings: Settings
    epochs: int | None

    def fit(self, member: EnsembleMember, allowed: Array, seed: int) -> None:
        """On the windows that `allowed` (bool) marks."""
        rng = np.random.default_rng(seed)
        normal = np.flatnonzero(allowed & self.windows.is_normal)
        anomalous = np.flatnonzero(allowed & self.windows.is_anomalous)
        batches = self._batch_count(min(len(normal), len(anomalous)))
        optimiser = torch.optim.AdamW(member.head.parameters(), self._rate, weight_decay=WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, batches)
        draw_weights = np.full(len(normal), FIRST_DRAW_WEIGHT)

        rounds = np.array_split(range(batches), len(ROUND_SHARES))
        for share, round_batches in zip(ROUND_SHARES, rounds, strict=True):
            likely_anomalous = self._likely_anomalous(member, anomalous, share)
            for _ in round_batches:
                drawn = rng.choice(len(normal), PAIRS, p=draw_weights / draw_weights.sum())
                batch = self._features(np.append(normal[drawn], rng.choice(likely_anomalous, PAIRS)))
                log_odds, embeddings = member.head(self._with_dropout(batch, rng))
                draw_weights[drawn] = MIN_DRAW_WEIGHT + log_odds[:PAIRS].detach().sigmoid().nan_to_num().numpy()
                loss = loss_of(log_odds, embeddings, triplet="triplet" not in self.settings.without)
                optimiser.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                optimiser.step()
                schedule.step()
        if member.peaks:
            normal_peaks = self._peaks(rng.permutation(normal)[:PEAK_WINDOWS])
            anomalous_peaks = self._peaks(rng.permutation(likely_anomalous)[:PEAK_WINDOWS])
            _fit_peaks(member.peaks, normal_peaks, anomalous_peaks)

    @torch.no_grad()
    def log_odds(self, member: EnsembleMember, windows: Array) -> Array:
        """(2, n): by the head, and by the peaks. A member without peaks gives the head's twice."""
        pieces = []
        for batch in map(self._features, _in_batches(windows)):
            by_head = member.head(batch)[0]
            by_peaks = member.peaks(peaks_of(batch))[:, 0] if member.peaks else by_head
            pieces.append(torch.stack([by_head, by_peaks]))
        return torch.cat(pieces, 1).numpy()

    @property
    def _rate(self) -> float:
        return IMAGE_LEARNING_RATES[self.settings.size] if self.settings.features == "image" else LEARNING_RATE

    def _batch_count(self, rarer_windows: int) -> int:
        """An epoch goes once through the windows of the rarer kind, counting only as many as do not overlap."""
        settings = self.settings
        distinct = rarer_windows if settings.features == "files" else rarer_windows * settings.hop / settings.steps
        return (self.epochs or EPOCHS) * max(math.ceil(distinct / PAIRS), MIN_BATCHES)

    def _features(self, windows: Array) -> Tensor:
        return self.ensemble.standardised(self.windows.features(windows))

    def _peaks(self, windows: Array) -> Tensor:
        return torch.cat([peaks_of(self._features(batch)) for batch in _in_batches(windows)])

    def _likely_anomalous(self, member: EnsembleMember, anomalous: Array, share: float) -> Array:
        """These windows, but of a clip that is marked as a whole only the share that scores highest."""
        clip_of = self.windows.clip_of[anomalous]
        kept = []
        for clip in np.unique(clip_of):
            windows = anomalous[clip_of == clip]
            count = math.ceil(share * len(windows))
            if self.windows.clips[clip].clip.marked_whole and count < len(windows):
                by_head, _ = self.log_odds(member, windows)
                windows = windows[np.argsort(-by_head)[:count]]
            kept.append(windows)
        return np.concatenate(kept)

    def _with_dropout(self, batch: Tensor, rng: np.random.Generator) -> Tensor:
        """Drops half of the appearance channels, or a head would know each training event by what else was in view."""
        if self.settings.features == "image":
            kept = rng.integers(2, size=(len(batch), 1, 1, 1, APPEARANCE_WIDTH))
            batch[..., -APPEARANCE_WIDTH:] *= 2 * torch.from_numpy(kept)
        return batch


def _fit_peaks(linear: nn.Linear, normal: Tensor, anomalous: Tensor) -> None:
    """Logistic regression with no negative weight: more of something unusual never speaks for normal running."""
    spread, centre = torch.std_mean(torch.cat([normal, anomalous]), 0)
    spread = spread + MIN_PEAK_SPREAD
    parameters = nn.ParameterList([torch.full_like(centre, PEAK_FIRST_WEIGHT), torch.zeros(1)])
    signed_weights, bias = parameters

    def loss() -> Tensor:
        weights = signed_weights.abs()
        log_odds = [(peaks - centre) / spread @ weights + bias for peaks in (normal, anomalous)]
        penalty: Tensor = PEAK_PENALTY * weights.square().sum()
        return _cross_entropy(*log_odds) + penalty

    descend(parameters, loss, PEAK_STEPS, PEAK_LEARNING_RATE)
    with torch.no_grad():
        linear.weight[0] = signed_weights.abs() / spread
        linear.bias[:] = bias - linear.weight @ centre


def _in_batches(windows: Array) -> list[Array]:
    return np.array_split(windows, math.ceil(len(windows) / (2 * PAIRS)))
