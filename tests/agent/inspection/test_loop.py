"""Triggers, deadlines and overload, through the real loop and a real broker."""

import io
import time
from datetime import datetime
from types import SimpleNamespace

import pytest
from PIL import Image

from depthgate.agent.cameras import EndOfFrames
from depthgate.agent.config import read_station_file
from depthgate.agent.inspection import pipeline, worker
from depthgate.agent.station import station
from depthgate.models.errors import InputError

from station_rig import after_turns


def moment(result, key):
    return datetime.fromisoformat(result[key]).timestamp()


@pytest.fixture
def soon_stuck(monkeypatch):
    monkeypatch.setattr(worker, "MIN_STUCK_S", 0.3)
    monkeypatch.setattr(station, "MIN_STUCK_S", 0.6)


@pytest.mark.parametrize(("protocol", "qos"), [("3.1.1", 2), (5, 2), ("auto", 1)])
def test_a_trigger_is_answered_on_every_topic_and_only_status_is_retained(cell, protocol, qos):
    plc = cell.plc()
    cell.run(camera=cell.Feed(cell.picture(2)), mqtt={"protocol": protocol, "qos": qos}, recipe_number=7)
    plc.status("ready")
    result = plc.ask("A-17")
    assert (result["part_id"], result["verdict"], result["simulated"]) == ("A-17", "reject", True)
    assert plc.payloads["verdict"][0].decode().startswith(f"{result['id']},A-17,0,2,1,7,")
    assert plc.payloads["reject"] == [b"1"]
    png = Image.open(io.BytesIO(cell.until(lambda: plc.payloads["map"])[0]))
    assert (png.format, png.mode, png.size, png.text) == ("PNG", "RGB", (224, 224), {"id": str(result["id"])})
    first, second = plc.json("heartbeat", 2)[:2]
    assert second > first
    late = cell.plc()
    late.status("ready")
    cell.until(lambda: late.payloads["heartbeat"])
    assert late.retained == ["status"]


def test_the_frame_is_exposed_after_the_trigger_and_the_settling_time(cell):
    plc = cell.plc()
    cell.run(trigger={"settle_ms": 200})
    plc.status("ready")
    sent_s = time.time()
    assert moment(plc.ask("a"), "captured_at") >= sent_s + 0.198


def test_a_redelivered_trigger_is_answered_once_and_a_repeated_id_is_inspected_anew(cell):
    plc, camera = cell.plc(), cell.Feed(cell.picture(1))
    running = cell.run(camera=camera)
    plc.status("ready")
    plc.ask("7", seq=1)
    plc.send("cmd/trigger", "7,1")
    cell.until(lambda: running.state.events.drops().get("redelivered"))
    camera.shows = cell.picture(2)
    after_turns(running)
    plc.ask("7", seq=2)
    assert [result["verdict"] for result in plc.json("result")] == ["pass", "reject"]


def test_a_trigger_that_finds_the_station_busy_gets_its_own_fault(cell):
    plc, inspector = cell.plc(), cell.StandIn()
    cell.run(inspector=inspector)
    plc.status("ready")
    inspector.going.clear()
    plc.send("cmd/trigger", "first")
    assert plc.ask("second")["reason"] == "busy"
    inspector.going.set()
    assert [(r["part_id"], r["verdict"]) for r in plc.json("result", 2)] == [("second", "fault"), ("first", "pass")]


@pytest.mark.parametrize(
    ("parts", "shows", "reason"), [("all", (1, 2), "anomaly"), ("nearest", (1, 2), "ok"), ("all", (), "part_missing")]
)
def test_a_trigger_gets_one_verdict_whatever_is_in_view(cell, parts, shows, reason):
    plc = cell.plc()
    running = cell.run(camera=cell.Feed(cell.picture(*shows)), trigger={"parts": parts})
    plc.status("ready")
    plc.ask("a")
    running.end()
    plc.status("stopped")
    assert [result["reason"] for result in plc.json("result")] == [reason]


