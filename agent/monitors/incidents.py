"""From a watch's scores to its alarm, its events, and the clip around each."""

from collections import deque
from dataclasses import replace
from datetime import datetime, timezone

import cv2

from depthgate.calibration.datasets.images import encoded
from depthgate.models.arrays import Array
from depthgate.models.methods.stead.check import Settings
from depthgate.models.methods.stead.stream import Latch
from depthgate.models.recipe import Recipe

from ..inspection.alarms import Alarm
from ..inspection.state import Line
from ..record.process import ProcessEvent, ProcessRecord, clip_path

BEFORE_S, LONGEST_CLIP_S = 4.0, 20.0
CLIP_SIDE_PX = 640


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


class Incidents:
    """Of one recipe, and for one thread."""

    def __init__(self, line: Line, record: ProcessRecord, recipe: Recipe, settings: Settings) -> None:
        self._line, self._record, self._recipe = line, record, recipe
        self._threshold, self._fps = recipe.watches[0].threshold, 1 / settings.step_s
        self._latch = Latch(settings, self._threshold)
        self._before: deque[bytes] = deque(maxlen=round(BEFORE_S * self._fps) + settings.steps)
        self._clip: list[bytes] = []  # while one is being gathered
        self._event: ProcessEvent | None = None
        self._last_score = 0.0

    def show(self, seen: Array) -> None:
        """Each picture that the watch takes."""
        scale = min(CLIP_SIDE_PX / max(seen.shape), 1)
        self._before.append(encoded(cv2.resize(seen, None, fx=scale, fy=scale), ".jpg"))
        if self._event and self._clip:
            self._clip.append(self._before[-1])
            if len(self._clip) >= LONGEST_CLIP_S * self._fps:  # a jam may stand for an hour
                self._keep(self._event)

    def score(self, score: float, at_s: float, frame: str) -> None:
        peak, self._last_score = round(max(score, self._last_score), 3), score
        if not self._latch.after(score, at_s):
            self.end()
        elif self._event:
            self._event = replace(self._event, peak_score=max(self._event.peak_score, peak))
        else:
            self._begin(peak, frame)

    def end(self) -> None:
        if self._event:
            event, self._event = replace(self._event, ended_at=_now()), None
            self._line.alarms.clear(Alarm.PROCESS)
            self._keep(event)
            self._line.events.tell_of(event)

    def _begin(self, score: float, frame: str) -> None:
        config, recipe, now, threshold = self._line.config, self._recipe, _now(), round(self._threshold, 3)
        name = now.removesuffix("+00:00").replace("-", "").replace(":", "") + "Z"
        origin = recipe.name, recipe.sha, not config.camera.live, str(clip_path(config.state_dir, name))
        self._event = ProcessEvent(name, config.station, now, None, frame, score, threshold, *origin)
        over = f"stead scores {score:.2f}, over its threshold of {threshold:.2f}"
        self._line.alarms.set(Alarm.PROCESS, f"the line moves wrongly: {over}")
        self._line.events.tell_of(self._event)
        self._record.keep(self._event)
        self._clip = list(self._before)

    def _keep(self, event: ProcessEvent) -> None:
        self._record.keep(event, self._clip, self._fps)
        self._clip = []
