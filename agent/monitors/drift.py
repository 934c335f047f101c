"""Alarms for what changes slowly or quietly. They name a likely cause, and never stop the line or retrain."""

import logging
import math
import queue
import statistics
import threading
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from depthgate.calibration.view.conditions import Conditions
from depthgate.models.frame import Frame
from depthgate.models.recipe import CheckSpec, Recipe
from depthgate.models.result import Result
from depthgate.models.verdict import Verdict

from ..config.maintenance import DriftSettings
from ..inspection.alarms import Alarm
from ..inspection.events import Answered, Event
from ..inspection.state import StationState
from ..inspection.threads import YIELD_S

log = logging.getLogger(__name__)

FRAMES = 11  # whose median is compared, so that a flicker or a hand in the view raises nothing
PASSES = 30  # whose median score is compared
RATE_PARTS = 20  # over which the reject rate is counted
CLEAR_AT = 0.75  # of the limit, so that a value near it does not make the alarm flap
DEPTH_LOSS = 0.05  # of the view; the picture is a fault from 0.3
BELT_SHARE = 0.5  # of the distance at which the picture is a fault
MIN_BRIGHTNESS = 20  # grey levels that a change is measured against at least, as a black belt is mostly noise
# The median score raises an alarm once it has risen by the largest of these three.
HIGH_QUANTILE = 0.85  # up to this quantile of calibration's scores
THRESHOLD_SHARE = 0.3  # this share of the way to the threshold
MIN_RISE = 0.05  # this share of itself
POLL_S = 0.1
MAX_WAITING = 256  # results

DRIFT_ALARMS = (
    Alarm.SCORES_RISING,
    Alarm.BRIGHTNESS,
    Alarm.COLOUR,
    Alarm.LESS_DEPTH,
    Alarm.BELT_MOVED,
    Alarm.REJECTS_IN_A_ROW,
    Alarm.REJECT_RATE,
)


class Reading(NamedTuple):
    alarm: Alarm
    share: float  # of its limit
    detail: str


class _ScoreScale(NamedTuple):
    """One check's scores at calibration."""

    median: float
    allowed_rise: float

    @classmethod
    def of(cls, spec: CheckSpec) -> "_ScoreScale":
        median, high = np.quantile(spec.unseen_scores, [0.5, HIGH_QUANTILE]).tolist()
        return cls(median, max(high - median, THRESHOLD_SHARE * (spec.threshold - median), MIN_RISE * median, 1e-6))

    def rise(self, score: float) -> float:
        """As a share of the allowed one."""
        return (score - self.median) / self.allowed_rise


