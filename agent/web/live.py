"""What the Live view shows: the last part, recent rejects, and the line's pace."""

import math
import time
from collections import deque
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from depthgate.models.verdict import Verdict

from ..inspection.alarms import link_alarm
from ..inspection.events import Answered, Event
from ..inspection.state import StationState
from .archive import Archive
from .pictures import Pictures, part_pictures, thumbnail

LISTENER = "page"
SHOWN_REJECTS = 8
SHOWN_SCORES = 60
THUMBNAILS_AT_ONCE = 2  # drawn for one request, so that it stays short
PACE_S = 60.0  # over which the pace and the latency are taken
MAX_PACE_PARTS = 2000
VIEWER_GONE_S = 5.0  # after the last request


class _Sample(NamedTuple):
    at_s: float
    age_ms: float
    verdict: Verdict
    ratio: float | None  # score over threshold


class LiveView:
    """The verdict's thread only leaves references here. `describe` draws, for one thread at a time."""

    def __init__(self, state: StationState, archive: Archive) -> None:
        self._state = state
        self._archive = archive
        self._last_request_s = -math.inf
        self._last: tuple[Answered, float] | None = None  # with when it came
        self._samples: deque[_Sample] = deque(maxlen=MAX_PACE_PARTS)
        self._rejects: deque[Answered] = deque(maxlen=SHOWN_REJECTS)
        self._thumbnails: dict[int, Pictures | None] = {}  # by result id
        self._pictures_id: int | None = None
        self._pictures: Pictures | None = None
        state.events.listen(LISTENER, self._on_event)

    def flow(self) -> dict[str, Any]:
        """For how long no verdict has been given, if any has; and the alarm of a link by which no trigger can come."""
        last, trigger = self._last, self._state.config.trigger
        alarm = link_alarm(trigger.source)
        return {
            "idle_s": round(time.monotonic() - last[1], 1) if last else None,
            "no_triggers": alarm if trigger.mode == "plc" and alarm in self._state.alarms.active() else None,
        }

    def describe(self) -> dict[str, Any]:
        self._last_request_s = time.monotonic()
        samples = list(self._samples)
        scores = [{"verdict": sample.verdict.name.lower(), "ratio": sample.ratio} for sample in samples[-SHOWN_SCORES:]]
        return {
            "pace": _pace(samples),
            "scores": scores,
            "last": self._last_part(*self._last) if self._last else None,
            "rejects": self._recent_rejects(),
        }

    def _on_event(self, event: Event) -> None:
        if not isinstance(event, Answered):
            return
        result, now_s = event.result, time.monotonic()
        worst = result.finding.worst
        ratio = round(float(worst.share), 3) if worst and math.isfinite(worst.score) else None
        self._last = event, now_s
        self._samples.append(_Sample(now_s, result.age_ms, result.verdict, ratio))
        if result.verdict is Verdict.REJECT:
            # A frame is megabytes, and the record has it for a viewer who comes later.
            has_viewer = now_s - self._last_request_s < VIEWER_GONE_S
            self._rejects.append(event if has_viewer else replace(event, frame=None))

    def _last_part(self, event: Answered, at_s: float) -> dict[str, Any]:
        result = event.result
        if self._pictures_id != result.id:
            self._pictures, self._pictures_id = self._draw(event), result.id
        ago_s = round(time.monotonic() - at_s, 1)
        lines = self._archive.lines(result.recipe_sha) if result.measurements else {}
        return {"result": result.to_dict(), "ago_s": ago_s, "pictures": self._pictures, "lines": lines}

    def _draw(self, event: Answered) -> Pictures | None:
        if event.frame is None:
            return None
        finding = event.result.finding
        threshold = finding.worst.threshold if finding.worst else None
        return part_pictures(event.frame, self._archive.view(event.result.recipe_sha), finding.map, threshold)

    def _recent_rejects(self) -> list[dict[str, Any]]:
        """Newest first. One whose thumbnail is not drawn yet is left for a later request."""
        events = list(self._rejects)[::-1]
        undrawn = [event for event in events if event.result.id not in self._thumbnails]
        for event in undrawn[-THUMBNAILS_AT_ONCE:]:  # the oldest, so that the strip fills in order
            self._thumbnails[event.result.id] = self._draw_thumbnail(event)
        results = [event.result for event in events if event.result.id in self._thumbnails]
        self._thumbnails = {result.id: self._thumbnails[result.id] for result in results}
        return [{"result": result.to_dict(), "pictures": self._thumbnails[result.id]} for result in results]

    def _draw_thumbnail(self, event: Answered) -> Pictures | None:
        result, finding = event.result, event.result.finding
        if not (finding.map and finding.worst):
            return None
        frame = event.frame or self._archive.frame(result.id)
        if frame is None:
            return None
        return thumbnail(frame, self._archive.view(result.recipe_sha), finding.map, finding.worst.threshold)


def _pace(samples: list[_Sample]) -> dict[str, float | None]:
    now_s = time.monotonic()
    since_s = max(now_s - PACE_S, samples[0].at_s if samples else now_s)
    ages_ms = [sample.age_ms for sample in samples if sample.at_s >= since_s]
    p50, p99 = np.percentile(ages_ms, (50, 99)).round(1).tolist() if ages_ms else (None, None)
    parts = sum(sample.at_s > since_s for sample in samples)  # the one that begins the time does not count
    return {"parts_a_minute": round(60 * parts / max(now_s - since_s, 1), 1), "p50_ms": p50, "p99_ms": p99}
