"""When the station was ready, and why it was not. Time that no row covers is time in which it did not run."""

import sqlite3
import time
from collections import Counter
from collections.abc import Sequence

from ..database import format_of
from .sums import FIRST_FORMAT, Span

READY, STOPPED, UNKNOWN = "ready", "stopped", "unknown"
WRITE_EVERY_MS = 10_000  # and so the most that a power cut adds to the time stopped
MAX_CLOCK_STEP_MS = 2000
MAX_WAITING = 10_000  # rows, while the disk takes none


class ReadinessLog:
    """For the recorder's thread."""

    def __init__(self) -> None:
        self.waiting: dict[int, tuple[int, str]] = {}  # rows to write: `until_ms` and `state`, by `from_ms`
        self._state: str | None = None
        self._from_ms = self._seen_ms = self._noted_ms = 0
        self._seen_monotonic_s = 0.0

    def observe(self, state: str) -> None:
        now_ms, monotonic_s = int(time.time() * 1000), time.monotonic()
        expected_ms = self._seen_ms + (monotonic_s - self._seen_monotonic_s) * 1000
        clock_was_set = abs(now_ms - expected_ms) > MAX_CLOCK_STEP_MS
        if state != self._state or clock_was_set:
            self._note(self._seen_ms if clock_was_set else now_ms)
            self._state, self._from_ms = state, now_ms
            self._note(now_ms)
        elif now_ms - self._noted_ms >= WRITE_EVERY_MS:
            self._note(now_ms)
        self._seen_ms, self._seen_monotonic_s = now_ms, monotonic_s

    def _note(self, until_ms: int) -> None:
        if self._state and len(self.waiting) < MAX_WAITING:
            self.waiting[self._from_ms] = until_ms, self._state
        self._noted_ms = until_ms


def time_by_state(database: sqlite3.Connection, spans: Sequence[Span], now_ms: int) -> Counter[str]:
    """Milliseconds, up to now. Before the first row, the state is unknown."""
    has_rows = format_of(database) >= FIRST_FORMAT
    rows = (
        database.execute("SELECT from_ms, until_ms, state FROM readiness ORDER BY from_ms").fetchall()
        if has_rows
        else []
    )
    if rows and rows[-1][2] != STOPPED and now_ms - rows[-1][1] < 2 * WRITE_EVERY_MS:  # it has not been renewed yet
        rows[-1] = rows[-1][0], now_ms, rows[-1][2]
    rows.insert(0, (0, rows[0][0] if rows else now_ms, UNKNOWN))

    totals: Counter[str] = Counter()
    for start_ms, span_end_ms in spans:
        reached_ms, end_ms = start_ms, min(span_end_ms, now_ms)
        for from_ms, until_ms, state in rows:
            if from_ms < end_ms and until_ms > reached_ms:  # rows overlap only after the clock was set back
                totals[STOPPED] += max(from_ms - reached_ms, 0)
                totals[state] += min(until_ms, end_ms) - max(from_ms, reached_ms)
                reached_ms = min(until_ms, end_ms)
        totals[STOPPED] += max(end_ms - reached_ms, 0)
    return +totals
