"""The plant's shifts and days, on the clock of its time zone."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from itertools import pairwise
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, StringConstraints

WHOLE_DAY = {"day": time(0)}
CURRENT, LAST = "current", "last"  # what `report --shift` takes besides a name
MAX_SHIFTS = 24


def _checked(starts: dict[str, time]) -> dict[str, time]:
    if any(start.second or start.microsecond or start.tzinfo for start in starts.values()):
        raise ValueError("a shift starts at a time of day such as 06:00; its zone goes under time_zone")
    if len(set(starts.values())) < len(starts):
        raise ValueError("two shifts start at the same time")
    if len(starts) > MAX_SHIFTS:
        raise ValueError(f"a day has at most {MAX_SHIFTS} shifts")
    if CURRENT in starts or LAST in starts:
        raise ValueError(f"no shift may be named {CURRENT} or {LAST}")
    return starts or WHOLE_DAY


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("expected a name such as Europe/Berlin; `timedatectl list-timezones` lists them") from None
    return name


ShiftName = Annotated[str, StringConstraints(pattern=r"^\w[\w .-]*$", max_length=32)]
ShiftStarts = Annotated[dict[ShiftName, time], AfterValidator(_checked)]
ZoneName = Annotated[str, AfterValidator(_known_zone)]


class Shift(NamedTuple):
    """Its times are UTC, as Python compares and subtracts two times of one zone without regard to daylight saving."""

    name: str
    start: datetime
    end: datetime  # not included


@dataclass(frozen=True)
class Calendar:
    """Each shift lasts until the next begins, so a change of daylight saving makes one an hour shorter or longer."""

    starts: Mapping[str, time]
    zone: tzinfo | None  # None for the computer's

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.zone)

    def utc(self, moment: datetime) -> datetime:
        """A time without a zone is the plant's. One that comes twice is the first, and a skipped one an hour later."""
        return datetime.fromtimestamp(moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp(), timezone.utc)

    def midnight(self, day: date) -> datetime:
        return self.utc(datetime.combine(day, time(0)))

    def shifts(self, since: datetime, until: datetime) -> list[Shift]:
        """All that have any of this time, in order."""
        first_day = self.local(since).date() - timedelta(days=2)
        days = (first_day + timedelta(days=number) for number in range((until - since).days + 5))
        starts = sorted(
            (self.utc(datetime.combine(day, start)), start, name) for day in days for name, start in self.starts.items()
        )
        shifts = (Shift(name, start, end) for (start, _, name), (end, _, _) in pairwise(starts) if start < end)
        return [shift for shift in shifts if shift.end > since and shift.start < until]

    def shift_at(self, moment: datetime) -> Shift:
        return self.shifts(moment, moment + timedelta(microseconds=1))[0]
