from dataclasses import replace

import cv2
import numpy as np
import pytest

from depthgate.calibration.datasets import read_frames
from depthgate.calibration.view import fit_view
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

POSES = [(-20, 9, 10), (14, -15, 100), (3, 18, -130), (22, 2, 171), (-9, -12, -47), (-2, 4, 63)]


@pytest.fixture(scope="module")
def housings(photo):
    return [photo(("housing", "good", *pose), seed=seed) for seed, pose in enumerate(POSES)]


def crops(view, frames):
    return [view.crop(frame, part) for frame in frames for part in view.detect(frame).parts]


def spread_of(pictures):
    greys = np.array([picture.mean(2) / picture.mean() for picture in pictures])
    return np.quantile(greys.std(0), 0.99)


@pytest.mark.parametrize(
    "camera",
    [
        {"width": 848, "focal": 430.0, "distance_mm": 420.0, "noise_mm": 0.7, "unit_mm": 1.0},
        {"width": 400, "height": 400, "tilt": (0.3, -0.2), "belt": (0.8, 0.8, 0.8)},
    ],
)
def test_other_cameras_find_one_whole_part_with_a_contrast_from_their_noise(photo, camera):
    frames = [photo(("blister", "good", *pose), seed=seed, **camera) for seed, pose in enumerate(POSES)]
    view = fit_view(frames)
    assert view.belt.by == "height"
    assert 3 < view.belt.contrast / camera.get("noise_mm", 0.22) < 8
    assert [[part.whole for part in view.detect(frame).parts] for frame in frames] == [[True]] * len(POSES)
    assert view.detect(photo(**camera)).parts == ()


def test_rigid_parts_are_brought_to_one_pose(housings, photo):
    view = fit_view(housings)
    fresh = [photo(("housing", kind, 5, -5, 47 * seed), seed=seed) for seed, kind in enumerate(["good", "chip"] * 3)]
    angles = [np.degrees(np.arctan2(*crop.turn[::-1])) + 47 * seed for seed, crop in enumerate(crops(view, fresh))]
    assert np.abs((np.array(angles) - angles[0] + 180) % 360 - 180).max() < 1.5
    assert spread_of([crop.colour for crop in crops(view, housings)]) < 0.25
    assert view.cutter.size[0] > 1.3 * view.cutter.size[1]


def test_round_parts_that_all_differ_are_not_turned(cookie_calibration):
    assert not cookie_calibration.recipe.view.cutter.template.turns


def test_a_fixture_at_the_edge_is_not_a_part(housings):
    def with_rail(frame):
        depth = frame.depth.copy()
        depth[:40], depth[40:46], depth[46:70, 60:130] = 2000, 0, 2100
        return replace(frame, depth=depth)

    frames = [with_rail(frame) for frame in housings]
    view = fit_view(frames)
    assert [len(view.detect(frame).parts) for frame in frames] == [1] * len(frames)


def test_the_belt_is_found_when_the_floor_takes_more_of_the_view(photo):
    def narrow(frame):
        depth = frame.depth.copy()
        depth[:140] = depth[340:] = 5000
        return replace(frame, depth=depth)

    view = fit_view([narrow(photo(("cookie", "good", x_mm, 0, 0), seed=x_mm + 20)) for x_mm in (-20, -5, 8, 20)])
    assert view.plane.distance_mm == pytest.approx(230, abs=2)


def test_a_tight_region_does_not_take_the_parts_top_for_the_belt(photo):
    frames = [photo(("housing", "good", 0, 0, 0), seed=seed) for seed in range(4)]
    view = fit_view(frames, roi=Window(225, 172, 190, 136))
    assert view.plane.distance_mm == pytest.approx(230, abs=2)
    assert view.detect(frames[0]).parts[0].area == pytest.approx(2380, rel=0.08)


def test_without_depth_parts_are_found_by_colour(housings):
    frames = [Frame(frame.colour) for frame in housings]
    view = fit_view(frames)
    assert view.belt.by == "colour"
    assert spread_of([crop.colour for crop in crops(view, frames)]) < 0.25


def test_flat_material_that_fills_the_view_needs_no_belt(photo):
    frames = [photo(seed=seed) for seed in range(4)]
    view = fit_view(frames)
    assert view.belt is None
    assert view.detect(frames[0]).parts[0].box == Window(0, 0, 640, 480)
    with pytest.raises(InputError, match="no whole part stands out"):
        fit_view(frames, kind="belt")


def test_a_large_or_finely_marked_part_gets_more_pixels():
    def width(side, mark_px):
        marks = np.random.default_rng(0).integers(2, size=(side // mark_px,) * 2, dtype=np.uint8) * 255
        picture = cv2.resize(marks, (side, side), interpolation=cv2.INTER_NEAREST)
        picture = cv2.GaussianBlur(picture, (0, 0), mark_px / 8)
        return fit_view([Frame(cv2.merge([picture] * 3))] * 3).cutter.size[0]

    assert width(512, 2) > 1.15 * width(512, 64)
    assert width(2048, 256) > 1.15 * width(512, 64)


def test_an_ignored_area_follows_the_part_as_it_turns(photo, housings):
    def stamped(frame, x, y):
        return replace(frame, colour=cv2.circle(frame.colour.copy(), (x, y), 7, (255, 0, 0), -1))

    view = fit_view([photo(("housing", "good", 0, 0, 0)), *housings], ignore=[Window(305, 270, 30, 24)])
    turned = photo(("housing", "good", 0, 0, 180))
    inside, outside = crops(view, [stamped(turned, 320, 198), stamped(turned, 320, 282)])
    assert (inside.colour[..., 0].max() < 250, outside.colour[..., 0].max()) == (True, 255)
    with pytest.raises(InputError, match="--ignore 0,0,9,9 is not on the part"):
        fit_view(housings, ignore=[Window(0, 0, 9, 9)])


def test_a_region_outside_the_frame_is_refused(housings):
    with pytest.raises(InputError, match="must lie inside the 640x480 frame"):
        fit_view(housings, roi=Window(600, 0, 100, 100))


@pytest.mark.parametrize("roi", [None, Window(60, 20, 520, 340)])
def test_the_real_clamp_is_the_only_part_among_its_fixtures(shared_data, roi):
    view = fit_view(read_frames(shared_data / "clamp/train/good"), roi=roi)
    for frame in read_frames(shared_data / "clamp/test/good"):
        [part] = [part for part in view.detect(frame).parts if part.whole]
        assert (part.x_px, part.y_px) == pytest.approx((320, 205), abs=12)


def test_the_grain_of_a_real_surface_is_not_taken_for_parts(shared_data):
    assert fit_view(read_frames(shared_data / "kolektor/train/good")).scene.kind == "surface"
