"""Through the real SDK, with its software device."""

import itertools
import threading
import time
from contextlib import suppress

import numpy as np
import pyrealsense2 as rs
import pytest

from depthgate.agent.cameras import CameraLost
from depthgate.agent.cameras.realsense import connection

from line_rig import until
from live_camera import next_frame, until_lost


def marks(frame):
    return int(frame.colour[0, 0, 0]), int(frame.depth[0, 0]) - 3000


@pytest.fixture
def streaming(software_camera, opened, marked):
    device = software_camera(marked(1)).plug().show(marked(1))
    camera = opened(warm_up_frames=1, lost_after_s=0.5)
    next_frame(camera)
    return device, camera


@pytest.fixture
def by_hand(software_camera, opened, marked):
    """An open camera that gets only what the test pushes."""

    def start(**settings):
        device = software_camera(marked(1)).plug()
        camera = opened(**{"warm_up_frames": 0, "lost_after_s": 60} | settings)
        until(lambda: not device.sensors["colour"].get_option(rs.option.enable_auto_exposure))
        return device, camera

    return start


def test_frames_carry_the_devices_own_geometry_and_unit(streaming, marked):
    _, camera = streaming
    frame, sent = next_frame(camera), marked(1)
    assert np.array_equal(frame.colour, sent.colour)
    assert np.array_equal(frame.depth, sent.depth)
    assert (frame.lens, frame.rig.lens, frame.depth_unit_mm) == (sent.lens, sent.rig.lens, 0.1)
    assert frame.rig.rotation == pytest.approx(sent.rig.rotation, abs=1e-6)
    assert frame.rig.translation_mm == pytest.approx(sent.rig.translation_mm)
    assert (camera.live, camera.paced, frame.camera_serial) == (True, True, "0123")


def test_with_no_camera_it_says_so_and_connects_when_one_comes(software_camera, opened, marked):
    camera = opened(warm_up_frames=0)
    assert until_lost(camera, "no RealSense is attached") == []
    software_camera(marked(1)).plug().show(marked(7))
    assert marks(next_frame(camera)) == (7, 7)


def test_the_serial_number_chooses_and_nothing_is_guessed(software_camera, opened, marked):
    for serial, mark in (("011", 1), ("022", 2)):
        software_camera(marked(1), serial=serial).plug().show(marked(mark))
    assert until_lost(opened(), "set camera.serial to one of") == []
    assert until_lost(opened(serial="033"), "033 is not attached") == []
    assert marks(next_frame(opened(serial="022", warm_up_frames=0))) == (2, 2)


def test_an_unplugged_camera_is_lost_and_found_again(streaming, marked):
    device, camera = streaming
    device.unplug()
    until_lost(camera, "no RealSense is attached")
    device.show(marked(9)).plug()
    assert marks(next_frame(camera)) == (9, 9)


def test_another_camera_does_not_take_the_place_of_a_lost_one(streaming, software_camera, marked):
    device, camera = streaming
    device.unplug()
    software_camera(marked(1), serial="999").plug().show(marked(9))
    assert all(marks(frame) == (1, 1) for frame in until_lost(camera, "0123 is not attached; found 999"))


@pytest.mark.parametrize("stream", ["colour", "depth"])
def test_a_stalled_stream_is_never_paired_with_fresh_frames_of_the_other(streaming, marked, stream):
    device, camera = streaming
    device.stalled = {stream}
    device.wait_for_frames(3)
    device.show(marked(2))
    assert all(marks(frame) == (1, 1) for frame in until_lost(camera, "no new colour and depth"))
    device.stalled = set()
    assert marks(next_frame(camera)) == (2, 2)


def test_the_same_frame_twice_is_given_once(by_hand, marked):
    device, camera = by_hand()
    numbers = itertools.count(2)

    def is_given_at_once():
        """The SDK's syncer may hold the first pairs back."""
        mark = next(numbers)
        device.push(marked(mark))
        with suppress(CameraLost):
            frame = camera.read(0.2)
            return frame and marks(frame) == (mark, mark)

    until(is_given_at_once)
    device.push(marked(1), number=device.number)
    assert camera.read(0.3) is None


def test_a_camera_that_only_repeats_itself_is_lost(streaming):
    device, camera = streaming
    device.repeating = True
    assert len(until_lost(camera, "no new colour and depth")) <= 2


def test_a_frame_left_unread_is_not_given_after_the_camera_has_gone(streaming):
    device, camera = streaming
    dropped = camera.dropped
    until(lambda: camera.dropped > dropped)  # so a frame is waiting
    device.unplug()
    until(lambda: camera._lost_because)
    with pytest.raises(CameraLost):
        camera.read(0)


def test_a_hanging_stop_blocks_neither_recovery_nor_close(streaming, marked, monkeypatch):
    device, camera = streaming
    freed, hung = threading.Event(), []
    monkeypatch.setattr(connection, "STOP_WAIT_S", 0.1)
    monkeypatch.setattr(rs.sensor, "stop", lambda sensor: hung.append(1) or freed.wait())
    try:
        device.unplug()
        until_lost(camera, "no new colour and depth")
        device.show(marked(5))
        device.serial = camera._serial = "0124"  # the hung thread keeps the old software device attached
        device.plug()
        assert marks(next_frame(camera)) == (5, 5)
        camera.close()
        assert len(hung) == 2
    finally:
        freed.set()
        for thread in [thread for thread in threading.enumerate() if thread.name == "realsense stop"]:
            thread.join()


def test_warm_up_frames_are_dropped(by_hand, marked):
    device, camera = by_hand(warm_up_frames=5)
    given = []
    for mark in range(1, 10):
        device.push(marked(mark))
        with suppress(CameraLost):
            given += filter(None, [camera.read(0.1)])
    assert min(marks(frame)[0] for frame in given) >= 6


def test_a_slow_reader_gets_the_newest_frame_and_can_keep_them_all(streaming, marked):
    device, camera = streaming
    kept = [next_frame(camera) for _ in range(20)]
    device.show(marked(3))
    before = camera.dropped
    until(lambda: camera.dropped >= before + 5)
    assert marks(next_frame(camera)) == (3, 3)
    assert {marks(frame) for frame in kept} == {(1, 1)}


@pytest.mark.parametrize(
    ("domain", "stamp_behind_s", "at_least_s"),
    [
        ("global_time", 0.4, 0.4),
        ("global_time", -60, 2 / 30),  # the wall clock has just been set back
        ("system_time", 0.4, 0.4 + 2 / 30),
        ("hardware_clock", 1e6, 2 / 30),
    ],
)
def test_the_exposure_is_never_dated_later_than_it_was(by_hand, marked, domain, stamp_behind_s, at_least_s):
    device, camera = by_hand(exposure_us=20_000)
    frame, started_s = None, time.monotonic()
    while frame is None:
        device.push(marked(1), stamp_ms=(time.time() - stamp_behind_s) * 1000, domain=domain)
        with suppress(CameraLost):
            frame = camera.read(0.1)
    assert started_s - 0.001 <= frame.exposed_s + at_least_s + 0.02 <= time.monotonic()


def test_time_in_the_sdks_queue_counts_when_the_cameras_clock_is_its_own(by_hand, marked):
    device, camera = by_hand()
    device.sensors["depth"].set_metadata(rs.frame_metadata_value.time_of_arrival, int(time.time() * 1000) - 3000)
    for number in (1, 2):
        device.push(marked(1), stamp_ms=33.0 * number, domain="hardware_clock")
    assert next_frame(camera).exposed_s < time.monotonic() - 3
