import json
import resource
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from depthgate.agent.inspection.events import LateScore
from depthgate.agent.record import database, frame_recorder, ids, journal
from depthgate.agent.record.query import Filter, find
from depthgate.calibration.datasets import read_frames
from depthgate.models.verdict import Reason


def recorded(station):
    return [found["id"] for found in find(station.folder, Filter())]


@contextmanager
def no_room():
    """The kernel refuses every write past a file's first 50 bytes, as a full disk refuses new blocks."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_every_verdict_is_recorded_as_it_was_published(recording):
    station = recording()
    results = [station.answer(reason).to_dict() for reason in Reason]
    station.close()
    found = sorted(find(station.folder, Filter()), key=lambda result: result["id"])
    assert found == [result | {"picture": None, "late": None} for result in results]


def test_a_late_score_is_noted_beside_the_fault_that_went_out(recording, result, noise):
    station = recording()
    fault = station.answer(Reason.DEADLINE)
    station.state.events.publish(LateScore(result(fault.id, Reason.ANOMALY), noise()))
    station.close()
    (found,) = find(station.folder, Filter())
    assert (found["verdict"], found["late"]["verdict"], found["late"]["score"]) == ("fault", "reject", 0.5)
    assert "/test/reject/" in found["picture"]


def test_what_was_not_sent_is_owed_across_a_restart_and_only_until_it_is_sent(recording):
    station = recording()
    station.backlog.mark_sent([2])  # the broker's answer can overtake the result
    results = [station.answer() for _ in range(5)]
    station.backlog.mark_sent([4])
    assert station.backlog.unsent(4, 10) == [(result.id, result.to_json()) for result in (results[0], results[2])]
    station.close()
    station = recording()
    assert [number for number, _ in station.backlog.unsent(99, 2)] == [1, 3]
    station.backlog.mark_sent([1, 3])
    assert [number for number, _ in station.backlog.unsent(99, 2)] == [5]
    station.close()
    assert [number for number, _ in recording().backlog.unsent(99, 9)] == [5]


def test_on_a_full_disk_verdicts_go_on_under_an_alarm_and_are_written_later(recording, noise, monkeypatch):
    monkeypatch.setattr(journal, "MAX_WAITING", 20)
    monkeypatch.setattr(frame_recorder, "TRIM_EVERY_S", 0.1)
    station = recording()
    with no_room():
        ids = [station.answer(Reason.ANOMALY, noise()).id for _ in range(25)]
        station.until(lambda: "results cannot" in station.alarm() and station.state.status().drops["frames"] == 25)
        assert [number for number, _ in station.backlog.unsent(99, 99)] == ids[:20]
    station.until(lambda: not station.alarm())
    assert (recorded(station), station.state.status().drops["record"]) == (ids[:20], 5)


def test_a_state_folder_that_cannot_be_made_stops_nothing(recording, tmp_path, noise):
    (tmp_path / "state").touch()
    station = recording()
    first = station.answer(Reason.ANOMALY, noise()).id
    station.until(lambda: "ids cannot" in station.alarm())
    station.close()
    # With no file to go by, a start takes its first id from the clock, which has to move on.
    station.until(lambda: ids.UNKNOWN.first_free() > first)
    assert recording().answer().id > first


def test_a_disk_that_hangs_holds_up_no_verdict_and_memory_is_bounded(recording, noise, monkeypatch):
    back = threading.Event()
    monkeypatch.setattr(journal.Journal, "write", lambda self: back.wait())
    monkeypatch.setattr(frame_recorder.FrameRecorder, "_trim_and_write", lambda self, job: back.wait())
    monkeypatch.setattr(frame_recorder, "MAX_WAITING_BYTES", 10 * 96_000)
    station = recording()
    for _ in range(30):
        station.answer(Reason.ANOMALY, noise())
    back.set()
    assert (station.state.status().counts["reject"], station.state.status().drops["frames"]) == (30, 20)


@pytest.mark.parametrize("spoil", [lambda data: b"?" * 99 + data[99:], lambda data: data[: len(data) // 2]])
def test_a_damaged_database_is_set_aside_and_ids_go_on(recording, spoil):
    station = recording()
    last = [station.answer().id for _ in range(200)][-1]
    station.close()
    file = station.folder / database.NAME
    file.write_bytes(damaged := spoil(file.read_bytes()))
    station = recording()
    new = station.answer().id
    station.until(lambda: "set aside" in station.alarm())
    station.close()
    assert recorded(station) == [new]
    assert new > last
    assert [aside.read_bytes() for aside in station.folder.glob("damaged-*/results.db")] == [damaged]


def test_the_oldest_results_go_when_the_quota_is_used(recording):
    station = recording(quota_mb=1)
    ids = [station.answer().id for _ in range(3000)]
    station.close()
    kept = sorted(recorded(station))
    assert 100 < len(kept) < 3000
    assert kept == ids[-len(kept) :]
    assert (station.folder / database.NAME).stat().st_size <= 500_000
    assert station.state.status().drops["history"] == 3000 - len(kept)


def test_old_frames_make_way_when_the_disk_fills(recording, noise, monkeypatch):
    station = recording(min_free_mb=1)

    def usage(path, real=shutil.disk_usage):
        return real(path)._replace(free=1_500_000 - sum(file.stat().st_size for file in path.rglob("*.png")))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    ids = [station.answer(Reason.ANOMALY, noise()).id for _ in range(12)]
    station.close()
    assert [found["id"] for found in find(station.folder, Filter()) if found["picture"]] == ids[-5:]


KILLED = """
import json, sys, time, numpy as np
from pathlib import Path
sys.path.append("../../rigs")
from conftest import Frame, Lens, Reason, Recording
station = Recording(Path(sys.argv[1]))
while True:
    frame = Frame(np.ones((8, 8, 3), np.uint8), np.ones((8, 8), np.uint16), Lens(8, 8, 9, 9, 4, 4))
    print(station.answer(Reason.ANOMALY, frame).id, flush=True)
    time.sleep(0.0005)  # the pace of the parts
"""


def test_after_a_kill_at_any_moment_the_record_is_whole_and_no_id_is_used_twice(tmp_path, recording):
    seen = []
    for lines in (1, 150, 370, 600):
        command = [sys.executable, "-c", KILLED, tmp_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parent) as child:
            seen += [json.loads(child.stdout.readline()) for _ in range(lines)]
            child.kill()
            seen += map(json.loads, child.stdout)
    assert seen == sorted(set(seen))
    station = recording()
    station.close()
    with database.reading(station.folder) as stored:
        assert stored.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert not station.alarm()
    assert set(recorded(station)) & set(seen)
    (rejects,) = station.folder.glob("frames/*/test/reject")
    assert all(frame.depth.all() for frame in read_frames(rejects))
