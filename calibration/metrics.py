"""AUROC, average precision and AUPRO. A metric that the data leaves undefined is None."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from depthgate.models.arrays import Array

DROPPED_BITS = 8  # of a float32's 23: pixel scores within 1 part in 32,768 can tie, which bounds the memory
MAX_PENDING_SCORES = 2_000_000  # that a histogram holds before it sums them
SAMPLED_THRESHOLDS = 100  # as in the papers' code


@dataclass(frozen=True, eq=False)
class Curve:
    """A rate against the false-positive rate, as the threshold falls. Tied scores make one slanted segment."""

    false_rate: Array
    rate: Array

    def area(self, limit: float = 1.0) -> float:
        """The area up to a false-positive rate, divided by that limit."""
        inside = self.false_rate <= limit
        x = np.append(self.false_rate[inside], limit)
        y = np.append(self.rate[inside], np.interp(limit, self.false_rate, self.rate))
        trapezoids = np.diff(x) @ (y[1:] + y[:-1]) / 2
        return min(float(trapezoids / limit), 1.0)


def image_roc(good: Sequence[float], bad: Sequence[float]) -> Curve | None:
    """From one score a frame, which may be infinite."""
    if not len(good) or not len(bad):
        return None
    levels, level_of = np.unique(-np.concatenate([good, bad]), return_inverse=True)  # from the highest score down
    good_counts = np.bincount(level_of[: len(good)], minlength=len(levels))
    bad_counts = np.bincount(level_of[len(good) :], minlength=len(levels))
    return _curve(good_counts, bad_counts)


def image_auroc(good: Sequence[float], bad: Sequence[float]) -> float | None:
    roc = image_roc(good, bad)
    return roc.area() if roc else None


class PixelTally:
    """The scores of every pixel of any number of frames, by whether a defect is there."""

    def __init__(self) -> None:
        self.sound, self.defective, self.regions = _Histogram(), _Histogram(), _Histogram()

    def add(self, scores: Array, mask: Array | None = None, elsewhere: int = 0) -> None:
        """One frame's map, its mask (None for a good part), and how many sound pixels of score 0 lie around them."""
        self.sound.at_zero += elsewhere
        scores = np.asarray(scores, np.float32)
        if mask is None or not np.any(mask):
            self.sound.add(scores)
            return
        mask = np.asarray(mask, bool)
        self.sound.add(scores[~mask])
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        scores, mask = scores[y : y + height, x : x + width], mask[y : y + height, x : x + width]
        _, components = cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)
        region = components[mask].astype(np.intp)
        self.defective.add(scores[mask])
        self.regions.add(scores[mask], 1 / np.bincount(region)[region])  # every region weighs 1, whatever its size


@dataclass(frozen=True, eq=False)
class PixelCurves:
    """What lies at each distinct score, from the highest down."""

    sound: Array  # pixels with no defect
    defective: Array
    regions: Array  # shares of connected defect regions

    @classmethod
    def of(cls, tallies: Iterable[PixelTally]) -> "PixelCurves | None":
        """Over all these tallies together; None unless they hold both sound and defective pixels."""
        joined = PixelTally()
        for tally in tallies:
            joined.sound.absorb(tally.sound)
            joined.defective.absorb(tally.defective)
            joined.regions.absorb(tally.regions)
        sound, defective, regions = joined.sound.totals(), joined.defective.totals(), joined.regions.totals()
        if not len(sound[0]) or not len(defective[0]):
            return None
        every_level = np.sort(np.concatenate([sound[0], defective[0]]))
        every_level = every_level[_ends_of_runs(every_level)]  # np.unique hashes, which is far slower

        def from_the_highest(levels: Array, weights: Array) -> Array:
            return np.bincount(np.searchsorted(every_level, levels), weights, len(every_level))[::-1]

        return cls(from_the_highest(*sound), from_the_highest(*defective), from_the_highest(*regions))

    @property
    def roc(self) -> Curve:
        return _curve(self.sound, self.defective)

    @property
    def pro(self) -> Curve:
        """The mean overlap per region, at every threshold."""
        return _curve(self.sound, self.regions)

    @property
    def sampled_pro(self) -> Curve:
        """As the papers' code draws it: at 100 thresholds spread evenly over the ranks of the sound pixels."""
        above = np.cumsum(self.sound)
        count = int(above[-1])
        from_lowest = np.linspace(0, count - 1, SAMPLED_THRESHOLDS, dtype=np.int64)
        ranks = count - 1 - from_lowest[::-1]  # 0 is the highest
        overlaps = self.pro.rate[np.searchsorted(above, ranks, side="right")]  # of scores strictly above each
        return Curve(np.append(ranks / count, 1), np.append(overlaps, 1))

    @property
    def average_precision(self) -> float:
        found, false = np.cumsum(self.defective), np.cumsum(self.sound)
        precision = found / (found + false)
        return float(self.defective @ precision / found[-1])


