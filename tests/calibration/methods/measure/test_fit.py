from dataclasses import replace

import numpy as np
import pytest

from depthgate.agent.simulator.perspective import Prism, exact_housing
from depthgate.calibration.methods.measure.words import measurement_in_words
from depthgate.models.errors import InputError
from depthgate.models.measurement import MeasurementSpec
from depthgate.models.recipe import Recipe

from solids import Bench, box_at, frame_of, frames_of, housings, insert_steps, plan_of
from things import frame_of as flat_frame_of
from things import part

LENGTH = {"length": {"tool": "length"}}


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (None, "expected a measurement on each line"),
        ({"a": "length"}, "a: expected its keys in braces"),
        ({"=a": {"tool": "length"}}, "a name is a letter"),
        ({"a\n": {"tool": "length"}}, "a name is a letter"),
        ({"a": {"tool": "lenght"}}, "a: tool: must be one of length"),
        ({"a": {"tool": "length", "maks": "3"}}, "a: maks: unknown key"),
        ({"a": {"tool": "length", "max": {}}}, "a: max: Input should be a valid number"),
        ({"a": {"tool": "length", "max": "nan"}}, "a: max: Input should be a finite number"),
        ({"a": {"tool": "length", "min": "3", "max": "2"}}, "min is over max"),
        ({"a": {"tool": "height", "region": ["1", "2", "0", "4"]}}, "a: region.2"),
        ({"a": {"tool": "height", "reference": "1,2,3,4"}}, "reference is for a step"),
        ({"a": {"tool": "step"}}, "a step needs a region"),
        ({"a": {"tool": "hole", "feature": "sunk"}}, "are for a count"),
        ({"a": {"tool": "count", "master": "3"}}, "cannot correct a count"),
        (LENGTH | {"master_frames": "here"}, "master_frames has no effect"),
        ({f"m{number}": {"tool": "length"} for number in range(33)}, "takes 32 at most"),
    ],
)
def test_a_wrong_file_is_refused_by_its_key(contents, complaint):
    with pytest.raises(InputError, match=f"measure.yaml.*{complaint}"):
        plan_of(contents)


@pytest.mark.parametrize(
    ("plan", "complaint"),
    [
        ({"a": {"tool": "height", "region": [5, 5, 12, 12]}}, "a: its region 5,5,12,12 is not on the part in frame 0"),
        ({"a": {"tool": "hole", "region": box_at(0, 14, 8, 20)}}, "a: no hole is found"),
        ({"a": {"tool": "flatness", "region": box_at(0, 14, 8)}}, "a: its region is too small"),
        ({"a": {"tool": "count", "region": box_at(0, 14, 8, 20)}}, "a: the good parts show no raised feature"),
        ({"a": {"tool": "length", "master": 60}}, "a: master needs master_frames"),
        (LENGTH | {"mm_per_pixel": 0.4}, "mm_per_pixel is for a camera without depth"),
    ],
)
def test_a_measurement_that_the_good_parts_cannot_give_is_refused(plan, complaint):
    with pytest.raises(InputError, match=complaint):
        housings().set_up(plan)


def test_features_that_good_parts_lack_are_counted_from_a_given_contrast():
    bench = housings().set_up({"burrs": {"tool": "count", "region": box_at(0, 14, 8, 50, 20), "contrast": 1}})
    burred = [*exact_housing(), Prism.cylinder(3, 10, centre=(2, 14))]
    assert bench.values(frame_of(exact_housing(), 30), frame_of(burred, 30))["burrs"].tolist() == [0, 1]


def test_a_master_corrects_the_bias_and_keeps_doing_so():
    def plan(master, frames):
        return replace(plan_of({"hole": {"tool": "hole", "master": master}}), master_frames=frames)

    frames = housings().good[:4]
    bench = housings().set_up(plan(6, frames))
    assert housings().set_up({"hole": {"tool": "hole"}}).values(*frames)["hole"].mean() < 5.9
    assert bench.values(*frames)["hole"].mean() == pytest.approx(6, abs=0.002)
    assert bench.set_up(plan(6, ()), bench.recipe).measuring.specs[0].correction == bench.measuring.specs[0].correction
    with pytest.raises(InputError, match="too far from 60 to correct"):
        bench.set_up(plan(60, frames))


