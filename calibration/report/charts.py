"""The geometry of the charts, as shares of the plot from its lower left corner. The templates draw it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from depthgate.models.arrays import Array

from ..metrics import Curve

BINS = 48
MIN_RATIO, MAX_RATIO = 1 / 64, 64  # of a score to the threshold; anything beyond joins the outermost bin
ALWAYS_SHOWN_OCTAVES = -0.6, 0.5  # so that the threshold has room on both sides
MAX_SPAN_FOR_FINE_TICKS = 20  # as the ratio of the axis's ends
SCORED_WIDTH = 0.9  # the rest is the bar for frames that have no score
UNSCORED_LEFT = 0.95
CURVE_CELLS = 1000  # along each axis; finer than a screen shows a chart


@dataclass(frozen=True)
class Bar:
    left: float
    width: float
    height: float
    count: int


@dataclass(frozen=True)
class Histogram:
    sides: list[list[Bar]]
    threshold: float
    ticks: list[tuple[float, str]]
    unscored: float | None  # the middle of the bar for frames without a score, if there are any


def histogram(*sides: Sequence[float]) -> Histogram:
    """Of scores over the threshold, on a log axis. The threshold is a bin's edge, so no bar straddles it."""
    octaves = [_octaves(side) for side in sides]
    unscored = [len(side) - len(scored) for side, scored in zip(sides, octaves, strict=True)]
    edges = _bin_edges(np.concatenate([*octaves, ALWAYS_SHOWN_OCTAVES]))
    axis_width = SCORED_WIDTH if any(unscored) else 1.0

    def place(octave: float) -> float:
        return float(axis_width * (octave - edges[0]) / np.ptp(edges))

    lefts = [*map(place, edges[:-1]), UNSCORED_LEFT]
    bar_width = axis_width / (len(edges) - 1)
    bars = []
    for scored, unscored_count in zip(octaves, unscored, strict=True):
        counts, _ = np.histogram(scored, edges)
        bars.append(_bars(lefts, bar_width, [*counts.tolist(), unscored_count]))
    ticks = [(place(np.log2(tick)), f"{tick:g}") for tick in _ticks(2 ** edges[0], 2 ** edges[-1])]
    unscored_middle = UNSCORED_LEFT + bar_width / 2 if any(unscored) else None
    return Histogram(bars, place(0), ticks, unscored_middle)


def polyline(curve: Curve, limit: float = 1.0) -> list[tuple[float, float]]:
    """The curve up to a false-positive rate, without the points that a screen cannot tell apart."""
    inside = curve.false_rate <= limit
    points = np.column_stack([curve.false_rate[inside] / limit, curve.rate[inside]])
    points = np.vstack([points, (1, np.interp(limit, curve.false_rate, curve.rate))])
    cells = np.round(points * CURVE_CELLS)
    moved = np.append(True, np.diff(cells, axis=0).any(axis=1))
    return [(x, y) for x, y in points[moved].tolist()]


def _octaves(ratios: Sequence[float]) -> Array:
    """The base-2 logarithms of the finite ones."""
    values = np.asarray(ratios, float)
    return np.asarray(np.log2(np.clip(values[np.isfinite(values)], MIN_RATIO, MAX_RATIO)))


def _bin_edges(octaves: Array) -> Array:
    """Whole multiples of one step, so that 0 is among them, with a spare bin at each end."""
    step = np.ptp(octaves) / BINS
    first, last = np.floor(octaves.min() / step) - 1, np.ceil(octaves.max() / step) + 1
    return np.asarray(step * np.arange(first, last + 1))


def _bars(lefts: list[float], width: float, counts: list[int]) -> list[Bar]:
    tallest = max(counts)
    return [Bar(left, width, count / tallest, count) for left, count in zip(lefts, counts, strict=True) if count]


def _ticks(lowest: float, highest: float) -> list[float]:
    steps = (1, 1.5, 2, 3, 5, 7) if highest / lowest < MAX_SPAN_FOR_FINE_TICKS else (1, 2, 5)
    ticks = [step * decade for decade in (0.01, 0.1, 1, 10) for step in steps]
    return [tick for tick in ticks if lowest <= tick <= highest]
