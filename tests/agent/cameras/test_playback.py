import subprocess
import sys
import time
from contextlib import closing

import pytest

from depthgate.agent.cameras import EndOfFrames
from depthgate.agent.cameras.playback import Playback
from depthgate.calibration.datasets import write_frame
from depthgate.models.errors import InputError

from line_rig import until


@pytest.fixture
def folder(tmp_path, marked):
    for mark in range(6):
        write_frame(tmp_path, marked(mark))
    return tmp_path


def to_the_end(camera):
    frames = []
    while True:
        try:
            frames.append(camera.read(20))
        except EndOfFrames:
            return frames


def noting(frames, decoded):
    """The frames, each noted in `decoded` as it is taken from the source."""
    for frame in frames:
        decoded.append(frame)
        yield frame


def test_without_fps_a_slow_reader_loses_nothing_and_no_frame_ages(marked, stack):
    decoded, frames = [], []
    camera = stack.enter_context(closing(Playback(noting(map(marked, range(6)), decoded))))
    for count in range(1, 7):
        asked_s = time.monotonic()
        frames.append(camera.read(20))
        assert frames[-1].exposed_s >= asked_s
        until(lambda count=count: len(decoded) >= min(count + 2, 6))  # one waits, and the next could replace it
    assert [frame.name for frame in frames] == [f"{mark:03}" for mark in range(6)]
    assert (camera.live, camera.paced, camera.dropped) == (False, False, 0)
    with pytest.raises(EndOfFrames):
        camera.read(20)


def test_with_fps_frames_keep_their_pace_from_the_first_read(opened, folder):
    camera = opened(folder, fps=20)
    assert camera._thread.ident is None  # it has not begun to play
    asked_s, frames = time.monotonic(), to_the_end(camera)
    assert frames[-1].exposed_s >= asked_s + 5 / 20 - 0.001
    assert camera.paced


def test_with_fps_a_slow_reader_gets_the_newest_and_the_rest_are_counted(opened, folder):
    camera = opened(folder, fps=200)
    frames = [camera.read(20)]
    until(lambda: not camera._thread.is_alive())
    frames += to_the_end(camera)
    assert frames[-1].name == "005"
    assert camera.dropped == 6 - len(frames) > 0


def test_loop_starts_again(opened, folder):
    camera = opened(folder, loop=True)
    assert [int(camera.read(20).name) for _ in range(14)] == [mark % 6 for mark in range(14)]


def test_a_bad_file_is_named_after_the_frames_before_it(opened, folder):
    (folder / "rgb" / "002.png").write_bytes(b"cut")
    camera = opened(folder)
    assert [camera.read(20).name for _ in range(2)] == ["000", "001"]
    with pytest.raises(InputError, match=r"002\.png"):
        camera.read(20)


def test_a_missing_source_is_named_at_once(opened, tmp_path):
    with pytest.raises(InputError, match="nowhere: no such"):
        opened(tmp_path / "nowhere")


def test_a_recording_plays_and_closes_halfway(opened, software_camera, marked, tmp_path):
    camera = opened(software_camera(marked(0)).record(tmp_path / "a.db3", map(marked, range(8))), loop=True)
    assert [int(camera.read(20).name) for _ in range(10)] == [*range(8), 0, 1]
    camera.close()
    assert not camera._thread.is_alive()


def test_a_program_that_never_closes_its_camera_exits_cleanly(shared_data):
    program = f"""
from depthgate.agent.cameras import CameraSettings, open_camera
open_camera(CameraSettings(source={str(shared_data / "realsense-d435.bag")!r}, fps=100, loop=True)).read(20)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_a_simulated_belt_ends_after_its_parts(opened):
    frames = to_the_end(opened("simulated", width=848, height=480, simulated={"parts": 1, "step_mm": 50}))
    assert {frame.size for frame in frames} == {(848, 480)}
