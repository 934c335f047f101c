"""A report's figures, from the record."""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, NamedTuple, TypeVar

from depthgate.models.measurement import capability_index
from depthgate.models.verdict import UNKNOWN_KIND

from ..config import StationFile
from ..config.shifts import Calendar
from ..record import FOLDER, audit, marks
from ..record.database import reading
from ..record.query import epoch_ms
from ..record.tallies.readiness import time_by_state
from ..record.tallies.sums import Parts, Span, Sums, Values
from .period import ALL_TIME, Period

HOUR_MS = 3_600_000
MAX_HOURS = 72  # beyond these, the yield is shown by day
MAX_HOURS_WITH_GAPS = 400 * 24  # beyond these, time without parts is left out, as after a clock that was not set
WORST_PARTS = 4  # one row of the sheet

Key = TypeVar("Key", bound=Hashable)


class Counts(NamedTuple):
    passes: int = 0
    rejects: int = 0
    faults: int = 0

    @classmethod
    def of(cls, rows: Iterable[Parts]) -> "Counts":
        by_verdict = _parts_by(rows, lambda row: row.verdict)
        return cls(by_verdict["pass"], by_verdict["reject"], by_verdict["fault"])

    @property
    def parts(self) -> int:
        return self.passes + self.rejects + self.faults


class ProcessCapability(NamedTuple):
    values: Values
    mean: float
    deviation: float | None  # over the whole time
    cpk: float | None  # by the deviation within each minute
    ppk: float | None  # by `deviation`, so that drift counts too

    @classmethod
    def of(cls, values: Values) -> "ProcessCapability":
        mean = values.total / values.parts
        if values.parts < 2 or values.lowest == values.highest:
            return cls(values, mean, 0.0 if values.parts > 1 else None, None, None)
        overall = math.sqrt(max(values.squares - values.total * mean, 0) / (values.parts - 1))
        degrees = values.parts - values.minutes
        has_subgroups = degrees >= values.minutes  # two parts a minute
        within = math.sqrt(max(values.squares_within, 0) / degrees) if has_subgroups else overall
        cpk, ppk = (capability_index(mean, sigma, values.min, values.max) for sigma in (within, overall))
        return cls(values, mean, overall, cpk, ppk)


@dataclass(frozen=True)
class Figures:
    title: str
    spans: Sequence[Span]  # up to now; and a batch's, from its first part to its last
    oldest_ms: int | None  # of the whole record
    counts: Counts
    simulated: int
    is_by_day: bool
    by_time: dict[int, Counts]  # by the start of each hour or day
    by_lane: dict[int, Counts]
    by_recipe: dict[str, Counts]
    kinds: Counter[str]  # rejects
    reasons: Counter[str]  # rejects and faults
    capabilities: list[ProcessCapability]
    state_ms: Counter[str]
    changes: list[dict[str, Any]]  # of recipe, from the audit trail
    worst_ids: list[int]
    marked_kinds: Mapping[int, str]

    @classmethod
    def of(cls, config: StationFile, period: Period, now: datetime) -> "Figures":
        calendar, marked_kinds = config.calendar, marks.kinds(config.state_dir)
        with reading(config.state_dir / FOLDER) as database:
            database.execute("BEGIN")  # so that all the figures are of one moment
            (oldest_ms,) = database.execute("SELECT min(captured_ms) FROM results").fetchone()
            spans = _narrowed(database, period, epoch_ms(now))
            sums = Sums(database, spans, period.label)
            rows = sums.parts(60, _hour_of(spans[0][0], calendar)) if spans else []
            is_by_day, by_time = _by_time(rows, spans, calendar)
            return cls(
                title=period.title,
                spans=spans,
                oldest_ms=oldest_ms,
                counts=Counts.of(rows),
                simulated=sum(row.simulated for row in rows),
                is_by_day=is_by_day,
                by_time=by_time,
                by_lane=dict(sorted(_counts_by(rows, lambda row: row.lane).items())),
                by_recipe=_counts_by(rows, lambda row: row.recipe),
                kinds=_kinds(rows, sums, marked_kinds),
                reasons=_parts_by((row for row in rows if row.verdict != "pass"), lambda row: row.reason),
                capabilities=[ProcessCapability.of(values) for values in sums.values()],
                state_ms=time_by_state(database, spans, epoch_ms(now)),
                changes=_changes(audit.entries(config.state_dir), spans),
                worst_ids=sums.worst_rejects(WORST_PARTS),
                marked_kinds=marked_kinds,
            )