@pytest.mark.parametrize(("what", "reason"), [("inspector", "deadline"), ("camera", "stale_frame")])
def test_while_something_hangs_the_deadline_holds_and_the_heartbeat_stops(cell, soon_stuck, what, reason):
    plc, parts = cell.plc(), {"inspector": cell.StandIn(), "camera": cell.Feed(cell.picture(1))}
    running = cell.run(**parts, trigger={"deadline_ms": 500})
    plc.status("ready")
    parts[what].going.clear()
    if what == "camera":
        assert parts[what].hanging.wait(30)
    assert plc.ask("a")["reason"] == reason
    beat = plc.status("fault", "inspector_stuck")["heartbeat"]
    statuses = len(plc.payloads["status"])
    running.state.alarms.set("disk", "so that another status is sent")
    assert plc.json("status", statuses + 1)[-1]["heartbeat"] == beat
    parts[what].going.set()
    plc.status("ready")
    plc.ask("b")
    assert [(r["part_id"], r["verdict"]) for r in plc.json("result")] == [("a", "fault"), ("b", "pass")]


def test_an_exception_in_inspection_is_a_fault_and_the_next_part_is_inspected(cell):
    plc, inspector = cell.plc(), cell.StandIn()
    cell.run(inspector=inspector)
    plc.status("ready")
    for broken in ("detect", "judge"):
        setattr(inspector, broken, lambda *_: 1 / 0)
        assert plc.ask("a")["reason"] == "error"
        delattr(inspector, broken)
    assert plc.ask("b")["verdict"] == "pass"


def test_the_station_is_ready_only_while_its_latency_fits_the_deadline(cell):
    plc, inspector = cell.plc(), cell.StandIn(takes_s=0.3)
    cell.run(inspector=inspector, trigger={"deadline_ms": 250})
    assert plc.status("fault", "too_slow")["latency_ms"] >= 300
    assert "ready" not in [status["state"] for status in plc.json("status")]
    inspector.takes_s = 0
    plc.status("ready")


def test_parts_that_come_too_fast_each_get_a_verdict_in_order(cell):
    plc, camera = cell.plc(), cell.Feed()
    cell.run("every", cell.StandIn(takes_s=0.1), camera, trigger={"deadline_ms": 1500})
    camera.put(*[cell.picture(1)] * 200)
    results = plc.json("result", 200)
    assert [result["frame"] for result in results] == [str(number) for number in range(200)]
    assert {"ok", "busy"} <= {result["reason"] for result in results} <= {"ok", "busy", "deadline"}
    camera.dropped = 3
    camera.put(cell.picture(1))
    assert [result["reason"] for result in plc.json("result", 204)[200:]] == ["busy", "busy", "busy", "ok"]


@pytest.mark.parametrize(("room_for_frames", "inspected"), [(1000, 30), (20, 21), (1, 9)])
def test_parts_wait_out_a_stall_within_their_deadline_as_far_as_their_frames_fit_the_memory(
    cell, monkeypatch, room_for_frames, inspected
):
    plc, camera, inspector, picture = cell.plc(), cell.Feed(), cell.StandIn(), cell.picture(1)
    monkeypatch.setattr(worker, "MAX_WAITING_BYTES", room_for_frames * picture.size_bytes)
    running = cell.run("every", inspector, camera, trigger={"deadline_ms": 20_000})
    camera.put(picture)
    plc.json("result", 1)
    inspector.going.clear()
    camera.put(*[picture] * 30)
    cell.until(lambda: running.state.frames.latest().name == "30")
    after_turns(running)
    inspector.going.set()
    reasons = [result["reason"] for result in plc.json("result", 31)[1:]]
    assert reasons == ["ok"] * inspected + ["busy"] * (30 - inspected)


def test_the_frames_that_are_kept_for_averaging_count_once_in_the_size_of_a_job(cell):
    inspected, earlier, later = (cell.picture(1) for _ in range(3))
    tickets = [SimpleNamespace(other_sightings=[(earlier, None), (later, None)]) for _ in range(2)]
    assert worker.Job(inspected, [], tickets).size_bytes == 3 * inspected.size_bytes


def test_every_frame_of_a_file_is_answered_before_the_station_ends(cell):
    plc, pictures = cell.plc(), [cell.picture(*parts) for parts in ((1,), (), (2, 1))]
    running = cell.run("every", camera=cell.Feed(paced=False).put(*pictures, EndOfFrames), mqtt={"maps": "all"})
    running.thread.join(30)
    assert plc.status("stopped")["counts"] == {"pass": 2, "reject": 1, "fault": 1}
    assert plc.payloads["reject"] == [b"0", b"1", b"1", b"0"]
    assert len(plc.payloads["map"]) == 3


