"""Scoring a stream with a sliding window. Evaluation and the station share this path from frames to alarms."""

import math
from collections import deque
from typing import Protocol

import numpy as np

from ...arrays import Array
from .check import APPEARANCE_WIDTH, OpticalFlow, Settings, score_of

MAX_GAP_STEPS = 1.6  # between two pictures; motion over a longer gap is not like any that was learned
CLEAR_AFTER_S = 2.0  # of quiet, so that one event is one alarm
ROUNDING_S = 1e-9


class GraphRunner(Protocol):
    """What runs the watch's graph: an engine of any runtime."""

    def run(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]: ...


class FrameSampler:
    """Picks the frames that lie a step apart, whatever the rate at which they come."""

    def __init__(self, settings: Settings) -> None:
        self._step_s = settings.step_s
        self._last_seen_s = -math.inf
        self._last_taken_s = -math.inf

    def takes(self, at_s: float) -> bool:
        """Whether this frame is nearer to a step after the last one taken than the next frame will be."""
        period_s = min(at_s - self._last_seen_s, self._step_s / 2)
        self._last_seen_s = at_s
        due_s = self._last_taken_s + self._step_s
        taken = at_s + period_s / 2 >= due_s - ROUNDING_S
        if taken:
            self._last_taken_s = at_s
        return taken


class StreamScorer:
    """Scores the window that ends with each picture."""

    def __init__(self, settings: Settings, engine: GraphRunner) -> None:
        self._window = _TokenWindow(settings, engine) if settings.features == "image" else _X3dWindow(settings, engine)
        self._step_s = settings.step_s
        self._last_s = -math.inf

    def score(self, picture: Array, at_s: float) -> float | None:
        """None between two hops, and for a picture that has no recent one before it."""
        gap_steps = (at_s - self._last_s) / self._step_s
        self._last_s = at_s
        log_odds = self._window.add(picture, gap_steps)
        return None if log_odds is None else float(score_of(log_odds))


class _TokenWindow:
    """For image features. The graph encodes each picture once, and is given the tokens of the earlier ones."""

    def __init__(self, settings: Settings, engine: GraphRunner) -> None:
        self._settings, self._engine = settings, engine
        self._flow = OpticalFlow()
        self._appearance: Array = np.zeros((*settings.grid, APPEARANCE_WIDTH), np.float32)
        self._past_tokens: deque[Array] = deque(maxlen=settings.steps - 1)

    def add(self, picture: Array, gap_steps: float) -> Array | None:
        """The log-odds. A token holds the change from the picture before, so a gap costs one score and no other."""
        settings = self._settings
        inputs = picture, self._flow.measure(picture, gap_steps), self._appearance
        past = self._past_tokens or np.zeros((settings.steps - 1, *settings.grid, settings.channels))
        log_odds, self._appearance, tokens = _run_one(self._engine, *inputs, np.array(past))
        if gap_steps > MAX_GAP_STEPS:
            if gap_steps > settings.steps:
                self._past_tokens.clear()
            return None
        if not self._past_tokens:  # the first step stands in for those before it
            self._past_tokens.extend([tokens] * settings.steps)
            log_odds, _, _ = _run_one(self._engine, *inputs, np.array(self._past_tokens))
        self._past_tokens.append(tokens)
        return log_odds


class _X3dWindow:
    """For X3D features. The graph encodes the whole window, once in every `hop` pictures."""

    def __init__(self, settings: Settings, engine: GraphRunner) -> None:
        self._settings, self._engine = settings, engine
        self._pictures: deque[Array] = deque(maxlen=settings.steps)
        self._count = 0  # pictures since the last gap

    def add(self, picture: Array, gap_steps: float) -> Array | None:
        """The log-odds, if a score is due. After a gap, the picture stands in for those before it."""
        if gap_steps > self._settings.hop:
            self._pictures.extend([picture] * self._settings.steps)
            self._count = 0
            return None
        self._pictures.append(picture)
        is_due = self._count % self._settings.hop == 0
        self._count += 1
        return _run_one(self._engine, np.array(self._pictures))[0] if is_due else None


def _run_one(engine: GraphRunner, *inputs: Array) -> tuple[Array, ...]:
    outputs = engine.run(tuple(array[None] for array in inputs))
    return tuple(output[0] for output in outputs)


def scores_for_alarm(settings: Settings) -> int:
    """How many scores in a row must be over the threshold. X3D's come too far apart to wait for a second."""
    return 2 if settings.features == "image" else 1


class Latch:
    """Whether the alarm stands. It clears only after CLEAR_AFTER_S with no score over the threshold."""

    def __init__(self, settings: Settings, threshold: float) -> None:
        self.raised = False
        self._threshold = threshold
        self._needed = scores_for_alarm(settings)
        self._over_in_a_row = 0
        self._last_over_s = -math.inf

    def after(self, score: float, at_s: float) -> bool:
        """Takes the next score, and gives `raised`. NaN counts as over the threshold."""
        if score <= self._threshold:
            self._over_in_a_row = 0
        else:
            self._over_in_a_row += 1
            self._last_over_s = at_s
        still_held = self.raised and at_s - self._last_over_s < CLEAR_AFTER_S
        self.raised = still_held or self._over_in_a_row >= self._needed
        return self.raised
