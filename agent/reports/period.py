"""Which time and which parts a report is about."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from depthgate.models.errors import InputError

from ..config.shifts import CURRENT, LAST, Calendar, Shift
from ..record.query import epoch_ms
from ..record.tallies.sums import Span

YEARS = range(1971, 2200)
MAX_SHIFT_DAYS = 400  # over which the shifts of one name are taken together
ALL_TIME = 0, 2**50


@dataclass(frozen=True)
class Choice:
    """What a person asked for. With nothing, that is the present shift."""

    since: datetime | None = None
    until: datetime | None = None
    day: date | None = None
    shift: str | None = None  # a name, `current` or `last`
    batch: str | None = None  # a label


@dataclass(frozen=True)
class Period:
    title: str
    spans: tuple[Span, ...]  # in order
    label: str | None = None


def period_of(choice: Choice, calendar: Calendar, now: datetime) -> Period:
    """Raises InputError for a choice that makes no sense."""
    if any(given and given.year not in YEARS for given in (choice.since, choice.until, choice.day)):
        raise InputError(f"a report is for a time between {YEARS[0]} and {YEARS[-1]}")
    if choice.day and (choice.since or choice.until):
        raise InputError("give a day, or since and until, but not both")
    since, until = (moment and calendar.utc(moment) for moment in (choice.since, choice.until))
    if choice.day:
        since, until = calendar.midnight(choice.day), calendar.midnight(choice.day + timedelta(days=1))
    if since and until and since >= until:
        raise InputError("since must be earlier than until")

    if choice.shift or not (since or until or choice.batch):
        shifts = _shifts(choice.shift or CURRENT, since, until, calendar, now)
        title = f"shift {shifts[0].name} of {calendar.local(shifts[0].start):%Y-%m-%d}"
        if shifts[1:]:
            title = f"{len(shifts)} shifts {shifts[0].name}"
        spans = tuple((epoch_ms(shift.start), epoch_ms(shift.end)) for shift in shifts)
    else:
        title = f"{choice.day}" if choice.day else ""
        spans = ((epoch_ms(since) if since else ALL_TIME[0], epoch_ms(until) if until else ALL_TIME[1]),)
    if choice.batch:
        title = ", ".join(filter(None, (f"batch {choice.batch}", title)))
    return Period(title or "production", spans, choice.batch or None)


def _shifts(
    name: str, since: datetime | None, until: datetime | None, calendar: Calendar, now: datetime
) -> list[Shift]:
    """Each that begins within the time, whole. Without `since`, the last that has begun."""
    if name in (CURRENT, LAST):
        if since or until:
            raise InputError(f"the {name} shift has its own time; with a time, give a shift's name")
        current = calendar.shift_at(now)
        return [current if name == CURRENT else calendar.shift_at(current.start - timedelta(seconds=1))]
    if name not in calendar.starts:
        raise InputError(f"shift {name!r}: expected one of {', '.join([*calendar.starts, CURRENT, LAST])}")
    until = until or now
    start = since or until - timedelta(days=2)
    if (until - start).days > MAX_SHIFT_DAYS:
        raise InputError(f"a report by shifts covers at most {MAX_SHIFT_DAYS} days")
    shifts = [shift for shift in calendar.shifts(start, until) if shift.name == name and shift.start >= start]
    if not shifts:
        raise InputError(f"no shift {name} begins in that time")
    return shifts if since else shifts[-1:]
