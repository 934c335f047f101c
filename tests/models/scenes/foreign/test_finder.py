"""What is a foreign object, and what is the belt's own."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from depthgate.agent.simulator import SimulatedCamera
from depthgate.agent.simulator.canvas import box
from depthgate.calibration.datasets import read_cases, read_frames
from depthgate.calibration.options import Cell
from depthgate.calibration.view import evenly, fit_view
from depthgate.models.scenes.masks import outside_hull

from things import bolt, crumb, frame_of, part, thing

CAMERA = SimulatedCamera(400, 320)


def shot(*placed, seed=0):
    return frame_of(*placed, seed=seed, camera=CAMERA)


@pytest.fixture(scope="module")
def good():
    return [
        shot((part("housing", seed), seed**2 % 7 * 4 - 12, seed % 3 * 6 - 6, 53 * seed), seed=seed) for seed in range(6)
    ]


@pytest.fixture(scope="module")
def view(good):
    return fit_view(good)


def places(view, frame):
    return [(round(found.x_mm, -1), round(found.y_mm, -1)) for found in view.detect(frame).foreign]


def lit(frame, gain, soft_px):
    patch = cv2.GaussianBlur(cv2.circle(np.zeros((320, 400), "f"), (250, 170), 70, 1, -1), (0, 0), soft_px)
    return replace(frame, colour=np.uint8(np.clip(frame.colour * (1 + (gain - 1) * patch)[..., None], 0, 255)))


@pytest.mark.parametrize(("across_mm", "is_found"), [(3.2, False), (3.9, False), (5.2, True)])
def test_only_a_crumb_of_over_four_millimetres_counts(view, across_mm, is_found):
    frame = shot(*((crumb(across_mm), 20.3 * place - 40, 9.9 * place - 20, 0) for place in range(5)))
    assert len(view.detect(frame).foreign) == (5 if is_found else 0)


def test_a_thing_is_found_by_colour_alone_or_by_height_alone(view):
    label = thing(box(0, 0, 6, 4), 0.5, (0.8, 0.8, 0.2))
    found = view.detect(shot((label, -30, 20, 0), (bolt(CAMERA.belt), 30, -20, 70))).foreign
    assert {(thing.flaw.defect.seen_in, round(thing.x_mm, -1)) for thing in found} == {("colour", -30), ("shape", 30)}


@pytest.mark.parametrize(("gain", "soft_px"), [(0.5, 1), (0.45, 9), (1.9, 25)], ids=["wet", "shadow", "sunlight"])
def test_a_patch_of_more_or_less_light_is_no_thing(view, gain, soft_px):
    assert places(view, lit(shot(), gain, soft_px)) == []


@pytest.mark.parametrize("degrees", [0, 90, 30])
def test_wear_streaks_along_the_travel_are_no_things_and_hide_none(good, degrees):
    view = fit_view(good[:4], cell=Cell(travel_degrees=degrees))
    rows, columns = np.indices((320, 400))
    on_streak = (rows * np.cos(np.radians(degrees)) - columns * np.sin(np.radians(degrees))) % 40 < 9

    def worn(frame):
        bare = frame.colour[..., 2] > 1.6 * frame.colour[..., 0]
        return replace(frame, colour=frame.colour + np.uint8(45) * (on_streak & bare)[..., None])

    pair = [(part("housing"), x_mm, 0.3 * x_mm, 90) for x_mm in (-40, 40)]
    assert places(view, worn(shot(*pair))) == []
    assert len(places(view, worn(shot((thing(box(0, 0, 6, 6), 0.5, (0.8, 0.8, 0.2)), 0, 0, 0))))) == 1


def test_what_calibration_saw_on_the_belt_is_ignored_and_all_else_is_not(good):
    logo, rivet = thing(box(0, 0, 10, 5), 0.5, (0.1, 0.7, 0.2)), thing(box(0, 0, 4, 4), 4, (0.6, 0.2, 0.2))
    empty = [shot((logo, x_mm, 40, 0), (rivet, 55, -45, 0), seed=x_mm + 50) for x_mm in (-50, -20, 10, 40)]
    with_rivet = [shot((part("housing", seed), 0, 0, 30 * seed), (rivet, 55, -45, 0), seed=seed) for seed in range(4)]
    view = fit_view(with_rivet, empty)
    assert places(view, shot((logo, 25, -10, 0), (rivet, 55, -45, 0), (bolt(), -40, 0, 0))) == [(-40, 0)]


def test_one_bolt_among_the_good_frames_does_not_teach_bolts(good):
    view = fit_view([*good, shot((part("housing"), -20, 0, 90), (bolt(), 40, 30, 0))])
    assert places(view, shot((bolt(), 0, 0, 0))) == [(0, 0)]


def test_a_thing_along_the_side_is_found_once_the_travel_is_known_but_the_tip_of_a_part_is_not(good):
    frame = shot((bolt(), 0, 57, 0), (part("housing"), -101, 0, 0))
    assert places(fit_view(good[:4], cell=Cell(travel_degrees=0)), frame) == [(0, 60)]


@pytest.fixture(scope="module")
def real_cookies(shared_data):
    view = fit_view(evenly(read_frames(shared_data / "real/cookie/train/good"), 24))
    return view, [case.frame for case in read_cases(shared_data / "real/cookie/test/good")]


def test_no_good_real_cookie_has_a_foreign_object_beside_it(real_cookies):
    view, frames = real_cookies
    assert [view.detect(frame).foreign for frame in frames] == [()] * len(frames)


@pytest.mark.parametrize(
    ("own_share", "ground_share"), [(0.3, 0), (0.5, 0), (0.35, 0.65)], ids=["black", "burnt", "faint"]
)
def test_a_real_cookie_that_is_too_dark_or_too_faint_to_be_a_part_does_not_go_by_unseen(
    real_cookies, own_share, ground_share
):
    view, frames = real_cookies
    for frame in frames[::2]:
        [cookie] = [part for part in view.detect(frame).parts if part.whole]
        ground = outside_hull(cookie.hull.astype(np.int32), frame.colour.shape, view.step).view(bool)
        changed = own_share * frame.colour + ground_share * np.median(frame.colour[ground], axis=0)
        seen = view.detect(replace(frame, colour=np.where(ground[..., None], frame.colour, np.uint8(changed))))
        assert seen.trouble or any(found.whole for found in (*seen.parts, *seen.foreign))
