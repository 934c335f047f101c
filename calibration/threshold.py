"""From the scores of good parts that the fit did not see to a threshold, and to what a plant can expect of it."""

import math
from dataclasses import dataclass

import numpy as np

from depthgate.models.arrays import Array

# Scores are scaled alike on every product, so their tails are alike too. With few parts that says more than they do.
USUAL_SLOPE = 0.075  # of the tail, as a share of where it starts
USUAL_WEIGHT = 6  # how many parts in the tail that knowledge is worth
FEW_PARTS = 60  # with half as many, the threshold aims at twice the rate
MAX_RATE_OF_FEW = 0.08
MAX_HEADROOM = 1.0  # as a share of the threshold, with next to no parts
MARK_MARGIN = 1.1


def rate_for(false_reject: float, parts: int) -> float:
    """The rate that the threshold aims at. Few parts hide their tail, and scrap is the safer way to be wrong."""
    return min(false_reject * max(FEW_PARTS / max(parts, 1), 1), max(false_reject, MAX_RATE_OF_FEW))


def threshold_for(scores: Array, false_reject: float) -> float:
    """The score that this share of good parts exceeds, by an exponential tail over the scores' square roots.

    A score is the peak of a map, whose tail lies between an exponential one and a power law; so does this.
    The formula allows for the error in the fitted slope, so the rate holds on average.
    """
    roots = np.sort(np.sqrt(scores))
    count, rate = len(roots), rate_for(false_reject, len(roots))
    tail = min(max(math.ceil(1.4 * count**0.5), 3), count - 1)
    if rate * (count + 1) > tail:
        return float(roots[math.ceil((count + 1) * (1 - rate)) - 1] ** 2)
    start = roots[-tail - 1]
    excesses, usual = roots[-tail:] - start, USUAL_SLOPE * max(start, 1)
    if tail > 1:  # one odd part counts no more than the highest of such a tail usually does
        slope = (excesses[:-1].sum() + USUAL_WEIGHT * usual) / (tail - 1 + USUAL_WEIGHT)
        excesses[-1] = min(excesses[-1], excesses[-2] + 2 * slope)
    total = excesses.sum() + USUAL_WEIGHT * usual
    return float(start + total * (((tail + 1) / (count + 1) / rate) ** (1 / (tail + USUAL_WEIGHT)) - 1)) ** 2


def with_headroom(threshold: float, parts: int, small_mark_score: float) -> float:
    """Few parts show little of how good ones vary. Allow for more, so far as small made marks are still stopped."""
    most = threshold * (1 + MAX_HEADROOM * max(1 - parts / FEW_PARTS, 0) ** 2)
    return max(threshold, min(most, small_mark_score / MARK_MARGIN))


def enough(parts: int, false_reject: float) -> bool:
    """Whether one of this many good parts would be expected over the threshold."""
    return (parts + 1) * false_reject >= 1


def far_out(scores: Array) -> Array:
    """Which scores are far beyond the tail of the rest: at most a tenth of them, or one."""
    logs = np.log(np.maximum(scores, 1e-3))
    most = max(len(logs) // 10, 1)
    order = np.argsort(-logs)
    rest = logs[order[most:]]
    low, middle, high = np.quantile(rest, [0.15, 0.5, 0.85])
    # With few parts the spread is itself uncertain, and it takes more to stand out.
    spread = max(high - middle, (high - low) / 2, 0.06) * (1 + 12 / len(logs))
    flagged = np.zeros(len(logs), bool)
    flagged[order[:most]] = logs[order[:most]] > middle + 5.5 * spread
    return flagged


def upper_bound(stopped: int, parts: int, confidence: float = 0.95) -> float:
    """The Clopper-Pearson upper bound on a rate that showed `stopped` times in `parts`."""
    low, high = 0.0, 1.0
    ways = [math.lgamma(parts + 1) - math.lgamma(k + 1) - math.lgamma(parts - k + 1) for k in range(stopped + 1)]
    for _ in range(40):
        rate = (low + high) / 2
        chance = sum(math.exp(way + k * math.log(rate) + (parts - k) * math.log1p(-rate)) for k, way in enumerate(ways))
        low, high = (rate, high) if chance > 1 - confidence else (low, rate)
    return high


@dataclass(frozen=True)
class Expectation:
    false_reject: float
    parts: int  # distinct ones
    over: int  # how many of them scored over the threshold
    earlier_parts: int = 0  # whose scores also set the threshold, but prove nothing about it

    def in_words(self) -> list[str]:
        asked = float(f"{1000 * rate_for(self.false_reject, self.parts + self.earlier_parts):.2g}")
        bound = 1000 * upper_bound(min(self.over, self.parts), self.parts)
        parts = f"{self.parts} good parts" if self.parts > 1 else "1 good part"
        lines = [
            f"Expect about {asked:g} good parts in a thousand to be scrapped.",
            f"{parts} can show only that it is under {math.ceil(bound)} in a thousand (95% confidence).",
        ]
        if not enough(self.parts, self.false_reject):
            needed = math.ceil(1 / self.false_reject)
            lines.append(f"The threshold is an estimate: this rate takes {needed} different good parts to measure.")
        return [*lines, "How many bad parts escape is unknown until you try some: see `depthgate evaluate`."]
