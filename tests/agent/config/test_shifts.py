import time
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthgate.agent.config import read_station_file
from depthgate.agent.config.shifts import Calendar
from depthgate.models.errors import InputError

THREE = "shifts: {early: 06:00, late: 14:00, night: 22:00}"


@pytest.fixture
def calendar_of(tmp_path):
    def read(text):
        (tmp_path / "station.yaml").write_text(
            f"station: s\ncamera: {{source: simulated}}\ntrigger: {{mode: free}}\n{text}"
        )
        return read_station_file(tmp_path / "station.yaml").calendar

    return read


@pytest.fixture
def computer_in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("zone", ["time_zone: Europe/Berlin", ""])
@pytest.mark.parametrize(
    ("moment", "name", "start", "hours"),
    [
        ("2026-03-02T00:30+01:00", "night", "2026-03-01T22:00+01:00", 8),
        ("2026-03-02T06:00+01:00", "early", "2026-03-02T06:00+01:00", 8),
        ("2026-03-29T05:59+02:00", "night", "2026-03-28T22:00+01:00", 7),
        ("2026-10-25T02:30+01:00", "night", "2026-10-24T22:00+02:00", 9),
    ],
)
def test_a_shift_follows_the_plants_clock(calendar_of, computer_in_berlin, zone, moment, name, start, hours):
    shift = calendar_of(f"{THREE}\n{zone}").shift_at(datetime.fromisoformat(moment))
    assert (shift.name, shift.start, shift.end - shift.start) == (
        name,
        datetime.fromisoformat(start),
        timedelta(hours=hours),
    )


def test_without_shifts_a_day_is_one(calendar_of):
    shift = calendar_of("time_zone: Asia/Kolkata").shift_at(datetime.fromisoformat("2026-03-02T12:00+05:30"))
    assert (shift.name, shift.start) == ("day", datetime.fromisoformat("2026-03-02T00:00+05:30"))


@given(
    starts=st.sets(
        st.times().map(lambda start: start.replace(hour=start.hour % 5, second=0, microsecond=0, fold=0)),
        min_size=1,
        max_size=4,
    ),
    zone=st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]).map(ZoneInfo),
    day=st.sampled_from(["2026-03-28", "2026-04-04", "2026-09-05", "2026-10-03", "2026-10-24"]),
)
def test_every_moment_is_in_one_shift_also_if_one_starts_in_an_hour_that_is_skipped_or_repeated(starts, zone, day):
    calendar = Calendar({str(start): start for start in starts}, zone)
    since = datetime.fromisoformat(day).replace(tzinfo=timezone.utc)
    shifts = calendar.shifts(since, since + timedelta(days=2))
    assert shifts[0].start <= since < since + timedelta(days=2) <= shifts[-1].end
    assert all(earlier.end == later.start for earlier, later in pairwise(shifts))
    assert all(calendar.shift_at(shift.start) == shift for shift in shifts)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("shifts: {a: 06:00, b: 06:00}", "same time"),
        ("shifts: {a: 25:00}", "shifts.a"),
        ("shifts: {a: 06:00-14:00}", "a time of day"),
        ("shifts: {last: 06:00}", "named"),
        ("time_zone: Europe/Nowhere", "Europe/Berlin"),
        ("time_zone: ../../etc/passwd", "Europe/Berlin"),
    ],
)
def test_a_slip_is_refused(calendar_of, text, cause):
    with pytest.raises(InputError, match=cause):
        calendar_of(text)