class Drift:
    """The recent parts of one recipe, against what calibration saw."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._calibrated = Conditions.calibrated(recipe.view)
        self._scales = [_ScoreScale.of(spec) for spec in recipe.checks]
        self._conditions: deque[Conditions] = deque(maxlen=FRAMES)
        self._rises: deque[list[float]] = deque(maxlen=PASSES)  # by pass, and then by check
        self._rejects_in_a_row = 0
        self._rejected: deque[bool] = deque(maxlen=RATE_PARTS)  # of the parts that were inspected

    def add_result(self, result: Result) -> None:
        scene = self.recipe.view.scene
        is_whole_fixture = scene.has_parts and scene.fixed_places and not result.finding.nest  # its nests count
        if result.verdict is not Verdict.FAULT and not is_whole_fixture:
            self._rejected.append(result.verdict is Verdict.REJECT)
        if result.verdict is Verdict.PASS:
            checks = zip(self._scales, result.finding.checks, strict=True)
            self._rises.append([scale.rise(check.score) for scale, check in checks])
            self._rejects_in_a_row = 0
        elif result.verdict is Verdict.REJECT:
            self._rejects_in_a_row += 1

    def add_frame(self, frame: Frame) -> None:
        if not self.recipe.view.mismatch(frame):
            self._conditions.append(Conditions.of(self.recipe.view, frame))

    def readings(self, limits: DriftSettings) -> Iterator[Reading]:
        rejects = self._rejects_in_a_row
        cause = "a wrong product or recipe, a fault upstream, or changed light"
        detail = f"{rejects} rejects in a row: {cause}"
        yield Reading(Alarm.REJECTS_IN_A_ROW, rejects / (limits.rejects_in_a_row or math.inf), detail)
        rejects = sum(self._rejected)
        detail = f"{rejects} of the last {len(self._rejected)} parts were rejected: {cause}"
        yield Reading(Alarm.REJECT_RATE, rejects / RATE_PARTS / (limits.reject_rate or math.inf), detail)
        if len(self._rises) == PASSES:
            rise = max(statistics.median(rises) for rises in zip(*self._rises, strict=True))
            cause = "the material or the light has changed a little, or the lens is dirty; false rejects will follow"
            yield Reading(Alarm.SCORES_RISING, rise, f"good parts score higher than at calibration: {cause}")
        if len(self._conditions) == FRAMES:
            now = Conditions(*np.median(self._conditions, axis=0).tolist())
            view = self.recipe.view
            if view.uses_colour and not view.health.any_light:
                yield from self._light_readings(now, limits)
            if view.uses_depth:
                yield from self._depth_readings(now)

    def _light_readings(self, now: Conditions, limits: DriftSettings) -> Iterator[Reading]:
        before = self._calibrated
        change = (now.brightness - before.brightness) / max(before.brightness, MIN_BRIGHTNESS)
        way, cause = ("lighter", "daylight or a new lamp") if change > 0 else ("darker", "a failing or dusty lamp")
        detail = f"the belt looks {abs(change):.0%} {way} than at calibration: {cause}, or a soiled belt"
        yield Reading(Alarm.BRIGHTNESS, abs(change) / limits.brightness, detail)

        tint, hue = now.tint_against(before)
        detail = f"the belt looks {tint:.0%} {hue} than at calibration: another kind of light, or a soiled belt"
        yield Reading(Alarm.COLOUR, tint / limits.tint, detail)

    def _depth_readings(self, now: Conditions) -> Iterator[Reading]:
        before = self._calibrated
        shares = f"{now.depth_share:.0%} of the view has depth, against {before.depth_share:.0%} at calibration"
        detail = f"{shares}: a dirty window, sunlight, or a wet or shiny belt"
        yield Reading(Alarm.LESS_DEPTH, (before.depth_share - now.depth_share) / DEPTH_LOSS, detail)

        cause = "the camera was bumped or the belt has shifted; run `depthgate recalibrate --only plane`"
        detail = f"the belt lies up to {now.off_level_mm:.1f} mm from its calibrated place: {cause}"
        yield Reading(Alarm.BELT_MOVED, now.off_level_mm / (BELT_SHARE * self.recipe.view.health.level_mm), detail)


class DriftMonitor:
    """Feeds results to a Drift on a thread of its own, and raises its alarms."""

    def __init__(self, state: StationState) -> None:
        self._state = state
        self._drift: Drift | None = None
        self._results: queue.Queue[Result] = queue.Queue(MAX_WAITING)
        self._latest_frame: Frame | None = None  # only one waits, as each is megabytes
        self._closing = threading.Event()
        state.events.listen("drift", self._on_event)
        threading.Thread(target=self._run, name="drift", daemon=True).start()

    def restart(self, recipe: Recipe) -> None:
        """Begin again with this recipe. The alarms of the last one end."""
        has_calibration = isinstance(recipe, Recipe)  # a caller's own inspector may bring less
        self._drift = Drift(recipe) if has_calibration else None

    def close(self) -> None:
        self._closing.set()
        self._state.events.stop_listening("drift")

    def _on_event(self, event: Event) -> None:
        if self._drift and isinstance(event, Answered) and not event.result.verification:
            self._latest_frame = event.frame or self._latest_frame
            self._results.put_nowait(event.result)

    def _run(self) -> None:
        drift = None
        while not self._closing.wait(POLL_S):
            if drift is not self._drift:
                drift = self._drift
                for alarm in DRIFT_ALARMS:
                    self._state.alarms.clear(alarm)
            if drift is None or self._results.empty():
                continue
            self._state.handshake.wait_for_gap(POLL_S)  # measuring a frame would take a core from a verdict
            self._closing.wait(YIELD_S)
            try:
                self._measure(drift)
            except Exception:  # one odd frame must not end the monitor
                log.exception("measuring drift failed")

    def _measure(self, drift: Drift) -> None:
        frame, self._latest_frame = self._latest_frame, None
        if frame:
            drift.add_frame(frame)
        while not self._results.empty():
            result = self._results.get()
            if result.recipe_sha == drift.recipe.sha:
                drift.add_result(result)
                self._update_alarms(drift)

    def _update_alarms(self, drift: Drift) -> None:
        for reading in drift.readings(self._state.config.drift):
            if reading.share >= 1:
                self._state.alarms.set(reading.alarm, reading.detail)
            elif reading.share < CLEAR_AT:
                self._state.alarms.clear(reading.alarm)
