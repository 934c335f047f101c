"""Alarms for what changes slowly or quietly. They name a likely cause, and never stop the line or retrain."""

import logging
import math
import queue
import statistics
import threading
from collections import deque
from collections.abc import Iterator

import numpy as np

from depthgate.calibration.view.conditions import Conditions
from depthgate.models.frame import Frame
from depthgate.models.recipe import Recipe
from depthgate.models.result import Result
from depthgate.models.verdict import Verdict

from ..config.maintenance import DriftSettings
from ..inspection.alarms import Alarm
from ..inspection.events import GIVE_WAY_S, Answered, Event
from ..inspection.state import Line

log = logging.getLogger(__name__)

FRAMES = 11  # whose median is compared, so that a flicker or a hand in the view raises nothing
PASSES = 30
CLEAR_AT = 0.75  # of the limit, so that a value near it does not make the alarm flap
DEPTH_LOSS = 0.05  # of the view; the picture is a fault from 0.3
BELT_SHARE = 0.5  # of the distance at which the picture is a fault
LOOK_EVERY_S = 0.1
DRIFT = (
    *(Alarm.SCORES_RISING, Alarm.BRIGHTNESS, Alarm.COLOUR),
    *(Alarm.LESS_DEPTH, Alarm.BELT_MOVED, Alarm.REJECTS_IN_A_ROW),
)

Reading = tuple[Alarm, float, str]  # how far it has gone, where 1 is its limit, and what to say


class Drift:
    """The recent parts of one recipe, against what calibration saw."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._usual = Conditions.calibrated(recipe.view)
        self._conditions: deque[Conditions] = deque(maxlen=FRAMES)
        self._rises: deque[list[float]] = deque(maxlen=PASSES)
        self._rejects = 0
        # By check: a usual score, and the one that half of all passes must exceed for an alarm.
        self._spans = []
        for spec in recipe.checks:
            usual, high = np.quantile(spec.unseen_scores, [0.5, 0.85]).tolist()
            self._spans.append((usual, max(high - usual, 0.3 * (spec.threshold - usual), 0.05 * usual, 1e-6)))

    def add_result(self, result: Result) -> None:
        if result.verdict is Verdict.PASS:
            scores = zip(result.finding.checks, self._spans, strict=True)
            self._rises.append([(check.score - usual) / span for check, (usual, span) in scores])
            self._rejects = 0
        self._rejects += result.verdict is Verdict.REJECT

    def add_frame(self, frame: Frame) -> None:
        if not self.recipe.view.mismatch(frame):
            self._conditions.append(Conditions.of(self.recipe.view, frame))

    def readings(self, limits: DriftSettings) -> Iterator[Reading]:
        in_a_row = f"{self._rejects} rejects in a row: a wrong product or recipe, a fault upstream, or changed light"
        yield Alarm.REJECTS_IN_A_ROW, self._rejects / (limits.rejects_in_a_row or math.inf), in_a_row
        if len(self._rises) == PASSES:
            cause = "the material or the light has changed a little, or the lens is dirty; false rejects will follow"
            rise = max(map(statistics.median, zip(*self._rises, strict=True)))
            yield Alarm.SCORES_RISING, rise, f"good parts score higher than at calibration: {cause}"
        if len(self._conditions) == FRAMES:
            yield from self._of_pictures(Conditions(*np.median(self._conditions, axis=0).tolist()), limits)

    def _of_pictures(self, now: Conditions, limits: DriftSettings) -> Iterator[Reading]:
        usual, view = self._usual, self.recipe.view
        if view.uses_colour and not view.health.any_light:
            change = (now.brightness - usual.brightness) / max(usual.brightness, 20)  # a black belt is mostly noise
            way, cause = ("lighter", "daylight or a new lamp") if change > 0 else ("darker", "a failing or dusty lamp")
            detail = f"the belt looks {abs(change):.0%} {way} than at calibration: {cause}, or a soiled belt"
            yield Alarm.BRIGHTNESS, abs(change) / limits.brightness, detail
            tint, hue = now.tint_against(usual)
            detail = f"the belt looks {tint:.0%} {hue} than at calibration: another kind of light, or a soiled belt"
            yield Alarm.COLOUR, tint / limits.tint, detail
        if view.uses_depth:
            shares = f"{now.depth_share:.0%} of the view has depth, against {usual.depth_share:.0%} at calibration"
            lost = (usual.depth_share - now.depth_share) / DEPTH_LOSS
            yield Alarm.LESS_DEPTH, lost, f"{shares}: a dirty window, sunlight, or a wet or shiny belt"
            cause = "the camera was bumped or the belt has shifted; run `depthgate recalibrate --only plane`"
            detail = f"the belt lies up to {now.off_level_mm:.1f} mm from its calibrated place: {cause}"
            yield Alarm.BELT_MOVED, now.off_level_mm / (BELT_SHARE * view.health.level_mm), detail


class DriftWatch:
    """The link that feeds a Drift, on a thread of its own."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._drift: Drift | None = None
        self._frame: Frame | None = None  # only the newest waits, as each is megabytes
        self._results = line.events.subscribe("drift", 256, self._pick)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="drift", daemon=True)
        self._thread.start()

    def watch(self, recipe: Recipe) -> None:
        self._drift = Drift(recipe)

    def close(self) -> None:
        self._closing.set()
        self._line.events.forget("drift")

    def _pick(self, event: Event) -> Result | None:
        if not isinstance(event, Answered) or event.result.verification:
            return None
        self._frame = event.frame or self._frame
        return event.result

    def _run(self) -> None:
        watched = None
        while not self._closing.wait(LOOK_EVERY_S):
            if watched is not (watched := self._drift):
                for alarm in DRIFT:
                    self._line.alarms.clear(alarm)
            try:
                if watched and not self._results.empty():
                    self._line.handshake.gap_begins(LOOK_EVERY_S)  # a frame's measure would take a core from a verdict
                    self._closing.wait(GIVE_WAY_S)
                    self._take_in(watched)
            except Exception:  # one odd frame must not end the watch
                log.exception("measuring drift failed")

    def _take_in(self, drift: Drift) -> None:
        frame, self._frame = self._frame, None
        if frame:
            drift.add_frame(frame)
        try:
            while result := self._results.get_nowait():
                if result.recipe_sha == drift.recipe.sha:
                    drift.add_result(result)
                    self._sound(drift)
        except queue.Empty:
            return

    def _sound(self, drift: Drift) -> None:
        for alarm, share, detail in drift.readings(self._line.config.drift):
            if share >= 1:
                self._line.alarms.set(alarm, detail)
            elif share < CLEAR_AT:
                self._line.alarms.clear(alarm)
