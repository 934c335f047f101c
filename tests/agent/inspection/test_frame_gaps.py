from types import SimpleNamespace

import pytest

from depthgate.agent.inspection.frame_gaps import FrameGaps
from depthgate.models.frame import Frame


def missing(frames, live=False, in_motion=True):
    gaps = FrameGaps(SimpleNamespace(dropped=0, live=live), 0.1, in_motion)
    return [gaps.missing_before(frame) for frame in frames]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["frame_08", "frame_09", "frame_13", "frame_14"], [0, 0, 3, 0]),
        (["0_Color", "2_Color", "4_Color", "10_Color"], [0, 0, 0, 2]),
        (["7", "8", "0", "1"], [0, 0, 0, 0]),
        (["093059900", "093059933", "093100000"], [0, 0, 0]),
        (["left", "right"], [0, 0]),
    ],
    ids=["a gap", "every second frame", "a loop", "times of day", "no numbers"],
)
def test_a_folders_numbers_show_its_missing_frames_only_in_motion(names, expected):
    frames = [Frame(None, name=name) for name in names]
    assert (missing(frames), sum(missing(frames, in_motion=False))) == (expected, 0)


def test_a_live_cameras_stamps_show_what_its_numbers_do_not_but_a_replays_do_not():
    frames = [Frame(None, name=str(n), exposed_s=at_s) for n, at_s in enumerate([0, 0.1, 0.26, 0.3, 0.7])]
    assert (missing(frames, live=True), sum(missing(frames))) == ([0, 0, 0, 0, 3], 0)


def test_frames_that_the_sdk_never_delivered_each_get_a_fault_in_every_mode(cell, software_camera, photo):
    frame = photo(width=16, height=16)
    camera = software_camera(frame, fps=15).plug().show(frame)
    station = cell.run("every", camera={"source": "realsense", "fps": 15, "warm_up_frames": 2})
    cell.until(lambda: station.state.current == "ready")
    camera.wait_for_frames(3)
    before = station.state.events.drops()["camera"]
    camera.number += 100
    cell.until(lambda: station.state.events.drops()["camera"] > before + 90)
