"""Training one STEAD on batches of as many normal as anomalous windows."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from depthgate.models.arrays import Array
from depthgate.models.methods.stead.check import LOOKS, Settings
from depthgate.models.methods.stead.network import Juror, Jury, peaks_of

from ..training import descend
from .footage import SOMEWHERE, Footage

PAIRS = 8  # of a normal and an anomalous window, in a batch
MARGIN, TRIPLET_WEIGHT, DECAY = 100.0, 0.01, 0.2
EPOCHS, RATE = 30, 2e-4
IMAGE_RATES = {
    "fast": 3e-3,
    "base": 5e-4,
}  # a line's few clips make for far fewer batches than the paper's 1,610 videos
MIN_BATCHES = 10  # in an epoch
SHARES = (1.0, 0.6, 0.35, 0.2)  # of a clip marked as a whole: its highest windows, which each round takes as anomalous
MIN_DOUBT = 0.05
MAX_WINDOWS = 2000  # of each kind, for the peaks


def triplet_loss(normal: Tensor, anomalous: Tensor) -> Tensor:
    """Each normal embedding is drawn to the farthest normal one, and kept from the nearest anomalous one."""
    farthest, nearest = torch.cdist(normal, normal).amax(1), torch.cdist(normal, anomalous).amin(1)
    return farthest.mean() + (MARGIN - nearest).relu().mean()


def loss_of(log_odds: Tensor, embeddings: Tensor, triplet: bool) -> Tensor:
    """The first half of the batch is normal."""
    entropy = _entropy(*log_odds.chunk(2))
    return entropy + TRIPLET_WEIGHT * triplet_loss(*embeddings.chunk(2)) if triplet else entropy


def _entropy(normal: Tensor, anomalous: Tensor) -> Tensor:
    """Binary cross-entropy of log-odds, with both kinds weighing the same."""
    return (nn.functional.softplus(normal).mean() + nn.functional.softplus(-anomalous).mean()) / 2


@dataclass(frozen=True, eq=False)
class Training:
    footage: Footage
    jury: Jury
    settings: Settings
    epochs: int | None

    def fit(self, juror: Juror, allowed: Array, seed: int) -> None:
        """On the windows that `allowed` marks."""
        rng = np.random.default_rng(seed)
        normal, anomalous = (np.flatnonzero(allowed & side) for side in self.footage.sides)
        batches, rate = self._schedule(min(len(normal), len(anomalous)))
        optimiser = torch.optim.AdamW(juror.head.parameters(), rate, weight_decay=DECAY, fused=True)
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, batches)
        doubt = np.full(len(normal), 0.5)  # the normal windows that looked anomalous when last drawn come more often
        for share, count in zip(SHARES, map(len, np.array_split(range(batches), len(SHARES))), strict=True):
            likely = self._likeliest(juror, anomalous, share)
            for _ in range(count):
                drawn = rng.choice(len(normal), PAIRS, p=doubt / doubt.sum())
                windows = self._windows(np.append(normal[drawn], rng.choice(likely, PAIRS)))
                log_odds, embeddings = juror.head(self._thinned(windows, rng))
                doubt[drawn] = MIN_DOUBT + log_odds[:PAIRS].detach().sigmoid().nan_to_num().numpy()
                loss = loss_of(log_odds, embeddings, triplet="triplet" not in self.settings.without)
                optimiser.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                optimiser.step()
                cosine.step()
        if juror.peaks:
            self._fit_peaks(juror.peaks, *(rng.permutation(some)[:MAX_WINDOWS] for some in (normal, likely)))

    @torch.no_grad()
    def log_odds(self, juror: Juror, windows: Array) -> Array:
        """(2, n): by the head, and by the peaks; by the head again where there are none."""
        both = []
        for batch in map(self._windows, _in_batches(windows)):
            own = juror.head(batch)[0]
            both.append(torch.stack([own, juror.peaks(peaks_of(batch))[:, 0] if juror.peaks else own]))
        return torch.cat(both, 1).numpy()

    def _windows(self, some: Array) -> Tensor:
        return self.jury.standardised(self.footage.at(some))

    def _schedule(self, windows: int) -> tuple[int, float]:
        """Batches, and the learning rate. An epoch counts the windows of the rarer kind that do not overlap."""
        settings = self.settings
        apart = windows if settings.features == "files" else windows * settings.hop / settings.steps
        rate = IMAGE_RATES[settings.size] if settings.features == "image" else RATE
        return (self.epochs or EPOCHS) * max(math.ceil(apart / PAIRS), MIN_BATCHES), rate

    def _likeliest(self, juror: Juror, anomalous: Array, share: float) -> Array:
        """Most of a clip that is marked as a whole may be normal, so ever fewer of its windows stand for it."""
        footage, kept = self.footage, []
        for take in np.unique(footage.take_of[anomalous]):
            own = anomalous[footage.take_of[anomalous] == take]
            if footage.kinds[own[0]] == SOMEWHERE and (count := math.ceil(share * len(own))) < len(own):
                own = own[np.argsort(-self.log_odds(juror, own)[0])[:count]]
            kept.append(own)
        return np.concatenate(kept)

    def _thinned(self, windows: Tensor, rng: np.random.Generator) -> Tensor:
        """Half of the looks are dropped, or a head would know each training event by what else was in view."""
        if self.settings.features == "image":
            kept = rng.integers(2, size=(len(windows), 1, 1, 1, LOOKS))
            windows[..., -LOOKS:] *= 2 * torch.from_numpy(kept)
        return windows

    def _fit_peaks(self, linear: nn.Linear, normal: Array, anomalous: Array) -> None:
        """Logistic regression with no negative weight: more of something unusual never speaks for normal running."""
        both = [torch.cat([peaks_of(self._windows(some)) for some in _in_batches(own)]) for own in (normal, anomalous)]
        spread, centre = torch.std_mean(torch.cat(both), 0)
        spread, fitted = spread + 0.01, nn.ParameterList([torch.full_like(centre, 0.1), torch.zeros(1)])

        def loss() -> Tensor:
            weights, bias = fitted[0].abs(), fitted[1]
            entropy = _entropy(*((peaks - centre) / spread @ weights + bias for peaks in both))
            penalty: Tensor = 0.02 * weights.square().sum()
            return entropy + penalty

        descend(fitted, loss, 200, 0.05)
        with torch.no_grad():
            linear.weight[0] = fitted[0].abs() / spread
            linear.bias[:] = fitted[1] - linear.weight @ centre


def _in_batches(windows: Array) -> list[Array]:
    return np.array_split(windows, math.ceil(len(windows) / (2 * PAIRS)))
