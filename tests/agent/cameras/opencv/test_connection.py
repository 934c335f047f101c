"""Through OpenCV and FFmpeg, from a camera on loopback."""

import itertools
import json
import os
import subprocess
import sys
import time
from contextlib import closing, suppress
from urllib.request import urlopen

import cv2
import numpy as np
import pytest

from depthgate.agent.cameras import CameraLost
from depthgate.agent.cameras.opencv.connection import Connection
from depthgate.agent.config.camera import CameraSettings

from line_rig import until
from live_camera import MjpegCamera, next_frame, until_lost


@pytest.fixture
def server(stack):
    return stack.enter_context(closing(MjpegCamera()))


@pytest.fixture
def camera(server, opened):
    camera = opened(server.address(), warm_up_frames=0, lost_after_s=0.8)
    next_frame(camera)
    return camera


def test_frames_are_rgb_and_dated_no_later_than_they_were_taken(server, camera):
    frames = [next_frame(camera) for _ in range(5)]
    assert frames[0].colour[28, 64] == pytest.approx((200, 0, 0), abs=10)
    assert all(0 < server.when_taken_s(frame) - frame.exposed_s <= 0.2 for frame in frames)
    assert (camera.live, frames[0].origin) == (True, f"http://127.0.0.1:{server.server_port}")


@pytest.mark.parametrize(("state", "why"), [("off", "127.0.0.1"), ("silent", "no new"), ("frozen", "no new")])
def test_a_stream_that_ends_or_freezes_is_lost_until_it_lives_again(server, camera, state, why):
    server.state = state
    until_lost(camera, why)
    connections = server.connections
    until(lambda: server.connections > connections)
    with pytest.raises(CameraLost):
        camera.read(0.8 if state == "frozen" else 0)  # long enough for the new connection to settle
    revived_s, server.state = time.monotonic(), "live"
    assert server.when_taken_s(next_frame(camera)) > revived_s


def test_frames_that_piled_up_on_the_way_are_not_given_as_new(server, camera):
    server.state, count = "congested", len(server.taken_s)
    until(lambda: len(server.taken_s) > count + 20)
    with suppress(CameraLost):
        camera.read(0)
    freed_s, server.state = time.monotonic(), "live"
    assert server.when_taken_s(next_frame(camera)) > freed_s


def test_a_password_is_in_no_log_status_page_or_record(server, cell):
    """In a process, as OpenCV and FFmpeg write to its stderr themselves; and with their logs turned up."""
    program = """
import logging, sys
from pathlib import Path
from depthgate.agent.config import read_station_file
from depthgate.agent.station.station import Station
from station_rig import StandIn, picture
logging.basicConfig(level=logging.DEBUG)
inspector = StandIn()
inspector.detect = lambda _, detect=inspector.detect: detect(picture(2))
Station(read_station_file(Path(sys.argv[1])), inspector).run()
"""
    port, plc = cell.free_port(), cell.plc()
    cell.write("every", camera={"source": server.address(), "warm_up_frames": 0}, web={"port": port})
    verbose = {"OPENCV_LOG_LEVEL": "DEBUG", "OPENCV_VIDEOIO_DEBUG": "1", "OPENCV_FFMPEG_LOGLEVEL": "56"}
    environment = os.environ | verbose | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with (cell.folder / "log").open("w") as log:
        station = subprocess.Popen([sys.executable, "-c", program, cell.path], stdout=log, stderr=log, env=environment)
    cell.endings.append(lambda: (station.kill(), station.wait()))

    until(lambda: list(cell.folder.glob("state/record/frames/*/*/*/rgb/*.png")), 60)
    server.PASSWORD, server.state = "changed", "off"
    until(lambda: "cannot be opened" in str(plc.payloads["status"]), 60)
    said = {"mqtt": str(plc.payloads)}
    for page in ("status", "live", "camera", "parts"):
        with urlopen(f"http://127.0.0.1:{port}/api/{page}") as reply:
            said[page] = json.dumps(json.load(reply))
    for command in ("status", "doctor"):
        said[command] = "".join(cell.spawn(command).communicate())
    stored = [file for file in cell.folder.rglob("*") if file.is_file() and file != cell.path]
    said |= {file.name: file.read_text("latin-1") for file in stored}

    assert all(f"127.0.0.1:{server.server_port} cannot be opened" in said[name] for name in ("log", "status"))
    assert [name for name, text in said.items() if MjpegCamera.PASSWORD in text] == []


def test_a_device_that_is_absent_is_named(opened):
    assert until_lost(opened("/dev/v4l/by-id/absent"), "no camera is attached as /dev/v4l/by-id/absent") == []


class Device:
    """Stands in for OpenCV's V4L2 capture, which needs a kernel device. It offers 5 frames a second uncompressed."""

    def __init__(self):
        self.controls, self.levels = {}, itertools.count()

    def open(self, *_):
        return True

    def set(self, control, value):
        self.controls[control] = value
        return control != cv2.CAP_PROP_GAIN

    def get(self, control):
        return {cv2.CAP_PROP_FPS: 5, cv2.CAP_PROP_POS_MSEC: 1000 * (time.monotonic() - 0.5)}.get(control, 0)

    def read(self):
        return True, np.full((16, 16, 3), next(self.levels), np.uint8)


def test_a_device_is_set_up_and_its_frames_are_dated_by_their_stamps(monkeypatch):
    device = Device()
    monkeypatch.setattr(cv2, "VideoCapture", lambda: device)
    monkeypatch.setattr("pathlib.Path.exists", lambda _: True)
    connection = Connection(CameraSettings(source=0, width=1920, height=1080, fps=25, exposure_us=4000))
    connection.start()
    assert device.controls == {
        cv2.CAP_PROP_FRAME_WIDTH: 1920,
        cv2.CAP_PROP_FRAME_HEIGHT: 1080,
        cv2.CAP_PROP_FPS: 25,
        cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"MJPG"),
        cv2.CAP_PROP_AUTO_EXPOSURE: 1,
        cv2.CAP_PROP_EXPOSURE: 40,
    }
    *_, frame = (connection.next_frame(itertools.count()) for _ in range(2))
    assert 0.54 <= time.monotonic() - frame.exposed_s < 2
    with pytest.raises(CameraLost, match=r"does not take this camera\.gain"):
        Connection(CameraSettings(source=0, gain=3)).start()
