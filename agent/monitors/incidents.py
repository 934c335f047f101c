"""From a watch's scores to the process alarm, its events, and the clip around each."""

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
from ..inspection.events import ProcessEvent
from ..inspection.state import StationState
from ..record.process import ProcessRecord, clip_path

LEAD_IN_S = 4.0  # of a clip, before the frames that raised the alarm
MAX_CLIP_S = 20.0  # a jam may stand for an hour
CLIP_SIDE_PX = 640


class Incidents:
    """For one recipe, and for one thread."""

    def __init__(self, state: StationState, record: ProcessRecord, recipe: Recipe, settings: Settings) -> None:
        self._state = state
        self._record = record
        self._recipe = recipe
        self._threshold = recipe.watches[0].threshold
        self._fps = 1 / settings.step_s
        self._latch = Latch(settings, self._threshold)
        self._recent_jpegs: deque[bytes] = deque(maxlen=round(LEAD_IN_S * self._fps) + settings.steps)
        self._clip: list[bytes] = []  # empty unless one is being gathered
        self._event: ProcessEvent | None = None  # while the alarm lasts
        self._last_score = 0.0

    def add_picture(self, picture: Array) -> None:
        scale = min(CLIP_SIDE_PX / max(picture.shape), 1)
        jpeg = encoded(cv2.resize(picture, None, fx=scale, fy=scale), ".jpg")
        self._recent_jpegs.append(jpeg)
        if self._event and self._clip:
            self._clip.append(jpeg)
            if len(self._clip) >= MAX_CLIP_S * self._fps:
                self._save_clip(self._event)

    def add_score(self, score: float, at_s: float, frame_name: str) -> None:
        peak = round(max(score, self._last_score), 3)  # the score before counts too, as it helps to raise the alarm
        self._last_score = score
        if not self._latch.after(score, at_s):
            self.end()
        elif self._event:
            self._event = replace(self._event, peak_score=max(self._event.peak_score, peak))
        else:
            self._begin(peak, frame_name)

    def end(self) -> None:
        """End the alarm, if there is one."""
        if self._event is None:
            return
        event = replace(self._event, ended_at=_now())
        self._event = None
        self._state.alarms.clear(Alarm.PROCESS)
        self._save_clip(event)
        self._state.events.publish_process(event)

    def _begin(self, score: float, frame_name: str) -> None:
        config, now = self._state.config, _now()
        event_id = now.removesuffix("+00:00").replace("-", "").replace(":", "") + "Z"
        self._event = ProcessEvent(
            id=event_id,
            station=config.station,
            started_at=now,
            ended_at=None,
            frame=frame_name,
            peak_score=score,
            threshold=round(self._threshold, 3),
            recipe=self._recipe.name,
            recipe_sha=self._recipe.sha,
            simulated=not config.camera.live,
            clip=str(clip_path(config.state_dir, event_id)),
        )
        scores = f"{self._recipe.watches[0].method} scores {score:.2f}, over its threshold of {self._threshold:.2f}"
        self._state.alarms.set(Alarm.PROCESS, f"the line moves wrongly: {scores}")
        self._state.events.publish_process(self._event)
        self._record.keep(self._event)
        self._clip = list(self._recent_jpegs)

    def _save_clip(self, event: ProcessEvent) -> None:
        self._record.keep(event, self._clip, self._fps)
        self._clip = []


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")