def cause_in_words(reason: str, kind: str, appearance: str) -> str:
    """The most that is known of why a part was rejected."""
    if kind and kind != UNKNOWN_KIND:
        return kind
    if appearance and reason != "foreign_object":
        return f"{UNKNOWN_KIND}: {appearance}"
    return f"{UNKNOWN_KIND}: {reason.replace('_', ' ')}"


def moment_of(at_ms: int) -> datetime:
    return datetime.fromtimestamp(at_ms / 1000, timezone.utc)


def _narrowed(database: sqlite3.Connection, period: Period, now_ms: int) -> list[Span]:
    """Without the time that is still to come, and without what lies beyond a batch or before an open start."""
    (newest_ms,) = database.execute("SELECT coalesce(max(captured_ms), 0) FROM results").fetchone()
    first_ms, last_ms = ALL_TIME[0], max(now_ms, newest_ms + 1)
    if period.label or period.spans[0][0] == ALL_TIME[0]:
        first_ms, batch_end_ms = Sums(database, period.spans, period.label).extent() or (last_ms, last_ms)
        last_ms = batch_end_ms if period.label else last_ms
    return _within(period.spans, first_ms, last_ms)


def _within(spans: Sequence[Span], first_ms: int, last_ms: int) -> list[Span]:
    cut = ((max(start_ms, first_ms), min(end_ms, last_ms)) for start_ms, end_ms in spans)
    return [(start_ms, end_ms) for start_ms, end_ms in cut if start_ms < end_ms]


def _by_time(rows: Sequence[Parts], spans: Sequence[Span], calendar: Calendar) -> tuple[bool, dict[int, Counts]]:
    """Whether they are days, and each one's counts. A long time is shown from its first part to its last."""
    by_hour = _counts_by(rows, lambda row: row.start_ms)
    if not by_hour:
        return False, {}
    if _length_h(spans) > MAX_HOURS:
        spans = _within(spans, min(by_hour), max(by_hour) + HOUR_MS)
    hours = sorted(by_hour) if _length_h(spans) > MAX_HOURS_WITH_GAPS else _hours(spans, min(by_hour))
    if len(hours) <= MAX_HOURS:
        return False, {hour: by_hour.get(hour, Counts()) for hour in hours}
    days = {hour: _day_of(hour, calendar) for hour in hours}
    return True, dict.fromkeys(days.values(), Counts()) | _counts_by(rows, lambda row: days[row.start_ms])


def _length_h(spans: Sequence[Span]) -> float:
    return sum(end_ms - start_ms for start_ms, end_ms in spans) / HOUR_MS


def _hour_of(at_ms: int, calendar: Calendar) -> int:
    """Its start on the plant's clock, which in some zones is not that of an hour of UTC."""
    local = calendar.local(moment_of(at_ms))
    return at_ms - at_ms % 1000 - (local.minute * 60 + local.second) * 1000


def _day_of(at_ms: int, calendar: Calendar) -> int:
    return epoch_ms(calendar.midnight(calendar.local(moment_of(at_ms)).date()))


def _hours(spans: Sequence[Span], origin_ms: int) -> list[int]:
    """The start of each hour that any of the spans has a part of. `origin_ms` is the start of any hour."""
    hours = (range(start_ms - (start_ms - origin_ms) % HOUR_MS, end_ms, HOUR_MS) for start_ms, end_ms in spans)
    return sorted({hour for of_span in hours for hour in of_span})


def _parts_by(rows: Iterable[Parts], key: Callable[[Parts], str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in rows:
        counts[key(row)] += row.parts
    return counts


def _counts_by(rows: Iterable[Parts], key: Callable[[Parts], Key]) -> dict[Key, Counts]:
    groups: dict[Key, list[Parts]] = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return {name: Counts.of(group) for name, group in groups.items()}


def _kinds(rows: Iterable[Parts], sums: Sums, marked_kinds: Mapping[int, str]) -> Counter[str]:
    """A reject counts once, by its first defect. The name that a person gave it replaces the station's."""
    rejects = (row for row in rows if row.verdict == "reject")
    kinds = _parts_by(rejects, lambda row: cause_in_words(row.reason, row.kind, row.appearance))
    for result_id, as_recorded in sums.rejects_among(marked_kinds).items():
        kinds[cause_in_words(*as_recorded)] -= 1
        kinds[marked_kinds[result_id]] += 1
    return +kinds


def _changes(entries: Iterable[dict[str, Any]], spans: Sequence[Span]) -> list[dict[str, Any]]:
    """The trail has whole seconds."""
    dated = (entry | {"at_ms": epoch_ms(datetime.fromisoformat(entry["at"]))} for entry in entries)
    changes = filter(audit.is_change_of_recipe, dated)
    return [change for change in changes if any(start // 1000 * 1000 <= change["at_ms"] < end for start, end in spans)]
