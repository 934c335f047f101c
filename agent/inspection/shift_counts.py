"""The verdicts of the present shift."""

import threading
from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from depthgate.models.verdict import Verdict

from ..config.shifts import Calendar, Shift
from .events import Answered, Event

LONGEST_SHIFT = timedelta(hours=26)  # a whole day, and a change of daylight saving
LONGEST_SHIFT_MINUTES = LONGEST_SHIFT // timedelta(minutes=1)
MAX_KEPT = 2 * LONGEST_SHIFT_MINUTES * len(Verdict)  # counts, after which the old ones go

ByMinute = Mapping[tuple[int, str], int]  # parts, by the minute since 1970 and the verdict's name


class ShiftCounts:
    """It also counts by the minute, so that the counts are right at once when a reload changes the shifts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_minute: Counter[tuple[int, str]] = Counter()
        self._shift: Shift | None = None
        self._calendar: Calendar | None = None
        self._minutes = range(0)  # of that shift
        self._counts: Counter[str] = Counter()
        self._last_was_nest = False

    def add(self, parts: ByMinute) -> None:
        with self._lock:
            self._by_minute.update(parts)
            self._count(parts)
            if len(self._by_minute) > MAX_KEPT:
                newest, _ = max(parts)
                recent = range(newest - LONGEST_SHIFT_MINUTES, newest + 1)
                self._by_minute = Counter({key: count for key, count in self._by_minute.items() if key[0] in recent})

    def on_event(self, event: Event) -> None:
        """It counts what the record's tallies count: no known parts, and a fixture as its nests."""
        if not isinstance(event, Answered):
            return
        result, is_nest = event.result, bool(event.result.finding.nest)
        sums_up_nests = self._last_was_nest and not is_nest
        self._last_was_nest = is_nest
        if not (result.verification or sums_up_nests):
            self.add({(_minute(result.captured_at), result.verdict.name.lower()): 1})

    def at(self, now: datetime, calendar: Calendar) -> dict[str, Any]:
        """The shift's `name`, when it `began_at`, and its `counts`."""
        with self._lock:
            if not (self._shift and calendar == self._calendar and _minute(now) in self._minutes):
                self._begin(now, calendar)
            assert self._shift
            counts = {verdict.name.lower(): self._counts[verdict.name.lower()] for verdict in Verdict}
            return {"name": self._shift.name, "began_at": self._shift.start.isoformat(), "counts": counts}

    def _begin(self, now: datetime, calendar: Calendar) -> None:
        self._shift, self._calendar = calendar.shift_at(now), calendar
        self._minutes = range(_minute(self._shift.start), _minute(self._shift.end))
        self._counts.clear()
        self._count(self._by_minute)

    def _count(self, by_minute: ByMinute) -> None:
        for (minute, verdict), parts in by_minute.items():
            if minute in self._minutes:
                self._counts[verdict] += parts


def _minute(moment: datetime) -> int:
    return int(moment.timestamp()) // 60
