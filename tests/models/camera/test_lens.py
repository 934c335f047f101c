from dataclasses import replace

import numpy as np
import pyrealsense2 as rs
import pytest

from depthgate.models.camera.lens import Lens, Window

D455 = Lens(1280, 720, 640, 639, 644, 362, (-0.056, 0.066, -0.0004, 0.0007, -0.021))


@pytest.mark.parametrize("model", ["brown_conrady", "inverse_brown_conrady", "modified_brown_conrady"])
def test_projection_agrees_with_each_of_the_sdks_models(model):
    given = rs.intrinsics()
    given.fx, given.fy, given.ppx, given.ppy = D455.fx, D455.fy, D455.cx, D455.cy
    given.model, given.coeffs = getattr(rs.distortion, model), list(D455.distortion)
    for x, y in [(-1, -0.56), (1, 0.56), (0.5, -0.2)]:
        assert D455.project(x, y) == pytest.approx(rs.rs2_project_point_to_pixel(given, [x, y, 1]), abs=0.1)


def test_rays_undo_projection_into_the_corners():
    window = Window(0, 0, 1280, 720)
    for found, wanted in zip(D455.project(*D455.window_rays(window, 9)), window.pixels(9), strict=True):
        assert np.abs(found - wanted).max() < 0.01


def test_a_lens_is_the_same_however_its_distortion_was_written():
    assert replace(D455, distortion=[0, 0, 0, 0, 0]) == replace(D455, distortion=())
    assert hash(replace(D455, distortion=list(D455.distortion))) == hash(D455)
    with pytest.raises(ValueError, match="five numbers"):
        replace(D455, distortion=(0.1,))
