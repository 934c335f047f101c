"""What people and disks do to a station's record: deleted files, other users, and no room."""

import os
import resource
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from depthgate.agent.record import database
from depthgate.agent.record.query import Filter, find
from depthgate.models.errors import InputError

NOBODY = 65534


def recorded(folder):
    with suppress(InputError):
        return sorted(found["id"] for found in find(folder, Filter()))


@contextmanager
def no_room(most_bytes=0):
    """The kernel refuses every write past so many bytes of a file, as a full disk refuses new blocks."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def running(bare_cell):
    """A station with the stand-in inspector, which has recorded one part; and a way to send it another."""
    feed = bare_cell.Feed(paced=False)
    station = bare_cell.run("every", camera=feed, mqtt=None)

    def send_part():
        count = station.state.status().counts["pass"]
        feed.put(bare_cell.picture(1))
        bare_cell.until(lambda: station.state.status().counts["pass"] > count)

    send_part()
    bare_cell.until(lambda: recorded(bare_cell.folder / "state" / "record") == [1])
    return station, send_part


def disk_alarm(station):
    return station.state.status().alarms.get("disk", "")


@pytest.mark.parametrize("pattern", ["results.db", "results.db*"])
def test_a_database_that_is_deleted_raises_the_alarm_and_is_begun_anew(bare_cell, running, pattern):
    (station, send_part), folder = running, bare_cell.folder / "state" / "record"
    for path in sorted(folder.glob(pattern), reverse=True):
        path.unlink(missing_ok=True)
    send_part()
    bare_cell.until(lambda: "results.db was deleted" in disk_alarm(station))
    bare_cell.until(lambda: recorded(folder) == [2])


def test_a_log_that_is_deleted_costs_no_result(bare_cell, running):
    (_, send_part), folder = running, bare_cell.folder / "state" / "record"
    (folder / database.LOG).unlink()
    send_part()
    bare_cell.until(lambda: recorded(folder) == [1, 2])


def test_a_state_folder_that_is_deleted_is_made_and_locked_again(bare_cell, running, depthgate):
    (station, send_part), state = running, bare_cell.folder / "state"
    shutil.rmtree(state.rename(state.with_name("gone")), ignore_errors=True)
    send_part()
    bare_cell.until(lambda: "the state folder was deleted" in disk_alarm(station))
    bare_cell.until(lambda: recorded(state / "record") == [2] and (state / "control.sock").exists())
    second = type(station).__base__(station.state.config, bare_cell.StandIn(), bare_cell.Feed())
    with pytest.raises(InputError, match="another station is running here"):
        second.run()
    assert "no label now" in depthgate("label", "")


def test_a_look_up_while_the_station_is_stopped_leaves_no_file(bare_cell, running, depthgate):
    running[0].end()
    assert "pass" in depthgate("record", "find")
    assert [path.name for path in (bare_cell.folder / "state" / "record").glob("results.db*")] == ["results.db"]


def test_a_look_up_is_not_trusted_if_a_station_wrote_to_the_file_meanwhile(recording):
    station = recording()
    station.answer()
    station.close()
    results = find(station.folder, Filter())
    next(results)
    station = recording()
    station.answer()
    station.close()
    with pytest.raises(InputError, match="try again"):
        list(results)


@pytest.fixture
def folder_of_a_plain_user():
    """Root may write any file, so it takes another user's place meanwhile."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
    finally:
        os.seteuid(user)


def test_a_log_that_another_user_left_does_not_stop_the_recording(recording, folder_of_a_plain_user):
    station = recording(folder_of_a_plain_user)
    first = station.answer().id
    station.close()
    with closing(sqlite3.connect(f"file:{station.folder / database.NAME}?mode=ro", uri=True)) as reader:
        reader.execute("SELECT count(*) FROM results")
    for name in (database.LOG, database.LOG_INDEX):
        (station.folder / name).chmod(0o440)  # as they are to the station, when they belong to a member of its group
    station = recording(folder_of_a_plain_user)
    second = station.answer().id
    station.close()
    assert recorded(station.folder) == [first, second]


def test_on_a_full_disk_the_label_command_fails_and_a_stop_says_what_is_lost(bare_cell, running, depthgate, caplog):
    station, send_part = running
    with no_room():
        with pytest.raises(InputError, match="a restart will lose it"):
            depthgate("label", "AX-1")
        send_part()
        station.end()
    assert "1 results are lost" in caplog.text


def test_an_export_that_fails_leaves_no_file_to_block_the_next(bare_cell, running, depthgate):
    running[0].end()
    out = bare_cell.folder / "shift.csv"
    with no_room(50), pytest.raises(OSError, match="too large"):
        depthgate("record", "export", "--out", out)
    assert "Exported 1 results" in depthgate("record", "export", "--out", out)
    with pytest.raises(FileExistsError):
        depthgate("record", "export", "--out", out)
    assert len(out.read_text().splitlines()) == 2
