"""Finding parts by colour alone: on real grounds, and on material that only looks like a ground."""

import cv2
import numpy as np
import pytest

from depthgate.calibration.datasets import read_cases, read_frames
from depthgate.calibration.view import evenly, fit_view
from depthgate.models.frame import Frame
from depthgate.models.verdict import Reason


def sheet(seed, wander_px=0, stain=None, grain=0, logo_px=14):
    """Pale material that fills the view, with a dark logo."""
    rng = np.random.default_rng(seed)
    texture = cv2.GaussianBlur(rng.standard_normal((240, 320)).astype("f"), (0, 0), 3)
    picture = np.full((240, 320, 3), (200, 195, 180), "f") + grain * (texture / texture.std())[..., None]
    x, y = np.array([160, 120]) + rng.integers(-wander_px, wander_px + 1, 2)
    picture[y - logo_px : y + logo_px, x - logo_px : x + logo_px] = (30, 40, 120)
    if stain:
        cv2.circle(picture, stain, 5, (175, 165, 145), -1)
    return Frame(np.uint8(np.clip(picture + rng.normal(0, 1.5, picture.shape), 0, 255)), origin=f"{seed}.png")


@pytest.mark.parametrize("name", ["cookie", "figure", "screw", "juice-bottle"])
def test_every_good_real_part_is_found_whole_and_within_its_limits(shared_data, name):
    view = fit_view(evenly(read_frames(shared_data / "real" / name / "train/good"), 24))
    assert view.belt.by == "colour"
    good = evenly([case.frame for case in read_cases(shared_data / "real" / name / "test/good")], 14)
    found = [[part for part in view.detect(frame).parts if part.whole] for frame in good]
    assert [[part.flaw or view.limits.breach(part) for part in parts] for parts in found] == [[None]] * len(good)


def test_real_screws_never_come_out_end_for_end(shared_data):
    frames = evenly(read_frames(shared_data / "real/screw/train/good"), 60)
    view = fit_view(frames[::3])
    crops = (view.crop(frame, part) for frame in frames for part in view.detect(frame).parts if part.whole)
    widths = np.array([(crop.colour[..., 1] < 120).sum(0) for crop in crops])
    head_is_left = widths.argmax(1) < widths.shape[1] / 2
    assert (len(widths), len(set(head_is_left))) == (60, 1)


def test_a_part_that_always_reaches_in_from_the_edge_is_inspected_with_the_whole_region(shared_data):
    assert not fit_view(evenly(read_frames(shared_data / "real/toothbrush/train/good"), 12)).scene.has_parts


@pytest.mark.parametrize("looks", [{}, {"grain": 14, "logo_px": 45}])
def test_a_logo_or_a_bore_that_stays_put_is_not_the_part(looks):
    assert not fit_view([sheet(seed, **looks) for seed in range(12)]).scene.has_parts


def test_a_stain_on_a_sheet_is_stopped_even_if_its_logo_wanders_like_a_part():
    view = fit_view([sheet(seed, 60) for seed in range(20)])
    assert [part.flaw for seed in range(30, 38) for part in view.detect(sheet(seed, 60)).parts] == [None] * 8
    for seed, place in enumerate([(30, 30), (290, 200), (40, 210), (317, 60)]):
        [part] = view.detect(sheet(seed, 60, stain=place)).parts
        assert part.flaw.reason is Reason.FOREIGN_OBJECT
        assert (part.flaw.defect.x_px, part.flaw.defect.y_px) == pytest.approx(place, abs=8)


def test_a_part_that_always_lies_in_one_place_is_found_on_a_ground_that_is_called_a_belt():
    view = fit_view([sheet(seed) for seed in range(6)], kind="belt")
    [part] = view.detect(sheet(9, stain=(30, 30))).parts
    assert (part.whole, part.flaw, part.x_px) == (True, None, pytest.approx(160, abs=3))


def test_parts_are_found_under_uneven_light_beside_a_rail_and_on_a_worn_belt(photo):
    def harsh(seed, worn=False):
        frame = photo(("housing", "good", seed % 5 * 12 - 24, seed % 3 * 12 - 12, 67 * seed), seed=seed)
        picture = frame.colour * np.linspace(0.6, 1.4, 640)[:, None] * (0.85 + 0.04 * (seed % 8))
        picture[:25] = 190
        if worn:
            belt = picture[..., 2] > 1.6 * picture[..., 0]
            picture[belt & (np.arange(480) % 50 < 6)[:, None]] += 45
        return Frame(np.uint8(picture.clip(0, 255)))

    view = fit_view([harsh(seed) for seed in range(10)], kind="belt")
    for seed in range(20, 26):
        [part] = [part for part in view.detect(harsh(seed, worn=seed % 2)).parts if part.whole]
        assert part.area_px == pytest.approx(60 * 40 * 2.7**2, rel=0.15)
