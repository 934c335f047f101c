"""Window-only registration beside the SDK's `align`."""

from dataclasses import replace

import cv2
import numpy as np
import pyrealsense2 as rs
import pytest

from depthgate.agent.cameras import frames_of
from depthgate.agent.cameras.realsense.recording import _batch_scheduling
from depthgate.agent.cameras.realsense.sdk import NO_NETWORK
from depthgate.models.camera.lens import Lens, Window
from depthgate.models.camera.registration import Rig
from depthgate.models.frame import Frame


def both_ways(path):
    """A recording's first frameset as our Frame, and its depth in mm after `align`."""
    with _batch_scheduling():
        pipeline, config = rs.pipeline(rs.context(NO_NETWORK)), rs.config()
        config.enable_device_from_file(str(path), repeat_playback=False)
        playback = config.resolve(pipeline).get_device().as_playback()
        playback.set_real_time(False)
        playback.pause()  # or a short file may have ended before its second sensor starts
        pipeline.start(config)
    playback.resume()
    frames = pipeline.wait_for_frames(20_000)
    raw = np.array(frames.get_depth_frame().get_data())
    depth = rs.align(rs.stream.color).process(frames).get_depth_frame()
    aligned_mm = np.array(depth.get_data()) * (depth.get_units() * 1000)
    pipeline.stop()
    return replace(next(iter(frames_of(path))), depth=raw), aligned_mm


def compare(path, slack_mm):
    """The shares of pixels that agree on being measured, and that have a value the SDK puts within two pixels."""
    frame, theirs = both_ways(path)
    ours, near = frame.depth_mm(Window(0, 0, *frame.size)), np.ones((5, 5), np.uint8)
    lowest, highest = cv2.erode(np.where(theirs > 0, theirs, 1e9), near), cv2.dilate(theirs, near)
    both = (ours > 0) & (theirs > 0)
    assert both.mean() > 0.5
    same_holes = (ours > 0) == (theirs > 0)
    same_values = (lowest - slack_mm <= ours) & (ours <= highest + slack_mm)
    return same_holes.mean(), same_values[both].mean()


def test_a_real_d435_frame_agrees(shared_data):
    same_holes, same_values = compare(shared_data / "realsense-d435.bag", 0.01)
    assert same_holes > 0.99
    assert same_values > 0.995


@pytest.mark.parametrize(("baseline_mm", "focal", "k1"), [(15, 620, 0), (-59, 430, -0.1), (15, 620, 0.15)])
def test_blocks_on_a_slope_agree(software_camera, tmp_path, baseline_mm, focal, k1):
    rows, columns = np.indices((480, 848))
    depth = 4000 + columns + rows - 400 * ((columns // 90 + rows // 80) % 3 == 0)
    depth[200:220, 400:430] = 0
    turn = tuple(cv2.Rodrigues(np.array([0.006, -0.01, 0.02]))[0].ravel())
    rig = Rig(Lens(848, 480, 425, 425, 421, 243), turn, (baseline_mm, 0.4, -0.6))
    lens = Lens(640, 400, focal, focal, 322, 197, (k1, k1 / 3, k1 / 100, -k1 / 100, 0))
    sent = Frame(np.zeros((400, 640, 3), np.uint8), depth.astype(np.uint16), lens, 0.1, rig=rig)
    same_holes, same_values = compare(software_camera(sent).record(tmp_path / "a.db3", [sent] * 2), 0.11)
    assert same_holes > 0.99
    assert same_values > 0.999
