"""What parts score by a fit that did not see them, and what follows: scales, misfiled parts, and confusions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.methods.label.check import Scales, mismatch_of

from ...progress import Progress
from ...threshold import far_out, threshold_for
from .training import DISCRIMINANT_WEIGHT, HeadTrainer

FOLDS = 3
# With so few parts of a label, a fit on two thirds of them would be much worse than the final one.
FEW_PARTS, FEW_PARTS_FOLDS = 25, 5
TRANSFORMER_FOLDS = 8  # its encoding takes far longer than the fits, so these may as well be nearly the final one

# A part is unknown at this many times the excess distance that this quantile of the good parts has.
LIMIT_FACTOR, LIMIT_QUANTILE = 3.0, 0.95
MIN_LIMIT = 1.3  # times the usual distance
MISMATCH_SHARE = 0.01  # of good parts that exceed the mismatch which a part at the limit is given
MIN_MISMATCH = 0.55  # about where the threshold falls when every part clearly matches
MIN_EXPECTED_OVER = 3  # parts; a quantile with fewer above it would be set by one odd part
# A misfiled part scores this many times as much as the next part, and at least this much, as a mix-up does.
MISFILED_RATIO, MIN_MISFILED_SCORE = 2.0, 4.0
MIN_NAMED_CONFUSION = 0.01  # the share of one label's parts that pass as another, for the summary to name the pair


@dataclass(frozen=True, eq=False)
class UnseenScores:
    rows: Array  # those of the crops that were scored; copies are not
    labels: Array
    parts: Array
    cosines: Array  # (rows, labels)
    surprises: Array
    distances: Array
    discriminant_weight: float = 0.0

    @cached_property
    def similarities(self) -> Array:
        return self.cosines - self.discriminant_weight * self.surprises

    @cached_property
    def scales(self) -> Scales:
        """By medians and quantiles, so that a misfiled part moves them little."""
        count = self.distances.shape[1]
        distances = self._under_own_label(self.distances)
        if not distances.any():  # there is no nearest-neighbour layer, so the limit is never reached
            return Scales(np.ones(count), 2.0, MIN_MISMATCH)
        usual = np.array([np.median(distances[self.labels == label]) for label in range(count)])
        excess = np.quantile(distances / usual[self.labels], LIMIT_QUANTILE, method="lower") - 1
        limit = max(float(1 + LIMIT_FACTOR * excess), MIN_LIMIT)
        mismatches = mismatch_of(self._under_own_label(self.similarities))
        mismatch = float(np.quantile(mismatches, 1 - MISMATCH_SHARE, method="lower"))
        # As high as the threshold may be lifted, or a part far past the limit could still pass.
        observed = _observed_level(mismatches, MISMATCH_SHARE)
        return Scales(usual, limit, max(mismatch, observed, MIN_MISMATCH))

    @cached_property
    def under_each_label(self) -> Array:
        """(rows, labels) scores."""
        return self.scales.score(self.similarities, self.distances[:, None])

    @cached_property
    def scores(self) -> Array:
        """(rows,) under their own labels."""
        return self._under_own_label(self.under_each_label)

    @cached_property
    def by_part(self) -> Array:
        """The worst score of each part, in the order of their numbers."""
        _, part_of = np.unique(self.parts, return_inverse=True)
        worst = np.zeros(part_of.max() + 1)
        np.maximum.at(worst, part_of, self.scores)
        return worst

    def threshold(self, false_reject: float) -> float:
        """By the rule that all checks share, but never under what the parts themselves show, where they are many.

        Most scores are flat and a few are far out, and a tail that is fitted to both can fall short.
        """
        return max(threshold_for(self.by_part, false_reject), _observed_level(self.by_part, false_reject))

    def misfiled(self) -> Array:
        """The numbers of the parts above the highest wide gap in the scores. Where labels overlap, there is none.

        A part that lies between two labels is only a hard one, and the fit needs it.
        """
        highest = np.sort(self.by_part)[-1 - int(far_out(self.by_part).sum()) :]
        below, above = highest[:-1], highest[1:]
        above_a_gap = above[above > np.maximum(MISFILED_RATIO * below, MIN_MISFILED_SCORE)]
        least = above_a_gap[-1] if len(above_a_gap) else np.inf
        is_of_a_label = mismatch_of(self.similarities.max(1)) < MIN_MISMATCH
        is_unknown = self.scales.strangeness(self.distances) > 1
        return np.asarray(np.unique(self.parts[(self.scores >= least) & (is_of_a_label | is_unknown)]))

    def why_odd(self, index: int, names: Sequence[str]) -> str:
        """What is wrong with a crop that scored far from the rest."""
        looks_like = int(self.similarities[index].argmax())
        if looks_like == self.labels[index] or self.scales.strangeness(self.distances[index]) > 1:
            return f"it is unlike the other parts of {names[self.labels[index]]}"
        return f"it looks like {names[looks_like]}"

    def confusions(self, false_reject: float) -> Array:
        """(labels, labels): the share of one label's parts that would pass under another. The diagonal is 0."""
        passes = self.under_each_label <= self.threshold(false_reject)
        shares = np.array([passes[self.labels == label].mean(0) for label in range(passes.shape[1])])
        np.fill_diagonal(shares, 0)
        return shares

    def mix_ups_stopped(self, false_reject: float) -> float:
        """The share, over every pair of labels. With one label there is no mix-up to miss."""
        confusions = self.confusions(false_reject)
        pairs = len(confusions) * (len(confusions) - 1)
        return float(1 - confusions.sum() / pairs) if pairs else 1.0

    def in_words(self, names: Sequence[str], false_reject: float) -> list[str]:
        """How well the labels are told apart."""
        if len(names) == 1:
            parts = "and any unlike part is stopped" if self.distances.any() else "is stopped, but no part"
            return [f"With one label, any other label {parts}."]
        stopped = self.mix_ups_stopped(false_reject)
        lines = [f"Under each other label in turn, the calibration's parts were stopped {stopped:.1%} of the time."]
        confusions = self.confusions(false_reject)
        if confusions.max() > MIN_NAMED_CONFUSION:
            part, label = divmod(int(confusions.argmax()), len(names))
            lines.append(f"Most often confused: {confusions.max():.0%} of {names[part]} would pass as {names[label]}.")
        return lines

    def _under_own_label(self, by_label: Array) -> Array:
        return np.asarray(by_label[np.arange(len(self.labels)), self.labels])