def test_regions_keep_their_place_under_a_new_view_and_another_first_frame(tmp_path):
    old = housings().set_up(insert_steps())
    turned_about = Bench.of([frame_of(exact_housing(), 4 * n, -2 * n, 200 + 3 * n, seed=n) for n in range(5)])
    sunk = frame_of(exact_housing(sunk_mm=(0, 0, 1.5, 0)), 10, 5, 77)
    before = old.values(sunk)
    assert before["insert_3"] < 2
    for plan in (None, insert_steps(min=2.7)):
        after = turned_about.set_up(plan, old.recipe)
        assert after.measuring.gauge.template != old.measuring.gauge.template
        assert np.ravel([*after.values(sunk).values()]) == pytest.approx(np.ravel([*before.values()]), abs=0.1)


def test_measurements_come_back_from_the_recipes_file_unchanged(cookie_recipe, tmp_path):
    bench = housings().set_up({name: {"tool": name} for name in ("length", "flatness", "hole", "count", "colour")})
    stored = replace(bench.recipe, checks=Recipe.read(cookie_recipe).checks).write(tmp_path / "housing.recipe")
    read = Recipe.read(stored.path)
    again = replace(bench, measuring=replace(bench.measuring, gauge=read.gauge, specs=read.measurements))
    assert again.values(bench.good[1]) == bench.values(bench.good[1])


def test_sides_with_draft_are_measured_at_their_foot():
    frames = frames_of([Prism(60, 40, 11, draft=0.11)], 8, reach_mm=(55, 30))
    bench = Bench.of(frames).set_up(LENGTH)
    assert bench.values(*frames)["length"] == pytest.approx(np.full(8, 60), abs=0.4)  # the top is 57.6 mm long
    assert "lean in by about" in bench.measuring.in_words()[0]


def test_a_narrow_face_is_read_on_its_plateau():
    """The rib is 6 pixels wide, and the camera's blur rounds off most of that. With its shoulders it reads 2.69."""
    frames = frames_of([Prism(60, 40, 8), Prism(2.2, 20, 11, centre=(15, 4))], 8, reach_mm=(15, 15))
    bench = Bench.of(frames).set_up({"rib": {"tool": "step", "region": box_at(15, 4, 11, 8, 40)}})
    assert bench.values(*frames)["rib"].mean() == pytest.approx(3, abs=0.22)


def test_a_picture_without_perspective_is_measured_without_it():
    poses = np.random.default_rng(0).uniform(-1, 1, (8, 3)) * (40, 30, 180)
    frames = [flat_frame_of((part("housing", seed), *pose), seed=seed) for seed, pose in enumerate(poses)]
    bench = Bench.of(frames).set_up(LENGTH)
    assert not bench.measuring.gauge.has_perspective
    assert bench.values(*frames)["length"].std() < 0.05
    assert housings().set_up(LENGTH).measuring.gauge.has_perspective


@pytest.mark.parametrize(
    ("limits", "warning"),
    [
        ((None, None), None),
        ((2.2, 3.8), None),
        ((2.7, 3.3), "too tight for this camera and these parts. From single frames it needs ±0.6 mm, and about 4.6%"),
        ((2.7, None), "a limit of step is too tight for this camera and these parts: about 2.3%"),
        ((3.1, 5), "the good parts lie outside the limits of step"),
    ],
)
def test_calibration_states_the_spread_and_warns_of_limits_that_leave_it_no_room(limits, warning):
    said, *warnings = measurement_in_words(MeasurementSpec("step", "step", "mm", *limits, usual=3, spread=0.15))
    assert said.startswith("step is 3 mm on the good parts, with a standard deviation of 0.15 mm.")
    assert [warning in line for line in warnings] == ([True] if warning else [])
