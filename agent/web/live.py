"""What the Live view shows: the last part, recent rejects, and the line's pace."""

import math
import time
from collections import deque
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from depthgate.models.verdict import Verdict

from ..inspection.events import Answered, Event
from ..inspection.state import Line
from .archive import Archive
from .pictures import Pictures, part_pictures, thumbnail

REJECTS, SCORES, PACE_PARTS = 8, 60, 2000
THUMBNAILS_AT_ONCE = 2
PACE_S = 60.0
WATCHED_S = 5.0  # after a request


class Passing(NamedTuple):
    at_s: float
    age_ms: float
    verdict: Verdict
    ratio: float | None  # score over threshold


class Live:
    """The verdict's thread only leaves references here. `describe` draws, for one thread at a time."""

    def __init__(self, line: Line, archive: Archive) -> None:
        self._line, self._archive = line, archive
        self._asked_s = -math.inf
        self._last: tuple[Answered, float] | None = None
        self._passing: deque[Passing] = deque(maxlen=PACE_PARTS)
        self._rejects: deque[Answered] = deque(maxlen=REJECTS)
        self._thumbnails: dict[int, Pictures | None] = {}
        self._drawn: tuple[int, Pictures | None] = -1, None
        line.events.listen("page", self._take)

    def describe(self) -> dict[str, Any]:
        self._asked_s = time.monotonic()
        passing = list(self._passing)
        return {
            "status": asdict(self._line.status()),
            "pace": self._pace(passing),
            "scores": [{"verdict": one.verdict.name.lower(), "ratio": one.ratio} for one in passing[-SCORES:]],
            "last": self._last and self._last_part(*self._last),
            "rejects": self._recent_rejects(),
        }

    def _take(self, event: Event) -> None:
        if not isinstance(event, Answered):
            return
        result, worst, now_s = event.result, event.result.finding.worst, time.monotonic()
        ratio = round(float(worst.share), 3) if worst and math.isfinite(worst.score) else None
        self._last = event, now_s
        self._passing.append(Passing(now_s, result.age_ms, result.verdict, ratio))
        if result.verdict is Verdict.REJECT:  # a frame is megabytes, and the record has it for a viewer who comes later
            self._rejects.append(event if now_s - self._asked_s < WATCHED_S else replace(event, frame=None))

    def _pace(self, passing: list[Passing]) -> dict[str, float | None]:
        now_s = time.monotonic()
        since_s = max(now_s - PACE_S, passing[0].at_s if passing else now_s)
        ages_ms = [one.age_ms for one in passing if one.at_s >= since_s]
        p50, p99 = np.percentile(ages_ms, (50, 99)).round(1).tolist() if ages_ms else (None, None)
        parts = sum(one.at_s > since_s for one in passing)
        return {"parts_a_minute": round(60 * parts / max(now_s - since_s, 1), 1), "p50_ms": p50, "p99_ms": p99}

    def _last_part(self, event: Answered, at_s: float) -> dict[str, Any]:
        result, finding = event.result, event.result.finding
        if self._drawn[0] != result.id:
            view, threshold = self._archive.view(result.recipe_sha), finding.worst.threshold if finding.worst else None
            self._drawn = result.id, part_pictures(event.frame, view, finding.map, threshold) if event.frame else None
        return {"result": result.to_dict(), "ago_s": round(time.monotonic() - at_s, 1), "pictures": self._drawn[1]}

    def _recent_rejects(self) -> list[dict[str, Any]]:
        newest = list(self._rejects)[::-1]
        for event in [event for event in newest if event.result.id not in self._thumbnails][:THUMBNAILS_AT_ONCE]:
            self._thumbnails[event.result.id] = self._thumbnail(event)
        results = [event.result for event in newest if event.result.id in self._thumbnails]
        self._thumbnails = {result.id: self._thumbnails[result.id] for result in results}
        return [{"result": result.to_dict(), "pictures": self._thumbnails[result.id]} for result in results]

    def _thumbnail(self, event: Answered) -> Pictures | None:
        result, finding = event.result, event.result.finding
        if not (finding.map and finding.worst and (frame := event.frame or self._archive.frame(result.id))):
            return None
        return thumbnail(frame, self._archive.view(result.recipe_sha), finding.map, finding.worst.threshold)
