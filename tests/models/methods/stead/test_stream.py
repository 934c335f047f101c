"""From frames to alarms, without a model."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from depthgate.models.frame import Frame
from depthgate.models.methods.stead.check import OpticalFlow, Settings
from depthgate.models.methods.stead.stream import FrameSampler, Latch

SETTINGS = Settings("image", "fast", (), 3, 4, 30, 4, frame=(320, 240), region=(160, 0, 160, 240), picture=(64, 96))


@pytest.mark.parametrize(("fps", "every"), [(30, 4), (15, 2), (60, 8), (25, 3), (6, 1)])
def test_pictures_lie_about_a_step_apart_at_any_rate(fps, every):
    sampler, jitter_s = FrameSampler(SETTINGS), np.random.default_rng(0).uniform(-0.001, 0.001, 200)
    taken = [number for number in range(200) if sampler.takes(1000 + number / fps + jitter_s[number])]
    assert set(np.diff(taken)) == {every}


def test_motion_is_by_the_step_however_long_the_gap_was():
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(256, size=(96, 64, 3), dtype=np.uint8), (0, 0), 1.5)
    for pixels, steps in ((2, 1), (3, 1.5)):
        motion = OpticalFlow()
        motion.measure(texture, 1)
        across, down, *_ = np.median(motion.measure(np.roll(texture, pixels, 1), steps), (0, 1))
        assert (across, down) == pytest.approx((2, 0), abs=0.3)


def test_the_region_is_the_same_part_of_a_larger_frame():
    colour = np.zeros((480, 640, 3), np.uint8)
    colour[:, 320:] = 200
    assert SETTINGS.mismatch(Frame(colour)) is None
    assert (SETTINGS.picture_of(colour) == 200).all()
    assert "another shape" in SETTINGS.mismatch(Frame(colour[:360]))


def test_depth_alone_shows_as_grey_and_what_is_missing_as_black():
    frame = Frame(None, np.tile(np.uint16([0, 2000, 2500, 3000]), (240, 80)), depth_unit_mm=0.1)
    assert "no colour" in SETTINGS.mismatch(frame)
    assert replace(SETTINGS, depth_mm=(200, 300)).seen(frame)[0, :4, 0].tolist() == [0, 255, 127, 0]


def test_one_high_score_raises_nothing_and_a_short_lull_clears_nothing():
    latch, scores = Latch(SETTINGS, 3), [1, 5, 1, 5, 5, 1, 1, 5, 1, 1, 1, 1, 1]
    assert [int(latch.after(score, at / 2)) for at, score in enumerate(scores)] == [0] * 4 + [1] * 7 + [0] * 2
