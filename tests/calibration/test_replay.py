"""Calibration sends its own good frames through the view, and mends it or refuses."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from depthgate.calibration.options import Options
from depthgate.calibration.progress import silent
from depthgate.calibration.replay import require_few_stopped, sound_view
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame


def disc_at(x_px, seed):
    rng = np.random.default_rng(seed)
    picture = np.uint8(rng.normal(40, 2, (160, 200, 3)))
    cv2.circle(picture, (x_px, 80 + seed % 7 * 4), 30, (200, 170, 90), -1)
    return Frame(picture, origin=f"{seed}.png")


@pytest.fixture(scope="module")
def often_cut_off():
    """Every sixth part hangs a little over the edge."""
    return [disc_at(25 if seed % 6 == 0 else 50 + 37 * seed % 100, seed) for seed in range(36)]


def test_a_doubtful_belt_that_stops_its_own_parts_gives_way_to_the_whole_region(often_cut_off):
    gathered = sound_view(often_cut_off, (), Options(), silent)
    assert (gathered.view.scene.has_parts, gathered.left_out) == (False, [])


def test_a_belt_that_was_asked_for_is_refused_with_the_count_and_the_cause(often_cut_off):
    options = Options(scene="belt")
    with pytest.raises(InputError, match=r"stop 6 of its own 36 good parts\. 0\.png .* touches the edge.*--roi"):
        require_few_stopped(sound_view(often_cut_off, (), options, silent), options)


def test_material_of_many_shades_is_not_too_dark():
    def shade(seed):
        grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(1, 0.3, (96, 96)), (0, 0), 1)
        return Frame(cv2.merge([np.uint8((grain * (30 if seed % 4 == 0 else 150)).clip(0, 255))] * 3), origin=str(seed))

    assert sound_view([shade(seed) for seed in range(24)], (), Options(), silent).left_out == []


def test_fine_textures_that_look_alike_are_different_parts_and_one_shown_again_is_not():
    def texture(seed, exposure):
        grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(128, 40, (256, 256)), (0, 0), 0.8)
        noise = np.random.default_rng([seed, exposure]).normal(0, 2, (256, 256, 3))
        return Frame(np.uint8(grain[..., None] + noise))

    frames = [
        replace(texture(seed, exposure), origin=f"{seed}-{exposure}") for seed in range(10) for exposure in (0, 1)
    ]
    assert len({example.same_as for example in sound_view(frames, (), Options(), silent).examples}) == 10