def cross_fit(trainer: HeadTrainer, kept: Array, progress: Progress) -> UnseenScores:
    """Of the `kept` (bool) rows. Each fold holds a share of every label, and all the rows of one part."""
    rows = trainer.rows
    parts, first_rows, part_of = np.unique(rows.parts[kept], return_index=True, return_inverse=True)
    fewest_parts = np.bincount(rows.labels[kept][first_rows]).min()
    count = min(_fold_count(fewest_parts, trainer.settings.transformer), len(parts))
    fold_of = np.zeros(len(kept), int)
    fold_of[kept] = part_of % count

    training = [np.flatnonzero(kept & (fold_of != fold)) for fold in range(count)]
    held_out = [np.flatnonzero(kept & ~rows.is_copy & (fold_of == fold)) for fold in range(count)]
    heads = trainer.fit(training, DISCRIMINANT_WEIGHT, "Fitting", progress)
    cosines, surprises, distances = np.concatenate(list(map(trainer.compare, heads, held_out)), 1)
    scored = np.concatenate(held_out)
    return UnseenScores(scored, rows.labels[scored], rows.parts[scored], cosines, surprises, distances)


def _observed_level(values: Array, share: float) -> float:
    """The level that this share of new values is expected to exceed. 0 if there are too few to show it."""
    expected_over = int((len(values) + 1) * share)
    return float(np.sort(values)[-expected_over]) if expected_over >= MIN_EXPECTED_OVER else 0.0


def _fold_count(fewest_parts: int, transformer: bool) -> int:
    if transformer:
        return TRANSFORMER_FOLDS
    return FEW_PARTS_FOLDS if fewest_parts < FEW_PARTS else FOLDS
