import time
from dataclasses import replace

import numpy as np
import pyrealsense2 as rs
import pytest

from depthgate.agent.cameras import frames_of
from depthgate.models.errors import InputError


def test_a_recording_gives_every_frame_to_a_slow_reader_and_can_be_read_again(software_camera, marked, tmp_path):
    recording = frames_of(software_camera(marked(0)).record(tmp_path / "belt.db3", map(marked, range(24))))
    frames = []
    for frame in recording:
        frames.append(frame)
        time.sleep(0.05)  # the slow reader: a player in real time would drop frames meanwhile
    assert [(frame.colour[0, 0, 0], frame.depth[0, 0] - 3000) for frame in frames] == [(n, n) for n in range(24)]
    assert (frames[0].lens, frames[0].rig.lens, frames[0].depth_unit_mm) == (marked(0).lens, marked(0).rig.lens, 0.1)
    assert [frame.name for frame in recording] == [f"{n:06}" for n in range(24)]


def test_fresh_depth_is_not_paired_with_stalled_colour(software_camera, marked, tmp_path):
    def streams(index):
        return ("depth",) if 4 <= index < 20 else ("depth", "colour")

    path = software_camera(marked(0)).record(tmp_path / "stall.db3", map(marked, range(26)), streams)
    pairs = [(frame.colour[0, 0, 0], frame.depth[0, 0] - 3000) for frame in frames_of(path)]
    assert pairs == [(n, n) for n in (*range(4), *range(20, 26))]


@pytest.mark.parametrize("absent", ["colour", "depth"])
def test_one_stream_is_enough(software_camera, marked, tmp_path, absent):
    sent = replace(marked(1), rig=None, depth=marked(1).depth[:, :64].copy())
    sent = replace(sent, **{absent: None})
    frames = list(frames_of(software_camera(sent).record(tmp_path / "one.db3", [sent] * 3)))
    assert [(getattr(frame, absent), frame.size, frame.rig) for frame in frames] == [(None, (64, 48), None)] * 3


@pytest.mark.parametrize(
    ("layout", "pixel", "rgb"),
    [
        ("bgr8", [3, 2, 1], [1, 2, 3]),
        ("rgba8", [1, 2, 3, 255], [1, 2, 3]),
        ("bgra8", [3, 2, 1, 255], [1, 2, 3]),
        ("yuyv", [235, 128], [255, 255, 255]),
    ],
)
def test_colour_comes_as_rgb_however_it_was_recorded(software_camera, marked, tmp_path, layout, pixel, rgb):
    sent = replace(marked(1), colour=np.full((48, 64, len(pixel)), pixel, np.uint8))
    path = software_camera(sent, colour_format=getattr(rs.format, layout)).record(tmp_path / "a.db3", [sent] * 2)
    assert np.array_equal(next(iter(frames_of(path))).colour, np.full((48, 64, 3), rgb))


def test_a_recording_can_be_left_just_as_it_ends(software_camera, marked, tmp_path):
    path = software_camera(marked(0)).record(tmp_path / "a.db3", map(marked, range(2)))
    assert {next(iter(frames_of(path))).name for _ in range(30)} == {"000000"}


def test_a_frame_past_the_limit_is_refused_before_play(software_camera, marked, tmp_path, monkeypatch):
    path = software_camera(marked(0)).record(tmp_path / "a.db3", map(marked, range(2)))
    monkeypatch.setattr("depthgate.agent.cameras.realsense.recording.LARGEST_FRAME_PX", 1000)
    with pytest.raises(InputError, match=r"a\.db3: .* larger than the largest frame"):
        list(frames_of(path))


def test_an_upper_case_suffix_plays(software_camera, marked, tmp_path):
    path = software_camera(marked(0)).record(tmp_path / "a.db3", map(marked, range(2)))
    assert len(list(frames_of(path.rename(tmp_path / "A.DB3")))) == 2


def test_the_first_frame_is_never_lost_to_the_start_of_play(shared_data):
    assert [len(list(frames_of(shared_data / "realsense-d435.bag"))) for _ in range(15)] == [1] * 15


def test_a_real_d435_recording_plays(shared_data):
    (frame,) = frames_of(shared_data / "realsense-d435.bag")
    assert (frame.size, frame.colour.shape, frame.depth_unit_mm) == ((640, 480), (480, 640, 3), 1.0)
    assert (frame.lens.fx, frame.rig.lens.fx) == pytest.approx((613.2, 390.4), abs=0.1)
    assert frame.rig.translation_mm[0] == pytest.approx(14.3, abs=0.1)


@pytest.mark.parametrize("name", ["bad.bag", "bad.db3"])
@pytest.mark.parametrize("content", [b"", b"not a recording" * 100])
def test_a_bad_recording_is_refused_in_one_line(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=rf"^\S*{name}: [^\n]+\Z"):
        list(frames_of(tmp_path / name))
    assert (tmp_path / name).read_bytes() == content


def test_a_recording_that_was_cut_short_is_refused(shared_data, tmp_path):
    (tmp_path / "cut.bag").write_bytes((shared_data / "realsense-d435.bag").read_bytes()[:600_000])
    with pytest.raises(InputError, match=r"cut\.bag"):
        list(frames_of(tmp_path / "cut.bag"))
