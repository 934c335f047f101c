"""AUROC, average precision and AUPRO. A metric that the data leaves undefined is None."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from depthgate.models.arrays import Array

DROPPED_BITS = 8  # of a float32's 23: pixel scores within 1 part in 32,768 can tie, which bounds the memory
PENDING_SCORES = 2_000_000
SAMPLED_THRESHOLDS = 100


@dataclass(frozen=True, eq=False)
class Curve:
    """A rate against the false-positive rate, as the threshold falls. Tied scores make one slanted segment."""

    false_rate: Array
    rate: Array

    def area(self, limit: float = 1.0) -> float:
        """The area up to a false-positive rate, over that limit."""
        inside = self.false_rate <= limit
        x = np.append(self.false_rate[inside], limit)
        y = np.append(self.rate[inside], np.interp(limit, self.false_rate, self.rate))
        return min(float(np.diff(x) @ (y[1:] + y[:-1]) / (2 * limit)), 1.0)


def image_roc(good: Sequence[float], bad: Sequence[float]) -> Curve | None:
    """From one score a frame, which may be infinite."""
    if not len(good) or not len(bad):
        return None
    levels, level = np.unique(-np.concatenate([good, bad]), return_inverse=True)
    return _curve(*(np.bincount(side, minlength=len(levels)) for side in np.split(level, [len(good)])))


def image_auroc(good: Sequence[float], bad: Sequence[float]) -> float | None:
    return roc.area() if (roc := image_roc(good, bad)) else None


class PixelTally:
    """The scores of every pixel of any number of frames, by whether a defect is there."""

    def __init__(self) -> None:
        self.sound, self.defective, self.regions = _Histogram(), _Histogram(), _Histogram()

    def add(self, scores: Array, mask: Array | None = None, elsewhere: int = 0) -> None:
        """One frame's map, its mask (None for a good part), and how many sound pixels of score 0 lie around them."""
        self.sound.at_zero += elsewhere
        scores = np.asarray(scores, np.float32)
        if mask is None or not (mask := np.asarray(mask, bool)).any():
            self.sound.add(scores)
            return
        self.sound.add(scores[~mask])
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        scores, mask = scores[y : y + height, x : x + width], mask[y : y + height, x : x + width]
        region = cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)[1][mask].astype(np.intp)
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
        sides = [_Histogram(), _Histogram(), _Histogram()]
        for tally in tallies:
            for side, more in zip(sides, (tally.sound, tally.defective, tally.regions), strict=True):
                side.absorb(more)
        totals = [side.totals() for side in sides]
        if not all(len(levels) for levels, _ in totals):
            return None
        every = np.sort(np.concatenate([totals[0][0], totals[1][0]]))
        every = every[np.append(True, every[1:] != every[:-1])]  # np.unique hashes, which is far slower
        return cls(*(np.bincount(np.searchsorted(every, at), sums, len(every))[::-1] for at, sums in totals))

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
        ranks = count - 1 - np.linspace(0, count - 1, SAMPLED_THRESHOLDS, dtype=np.int64)[::-1]  # 0 is the highest
        overlaps = self.pro.rate[np.searchsorted(above, ranks, side="right")]  # of scores strictly above each
        return Curve(np.append(ranks / count, 1), np.append(overlaps, 1))

    @property
    def average_precision(self) -> float:
        found, false = np.cumsum(self.defective), np.cumsum(self.sound)
        return float(self.defective @ (found / (found + false)) / found[-1])


class _Histogram:
    """Weights summed by score, in one entry for each level that occurs."""

    def __init__(self) -> None:
        self.at_zero = 0.0  # most of a map, and millions of levels below the rest, so it is kept apart
        self.levels: Array = np.zeros(0, np.int32)
        self.sums: Array = np.zeros(0)
        self.unsummed = 0
        self.pending: list[tuple[Array, Array]] = []
        self.once: list[Array] = []  # levels that each weigh 1

    def add(self, scores: Array, weights: Array | None = None) -> None:
        scored = scores != 0
        bits = scores[scored].view(np.int32)
        # Positive floats sort like their bits, and negative ones like their bits inverted.
        levels = (bits ^ ((bits >> 31) & 0x7FFFFFFF)) >> DROPPED_BITS
        if weights is None:
            self.once.append(levels)
        else:
            self.pending.append((levels, weights[scored]))
        self.at_zero += scores.size - len(levels) if weights is None else weights[~scored].sum()
        self.unsummed += len(levels)
        if self.unsummed > PENDING_SCORES:
            self._sum()

    def absorb(self, other: "_Histogram") -> None:
        other._sum()
        self.pending.append((other.levels, other.sums))
        self.at_zero += other.at_zero

    def totals(self) -> tuple[Array, Array]:
        """The levels, and the weight at each."""
        self._sum()
        levels, sums = np.append(self.levels, 0), np.append(self.sums, self.at_zero)
        return levels[sums > 0], sums[sums > 0]

    def _sum(self) -> None:
        pending, once = self.pending, np.concatenate([self.levels[:0], *self.once])
        self.pending, self.once, self.unsummed = [], [], 0
        if len(once):  # a vectorised sort is quicker than a weighted count
            once.sort()
            ends = np.flatnonzero(np.append(once[1:] != once[:-1], True))
            pending.append((once[ends], np.diff(ends, prepend=-1)))
        if any(len(some) for some, _ in pending):
            levels, weights = map(np.concatenate, zip((self.levels, self.sums), *pending, strict=True))
            sums = np.bincount(levels - (lowest := levels.min()), weights)
            present = np.flatnonzero(sums != 0)
            self.levels, self.sums = (present + lowest).astype(np.int32), sums[present]


def _curve(false: Array, true: Array) -> Curve:
    false, true = (np.append(0, np.cumsum(side)) for side in (false, true))
    return Curve(false / false[-1], true / true[-1])
