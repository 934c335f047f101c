from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthgate.models.camera.lens import Lens, Window
from depthgate.models.camera.registration import Rig
from depthgate.models.frame import Frame

COLOUR = Lens(320, 240, 310, 311, 161.3, 118.6, (-0.06, 0.07, 0.001, -0.001, -0.02))
TURN = cv2.Rodrigues(np.array([0.01, -0.02, 0.015]))[0]
RIG = Rig(Lens(400, 260, 215, 215, 199.2, 131.7), tuple(TURN.ravel()), (15, 0.4, -0.8))
WHOLE = Window(0, 0, 320, 240)
ROWS, COLUMNS = np.indices((260, 400))
BLOCK = (abs(COLUMNS - 200) < 40) & (abs(ROWS - 130) < 30)


def raw(depth_mm, rig=RIG):
    return Frame(None, np.rint(depth_mm * 10).astype(np.uint16), COLOUR, 0.1, rig=rig)


@pytest.mark.parametrize("step", [1, 3, 8])
@pytest.mark.parametrize("baseline", [(15, 0.4, -0.8), (-59, 0, 0), (0, 30, 5), (0, 0, 0)])
@pytest.mark.parametrize("distortion", [(), (0.1, 0.02, 0, 0, 0)])
def test_a_slope_lands_where_geometry_puts_it_with_no_pin_holes(step, baseline, distortion):
    rig = replace(RIG, lens=replace(RIG.lens, distortion=distortion), translation_mm=baseline)
    found = raw(300 + 0.3 * COLUMNS + 0.2 * ROWS, rig).depth_mm(WHOLE, step)
    assert (found > 0).all()
    points = (COLOUR.cloud(found, WHOLE, step) - baseline) @ TURN  # back in the depth sensor's frame
    columns, rows = rig.lens.project(points[..., 0] / points[..., 2], points[..., 1] / points[..., 2])
    error_mm = found - (300 + 0.3 * columns + 0.2 * rows)
    assert abs(error_mm.mean()) < 0.05
    assert abs(error_mm).max() < 0.8  # a pixel and a half of this slope


@given(st.integers(0, 35), st.integers(0, 25), st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 2, 4, 8]))
def test_a_window_equals_the_same_part_of_the_whole(x, y, width, height, step):
    frame = raw(300 - 60 * BLOCK + np.random.default_rng(0).normal(0, 1, BLOCK.shape))
    window = Window(8 * x, 8 * y, width, height)
    part = frame.depth_mm(window, step)
    whole = frame.depth_mm(WHOLE, step)[window.y // step :, window.x // step :]
    assert np.array_equal(part, whole[: part.shape[0], : part.shape[1]])


def test_a_block_hides_the_belt_on_one_side_and_leaves_it_unmeasured_on_the_other():
    row = raw(300 - 100.0 * BLOCK).depth_mm(WHOLE)[120]
    top, missing = np.flatnonzero(row == 200), np.flatnonzero(row == 0)
    assert set(row) == {0, 200, 300}
    assert len(top) == top[-1] - top[0] + 1 == pytest.approx(79 * 310 / 215, abs=3)
    assert 0 <= 310 * 15 * (1 / 200 - 1 / 300) - len(missing) < 3  # each bank may grow by one raw pixel
    assert missing[-1] == top[0] - 1


def test_a_single_missing_pixel_stays_missing():
    depth_mm = np.full(BLOCK.shape, 300.0)
    depth_mm[130, 200] = 0
    assert 1 <= (raw(depth_mm).depth_mm(WHOLE) == 0).sum() <= 4


@pytest.mark.parametrize("nothing", [0, np.nan, np.inf, -1])
def test_no_depth_gives_zeros(nothing):
    frame = Frame(None, np.full(BLOCK.shape, nothing, np.float32), COLOUR, rig=RIG)
    assert np.array_equal(frame.depth_mm(WHOLE, 4), np.zeros((60, 80), np.float32))


def test_what_the_depth_sensor_does_not_cover_is_missing():
    frame = raw(np.full(BLOCK.shape, 300.0), replace(RIG, lens=replace(RIG.lens, fx=900, fy=900)))
    assert not frame.depth_mm(Window(0, 0, 20, 20)).any()
    assert frame.depth_mm(Window(150, 110, 20, 20)).all()
