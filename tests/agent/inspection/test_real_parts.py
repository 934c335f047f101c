"""The real recipe and rendered parts, through the real loop and a real broker."""

import threading
from dataclasses import replace

import numpy as np
import pyrealsense2 as rs
import pytest

from depthgate.agent.cameras import EndOfFrames
from depthgate.agent.config.camera import CameraSettings
from depthgate.agent.simulator.conveyor import Conveyor
from depthgate.calibration.datasets import read_frames
from depthgate.models.inspector import Inspector

LIVE = {"source": "realsense", "fps": 15, "warm_up_frames": 2, "lost_after_s": 1.0}


@pytest.fixture(scope="module")
def inspector(cookie_recipe):
    return Inspector.open(cookie_recipe)


@pytest.fixture(scope="module")
def good(cookie_set, inspector):
    return next(f for f in read_frames(cookie_set / "train" / "good") if inspector.inspect(f)[0].reason.name == "OK")


def spoil(frame, how, empty):
    colour, depth = frame.colour.copy(), frame.depth.copy()
    width = depth.shape[1]
    if how == "no depth":
        depth[:] = 0
    elif how == "half the depth":
        depth[:, : width // 2] = 0
    elif how == "NaN":
        depth = np.full(depth.shape, np.nan, np.float32)
    elif how == "light off":
        colour //= 50
    elif how == "lens covered":
        colour[:], depth[:] = 3, 0
    elif how == "knocked":
        depth = ((depth + np.linspace(-15, 15, width) / frame.depth_unit_mm) * (depth > 0)).astype(depth.dtype)
    elif how == "touching":
        part = (depth > 0) & (empty.depth.astype(int) - depth > 3 / frame.depth_unit_mm)
        reach = int(np.quantile(part.sum(1), 0.98) * 0.42)
        colour, depth = empty.colour.copy(), empty.depth.copy()
        for shift in (-reach, reach):
            moved = np.roll(part, shift, 1)
            colour[moved] = np.roll(frame.colour, shift, 1)[moved]
            depth[moved] = (empty.depth - np.roll(empty.depth.astype(int) - frame.depth, shift, 1))[moved]
    return replace(frame, colour=colour, depth=depth)


def test_a_spoilt_picture_never_passes_and_its_reason_is_named(cell, inspector, good, cookie_set):
    reasons = {
        "no depth": {"depth_missing"},
        "half the depth": {"depth_missing"},
        "NaN": {"depth_missing"},
        "light off": {"too_dark"},
        "lens covered": {"lens_covered"},
        "knocked": {"camera_moved"},
        "touching": {"wrong_size"},
        "not at all": {"ok"},
    }
    empty, plc = read_frames(cookie_set / "empty")[0], cell.plc()
    frames = [spoil(good, how, empty) for how in reasons]
    cell.run("every", inspector, cell.Feed(paced=False).put(*frames, EndOfFrames))
    plc.status("stopped")
    assert dict(zip(reasons, ({result["reason"]} for result in plc.json("result")), strict=True)) == reasons


def test_a_dark_view_is_an_alarm_until_the_light_is_back(cell, inspector, good):
    plc, camera = cell.plc(), cell.Feed(replace(good, colour=good.colour // 50))
    cell.run("plc", inspector, camera)
    assert "too_dark" in plc.status("fault", "picture")["alarms"]["picture"]
    camera.shows = good
    plc.status("ready")


def test_a_camera_that_is_absent_unplugged_stalled_or_repeating_gives_faults_and_recovers(
    cell, inspector, good, software_camera
):
    plc, camera = cell.plc(), software_camera(good, fps=15).show(good)
    station = cell.run("plc", inspector, LIVE)

    def fails_then_recovers(name, mend):
        assert plc.ask(name)["reason"] == "camera_lost", name
        plc.status("fault", "camera")
        beat = station.state.status().heartbeat
        cell.until(lambda: station.state.status().heartbeat > beat)
        mend()
        plc.status("ready")
        cell.until(lambda: plc.ask("mended")["verdict"] == "pass")

    plc.status("fault", "camera")
    fails_then_recovers("absent", camera.plug)
    for name, fault, mend in (
        ("colour stalls", lambda: camera.stalled.add("colour"), camera.stalled.clear),
        ("same frame", lambda: setattr(camera, "repeating", True), lambda: setattr(camera, "repeating", False)),
        ("unplugged", camera.unplug, camera.plug),
    ):
        fault()
        camera.wait_for_frames(4)
        fails_then_recovers(name, mend)
    station.end()


def test_a_camera_whose_stop_hangs_gives_faults_and_does_not_hold_up_the_stop(
    cell, inspector, good, software_camera, monkeypatch
):
    plc, camera, freed, hung = cell.plc(), software_camera(good, fps=15).plug().show(good), threading.Event(), []
    monkeypatch.setattr(rs.sensor, "stop", lambda sensor: hung.append(threading.current_thread()) or freed.wait())
    station = cell.run("plc", inspector, LIVE)
    try:
        plc.status("ready")
        camera.show(None)
        cell.until(lambda: hung)
        assert plc.ask("a")["reason"] == "camera_lost"
        beats = len(plc.payloads["heartbeat"])
        plc.json("heartbeat", beats + 1)
        monkeypatch.setattr("depthgate.agent.cameras.live.STUCK_S", 0.5)
        monkeypatch.setattr("depthgate.agent.station.station.MIN_STUCK_S", 0.6)
        assert plc.status(alarm="inspector_stuck")  # the heartbeat has stopped, and with it the watchdog's food
        station.end()
        assert not station.thread.is_alive()
    finally:
        freed.set()
        for thread in hung:
            thread.join()


def test_a_belt_gives_exactly_one_signal_a_part_in_order(cell, cookie_recipe):
    camera, plc = {"source": "simulated", "simulated": {"parts": 12, "seed": 3}}, cell.plc()
    cell.run("free", camera=camera, recipe=str(cookie_recipe))
    plc.status("stopped")
    belt, results = Conveyor(CameraSettings(**camera)), plc.json("result")
    truth = list(belt.truth())
    assert len(plc.payloads["verdict"]) == len(plc.payloads["reject"]) == 12
    assert [belt.part_in(int(result["frame"])) for result in results] == list(range(12))
    assert all(abs(int(r["frame"]) - part.centred_at_frame) <= 1 for r, part in zip(results, truth, strict=True))
    assert all(result["score"] is not None for result in results)
    assert sum((r["verdict"] == "pass") == (part.kind == "good") for r, part in zip(results, truth, strict=True)) >= 8