class _Histogram:
    """Weights summed by score, in one entry for each level that occurs."""

    def __init__(self) -> None:
        self.at_zero = 0.0  # most of a map, and millions of levels below the rest, so it is kept apart
        self.levels: Array = np.zeros(0, np.int32)
        self.sums: Array = np.zeros(0)
        self._weighted: list[tuple[Array, Array]] = []  # levels and weights that are not summed yet
        self._unweighted: list[Array] = []  # and levels that each weigh 1
        self._pending = 0

    def add(self, scores: Array, weights: Array | None = None) -> None:
        """Without weights, each score weighs 1."""
        nonzero = scores != 0
        bits = scores[nonzero].view(np.int32)
        # Positive floats sort like their bits, and negative ones like their bits inverted.
        levels = (bits ^ ((bits >> 31) & 0x7FFFFFFF)) >> DROPPED_BITS
        if weights is None:
            self._unweighted.append(levels)
            self.at_zero += scores.size - len(levels)
        else:
            self._weighted.append((levels, weights[nonzero]))
            self.at_zero += weights[~nonzero].sum()
        self._pending += len(levels)
        if self._pending > MAX_PENDING_SCORES:
            self._sum()

    def absorb(self, other: "_Histogram") -> None:
        other._sum()
        self._weighted.append((other.levels, other.sums))
        self.at_zero += other.at_zero

    def totals(self) -> tuple[Array, Array]:
        """The levels, and the weight at each."""
        self._sum()
        levels, sums = np.append(self.levels, 0), np.append(self.sums, self.at_zero)
        return levels[sums > 0], sums[sums > 0]

    def _sum(self) -> None:
        """Moves what is pending into `levels` and `sums`."""
        pending = self._weighted
        unweighted = np.concatenate([np.zeros(0, np.int32), *self._unweighted])
        self._weighted, self._unweighted, self._pending = [], [], 0
        if len(unweighted):  # a vectorised sort is quicker than a weighted count
            unweighted.sort()
            ends = _ends_of_runs(unweighted)
            pending.append((unweighted[ends], np.diff(ends, prepend=-1)))
        if not any(len(levels) for levels, _ in pending):
            return
        levels, weights = map(np.concatenate, zip((self.levels, self.sums), *pending, strict=True))
        lowest = levels.min()
        sums = np.bincount(levels - lowest, weights)
        present = np.flatnonzero(sums != 0)
        self.levels, self.sums = (present + lowest).astype(np.int32), sums[present]


def _ends_of_runs(ordered: Array) -> Array:
    """The index of the last of each run of equal values."""
    return np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))


def _curve(false_counts: Array, true_counts: Array) -> Curve:
    """From what lies at each score, from the highest down."""
    false = np.append(0, np.cumsum(false_counts))
    true = np.append(0, np.cumsum(true_counts))
    return Curve(false / false[-1], true / true[-1])