def test_a_file_without_a_rate_gives_one_frame_for_each_trigger(cell):
    plc, pictures = cell.plc(), [cell.picture(part) for part in (1, 2, 1)]
    running = cell.run(camera=cell.Feed(paced=False).put(*pictures, EndOfFrames), trigger={"settle_ms": 20})
    plc.status("ready")
    assert [plc.ask(part_id)["verdict"] for part_id in "abc"] == ["pass", "reject", "pass"]
    plc.status("stopped")
    running.thread.join(30)
    assert not running.thread.is_alive()


def test_each_bad_command_is_refused_and_the_next_good_one_works(cell):
    plc = cell.plc()
    plc.send("cmd/trigger", "left-over", retain=True).wait_for_publish()
    cell.run()
    plc.status("ready")
    assert "retained" in plc.json("cmd/reply", 1)[0]["error"]
    bad = {
        b'{"part_id": "a': "not valid JSON",
        b"\xff\xfe\x00a": "not UTF-8",
        b"x" * 2_000_000: "longer than",
        b"[" * 1000: "not valid JSON",
        b"": "needs a printable part id",
        b"[1]": "JSON object",
        b'{"part": "a"}': "part: unknown key",
        b'{"part_id": {"a": 1}}': "part_id",
        b"a,b": "seq",
    }
    for count, (payload, cause) in enumerate(bad.items(), 2):
        plc.send("cmd/trigger", payload)
        reply = plc.json("cmd/reply", count)[-1]
        assert (reply["ok"], cause in reply["error"]) == (False, True), reply
        assert plc.ask(f"good{count}")["verdict"] == "pass"
    plc.send("cmd/trigger", "now", retain=True)
    plc.send("cmd/recipe", {"name": "other"})
    assert [reply["ok"] for reply in plc.json("cmd/reply", len(bad) + 3)[-2:]] == [False, False]
    assert len(plc.payloads["result"]) == len(bad)


def test_a_flood_is_refused_and_the_next_good_trigger_works(cell):
    plc, inspector = cell.plc(), cell.StandIn()
    running = cell.run(inspector=inspector)
    plc.status("ready")
    inspector.going.clear()
    for number in range(900):
        plc.send("cmd/trigger", f"flood{number}")
    cell.until(lambda: len(plc.payloads["result"]) + len(plc.payloads["cmd/reply"]) == 899)
    assert "a second" in plc.json("cmd/reply", 1)[0]["error"]
    inspector.going.set()
    cell.until(lambda: b"0" in plc.payloads["reject"] and len(plc.payloads["result"]) == len(plc.payloads["reject"]))
    assert plc.ask("good")["verdict"] == "pass"
    assert not running.state.alarms.active()


@pytest.mark.parametrize(
    ("payload", "part_id"),
    [("0042\0\0 ", "0042"), ('{"part_id": 42}', "42"), ('"a,b"', "a,b"), ("{}", None), ("größe, 3", "größe")],
)
def test_a_part_id_comes_back_as_it_was_sent(cell, payload, part_id):
    plc = cell.plc()
    cell.run()
    plc.status("ready")
    plc.send("cmd/trigger", payload)
    assert plc.json("result", 1)[0]["part_id"] == part_id
    assert plc.payloads["verdict"][0].decode("ascii").count(",") == 8


def test_a_missing_part_does_not_get_its_neighbours_pass(cell):
    plc = cell.plc()
    cell.run(camera=cell.Feed(cell.picture(0, 1)))
    plc.status("ready")
    assert plc.ask("a")["reason"] == "part_missing"


def test_the_wait_for_a_frame_counts_against_the_deadline(cell):
    camera = {"source": "simulated", "fps": 1}
    cell.run(camera=camera, trigger={"deadline_ms": 600})
    assert cell.plc().status(alarm="too_slow")["state"] == "fault"


def test_an_inspector_that_hangs_from_the_start_ends_the_station_and_is_never_ready(cell, monkeypatch):
    monkeypatch.setattr(pipeline, "MIN_WARM_UP_LIMIT_S", 0.2)
    plc, inspector = cell.plc(), cell.StandIn()
    inspector.going.clear()
    config = read_station_file(cell.write(trigger={"deadline_ms": 100}))
    with pytest.raises(InputError, match=r"stand-in gave no result within 0\.2 s"):
        station.Station(config, inspector, cell.Feed()).run()
    inspector.going.set()
    plc.status("stopped")
    assert {status["state"] for status in plc.json("status")} <= {"starting", "stopped"}
    assert not plc.payloads["heartbeat"]
