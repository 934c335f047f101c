"""What parts score by a fit that did not see them, and what follows: scales, misfiled parts, and confusions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.methods.label.check import Scales, mismatch_of

from ...progress import Progress
from ...threshold import far_out
from .features import Rows
from .training import LabelFit

FEW_PARTS = 25  # of a label, under which a fit on two thirds of them would be much worse than the final one
REACH = 3.0  # a part is unknown at this many times the excess distance that one good part in twenty has
MIN_LIMIT = 1.3
MIN_MISMATCH = 0.55  # about where the threshold falls when every part clearly matches
GAP, MIN_MISFILED = 2.0, 4.0  # a misfiled part scores this many times as much as the others, and like a mix-up


@dataclass(frozen=True, eq=False)
class Unseen:
    rows: Array  # of the real crops that were scored
    labels: Array
    parts: Array
    cosines: Array  # (rows, labels)
    distances: Array

    @cached_property
    def scales(self) -> Scales:
        """By medians and quantiles, so that a misfiled part moves them little."""
        own = self._own(self.distances)
        if not own.any():  # there is no nearest-neighbour layer
            return Scales(np.ones(self.distances.shape[1]), 2.0, MIN_MISMATCH)
        usual = np.array([np.median(own[self.labels == label]) for label in range(self.distances.shape[1])])
        limit = max(1 + REACH * (np.quantile(own / usual[self.labels], 0.95, method="lower") - 1), MIN_LIMIT)
        mismatch = np.quantile(mismatch_of(self._own(self.cosines)), 0.99, method="lower")
        return Scales(usual, float(limit), max(float(mismatch), MIN_MISMATCH))

    @cached_property
    def every_score(self) -> Array:
        """(rows, labels): under each label."""
        return self.scales.score(self.cosines, self.distances[:, None])

    @cached_property
    def scores(self) -> Array:
        return self._own(self.every_score)

    @property
    def by_part(self) -> Array:
        """The worst score of each part, in the order of their numbers."""
        _, part_of = np.unique(self.parts, return_inverse=True)
        worst = np.zeros(part_of.max() + 1)
        np.maximum.at(worst, part_of, self.scores)
        return worst

    def misfiled(self) -> Array:
        """The numbers of parts that stand apart from the rest. Where labels shade into each other, none does."""
        scores = self.by_part
        ranked = np.sort(scores)[-1 - int(far_out(scores).sum()) :]
        beyond = ranked[1:][ranked[1:] > np.maximum(GAP * ranked[:-1], MIN_MISFILED)]
        return np.asarray(np.unique(self.parts)[scores >= (beyond[-1] if len(beyond) else np.inf)])

    def doubt(self, at: int, names: Sequence[str]) -> str:
        """What is wrong with a part that scored far from the rest."""
        like = int(self.cosines[at].argmax())
        if like == self.labels[at] or self.scales.strangeness(self.distances[at]) > 1:
            return f"it is unlike the other parts of {names[self.labels[at]]}"
        return f"it looks like {names[like]}"

    def in_words(self, names: Sequence[str], threshold: float) -> list[str]:
        """How well the labels are told apart."""
        if len(names) == 1:
            parts = "and any unlike part is stopped" if self.distances.any() else "is stopped, but no part"
            return [f"With one label, any other label {parts}."]
        passed = np.array([(self.every_score[self.labels == own] <= threshold).mean(0) for own in range(len(names))])
        np.fill_diagonal(passed, 0)
        stopped = 1 - passed.sum() / (len(names) * (len(names) - 1))
        lines = [f"Under each other label in turn, the calibration's parts were stopped {stopped:.1%} of the time."]
        part, label = divmod(int(passed.argmax()), len(names))
        if passed.max() > 0.01:
            lines.append(f"Most often confused: {passed.max():.0%} of {names[part]} would pass as {names[label]}.")
        return lines

    def _own(self, by_label: Array) -> Array:
        return np.asarray(by_label[np.arange(len(self.labels)), self.labels])


def cross_fitted(fit: LabelFit, rows: Rows, kept: Array, progress: Progress) -> Unseen:
    """Of the `kept` (bool) rows. Each fold holds a share of every label."""
    parts, first, numbers = np.unique(rows.parts[kept], return_index=True, return_inverse=True)
    folds = range(min(len(parts), 5 if np.bincount(rows.labels[kept][first]).min() < FEW_PARTS else 3))
    fold_of = np.zeros(len(kept), int)
    fold_of[kept] = numbers % len(folds)
    heads = fit.heads([np.flatnonzero(kept & (fold_of != fold)) for fold in folds], "Fitting", progress)
    held = [np.flatnonzero(kept & rows.real & (fold_of == fold)) for fold in folds]
    cosines, distances = map(np.concatenate, zip(*map(fit.read, heads, held), strict=True))
    scored = np.concatenate(held)
    return Unseen(scored, rows.labels[scored], rows.parts[scored], cosines, distances)
