"""The live counts of the shift, and the record of when the station was ready."""

from contextlib import suppress
from datetime import datetime, time, timedelta, timezone

from depthgate.agent.config.shifts import Calendar
from depthgate.agent.inspection.shift_counts import ShiftCounts
from depthgate.agent.record.database import reading
from depthgate.models.errors import InputError

from line_rig import until
from station_rig import Feed, picture


def test_the_shifts_counts_and_the_time_stopped_outlive_a_restart(cell):
    shifts = {"long": f"{datetime.now(timezone.utc) - timedelta(hours=2):%H:%M}"}
    for run in 1, 2:
        camera = Feed(paced=False)
        station = cell.run("every", camera=camera, mqtt=None, shifts=shifts, time_zone="UTC")
        camera.put(picture(1), picture(2), picture(1))
        until(lambda: station.state.status().counts == {"pass": 2, "reject": 1, "fault": 0})  # noqa: B023
        assert station.state.status().shift["counts"] == {"pass": 2 * run, "reject": run, "fault": 0}
        until(lambda: states_recorded(cell)[-1:] == ["ready"])
        station.end()
    assert [state for state in states_recorded(cell) if state != "starting"] == ["ready", "stopped"] * 2


def states_recorded(cell):
    with suppress(InputError), reading(cell.folder / "state" / "record") as database:
        return [state for (state,) in database.execute("SELECT state FROM readiness ORDER BY from_ms")]
    return []


def test_the_counts_begin_anew_with_each_shift_and_follow_a_change_of_the_shifts():
    six, counts = datetime(2026, 3, 2, 6, tzinfo=timezone.utc), ShiftCounts()
    two_shifts = Calendar({"early": time(6), "late": time(18)}, timezone.utc)
    minute = int(six.timestamp()) // 60
    counts.add({(minute - 1, "pass"): 5})
    assert counts.at(six - timedelta(seconds=1), two_shifts)["counts"]["pass"] == 5
    counts.add({(minute, "pass"): 1})
    early = {"name": "early", "began_at": six.isoformat(), "counts": {"pass": 1, "reject": 0, "fault": 0}}
    assert counts.at(six, two_shifts) == early
    assert counts.at(six, Calendar({"day": time(0)}, timezone.utc))["counts"]["pass"] == 6
