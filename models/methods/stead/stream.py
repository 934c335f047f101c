"""Sliding the watch over a stream. Evaluation and the station share this path from frames to alarms."""

import math
from collections import deque
from typing import Protocol

import numpy as np

from ...arrays import Array
from .check import LOOKS, Motion, Settings, score_of

LONGEST_STEP = 1.6  # of the usual one; motion over a longer gap is not like any that was learned
CLEAR_AFTER_S = 2.0


class GraphRunner(Protocol):
    """What runs the watch's graph: an engine of any runtime."""

    def run(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]: ...


class Pace:
    """Picks the frames that lie a step apart, whatever the rate at which they come."""

    def __init__(self, settings: Settings) -> None:
        self._step_s = settings.step_s
        self._last_s = self._taken_s = -math.inf

    def takes(self, at_s: float) -> bool:
        """Whether this frame is nearer to a step after the last one taken than the next frame will be."""
        period_s, self._last_s = min(at_s - self._last_s, self._step_s / 2), at_s
        if taken := at_s + period_s / 2 >= self._taken_s + self._step_s - 1e-9:
            self._taken_s = at_s
        return taken


class Slide:
    """Scores the window that ends with each picture."""

    def __init__(self, settings: Settings, engine: GraphRunner) -> None:
        self._settings, self._engine = settings, engine
        self._motion, self._last_s, self._count = Motion(), -math.inf, 0
        self._looks: Array = np.zeros((*settings.grid, LOOKS), np.float32)
        self._past: deque[Array] = deque(maxlen=settings.steps - (settings.features == "image"))

    def score(self, picture: Array, at_s: float) -> float | None:
        """None between two hops, and for a picture that has no recent one before it."""
        steps, self._last_s = (at_s - self._last_s) / self._settings.step_s, at_s
        return self._of_image(picture, steps) if self._settings.features == "image" else self._of_x3d(picture, steps)

    def _of_image(self, picture: Array, steps: float) -> float | None:
        """A token holds the change from the picture before, so a gap costs one step and spoils no other."""
        settings, motion, before = self._settings, self._motion.to(picture, steps), self._looks
        past = self._past or np.zeros((settings.steps - 1, *settings.grid, settings.channels))
        log_odds, self._looks, tokens = self._run(picture, motion, before, np.array(past))
        if steps > LONGEST_STEP:
            if steps > settings.steps:
                self._past.clear()
            return None
        if not self._past:  # the first step stands in for those before it
            self._past.extend([tokens] * settings.steps)
            log_odds, _, _ = self._run(picture, motion, before, np.array(self._past))
        self._past.append(tokens)
        return float(score_of(log_odds))

    def _of_x3d(self, picture: Array, steps: float) -> float | None:
        if steps > self._settings.hop:
            self._past.extend([picture] * self._settings.steps)
            self._count = 0
            return None
        self._past.append(picture)
        self._count += 1
        return None if (self._count - 1) % self._settings.hop else float(score_of(self._run(np.array(self._past))[0]))

    def _run(self, *inputs: Array) -> tuple[Array, ...]:
        return tuple(output[0] for output in self._engine.run(tuple(one[None] for one in inputs)))


def in_a_row(settings: Settings) -> int:
    """Scores over the threshold that make an alarm. Two, where the second comes soon."""
    return 2 if settings.features == "image" else 1


class Latch:
    """Whether the alarm stands. It clears only after a quiet while, so that one event is one alarm."""

    def __init__(self, settings: Settings, threshold: float) -> None:
        self.raised = False
        self._threshold, self._needed = threshold, in_a_row(settings)
        self._over, self._over_s = 0, -math.inf

    def after(self, score: float, at_s: float) -> bool:
        self._over = 0 if score <= self._threshold else self._over + 1
        if self._over:
            self._over_s = at_s
        self.raised = self._over >= self._needed or (self.raised and at_s - self._over_s < CLEAR_AFTER_S)
        return self.raised
