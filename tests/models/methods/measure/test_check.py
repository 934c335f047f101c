"""The tools, on parts of exact size in true perspective."""

from dataclasses import replace

import numpy as np
import pytest

from depthgate.agent.config.camera import SimulatedSettings
from depthgate.agent.simulator.nests import Nests
from depthgate.agent.simulator.perspective import Prism, exact_housing
from depthgate.calibration.datasets import read_frames
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.measurement import MeasurementSpec
from depthgate.models.methods.measure.check import TOOLS, averaged, check_measurable
from depthgate.models.methods.measure.placement import Placement
from depthgate.models.methods.measure.shapes import lines_on_crop

from solids import CAMERA, Bench, box_at, frame_of, frames_of, housings, insert_steps

SIZES = {name: {"tool": name} for name in ("length", "width", "height")}
FAR_OUT = 75, -40, 50  # a pose from which two sides are seen


@pytest.fixture(scope="module")
def bench():
    plan = {name: {"tool": name} for name in TOOLS if name != "step"} | insert_steps()
    plan["boss"] = {"tool": "diameter", "region": box_at(22, 12, 11, 32)}
    plan["proud"] = {"tool": "step", "region": box_at(22, 12, 11)}
    plan["ribs"] = {"tool": "count", "region": box_at(12, 0, 10, 50, 40)}
    plan["across"] = {"tool": "width", "region": box_at(0, 0, 8, 20, 130)}
    plan["half"] = {"tool": "area", "region": box_at(20, 0, 8, 108, 130)}
    return housings().set_up(plan)


def blanked(frame, box, channel="depth"):
    picture = getattr(frame, channel).copy()
    picture[Window(*box).slices()] = 0
    return replace(frame, **{channel: picture})


def test_every_tool_reads_the_true_value_wherever_the_part_lies(bench):
    values = bench.values(*frames_of(exact_housing(), 4, seed=9), frame_of(exact_housing(), *FAR_OUT))
    truths = {"length": (60, 0.25), "width": (40, 0.25), "across": (40, 0.25), "height": (11, 0.2), "boss": (8, 0.1)}
    truths |= {"area": (2378.5, 20), "half": (1189, 30), "diameter": (55.03, 0.25), "volume": (19_560, 600)}
    truths |= {"hole": (6, 0.4), "count": (7, 0), "ribs": (3, 0), "proud": (3, 0.4), "insert_2": (3, 0.55)}
    truths |= {"flatness": (0, 0.6), "colour": (0, 2), "lightness": (55, 2)}
    for name, (truth, room) in truths.items():
        assert values[name] == pytest.approx(truth, abs=room), name


def test_each_tool_follows_the_fault_that_it_is_for(bench):
    def read(prisms):
        return {name: value for name, [value] in bench.values(frame_of(prisms, 20, 10, 130)).items()}

    body, *features = exact_housing()
    good = read([body, *features])
    assert read(exact_housing(length=61))["length"] - good["length"] == pytest.approx(1, abs=0.1)
    assert read(exact_housing(floor=8.5))["height"] - good["height"] == pytest.approx(0.5, abs=0.1)
    sunk = read(exact_housing(sunk_mm=(0, 0.6, 0, 0)))
    assert [sunk[name] - good[name] for name in insert_steps()] == pytest.approx([0, -0.6, 0, 0], abs=0.1)
    bored = read([replace(body, holes=(Prism.cylinder(7, 0, centre=(-3, 0)),), colour=(0.6, 0.52, 0.5)), *features[1:]])
    assert (bored["hole"] - good["hole"], bored["ribs"], bored["count"]) == (pytest.approx(1, abs=0.15), 2, 6)
    assert bored["colour"] > 5
    assert read([body, *features, Prism(20, 12, 9, centre=(0, 13))])["flatness"] > good["flatness"] + 0.4


@pytest.mark.parametrize(("has_colour", "bias_mm", "spread_mm"), [(True, 0.15, 0.1), (False, 0.4, 0.2)])
def test_a_tall_block_keeps_its_size_across_the_view(has_colour, bias_mm, spread_mm):
    """Without colour, the edge on one side lies in the camera's shadow."""
    frames = frames_of([Prism(60, 40, 25)], 7, reach_mm=(55, 25))
    frames = frames if has_colour else [replace(frame, colour=None) for frame in frames]
    values = Bench.of(frames).set_up(SIZES).values(*frames)
    assert [values[name].mean() for name in SIZES] == pytest.approx([60, 40, 25], abs=bias_mm)
    assert values["length"].std() < spread_mm


def test_a_part_that_is_coming_into_view_is_drawn_but_not_measured(bench):
    frame = frame_of(exact_housing(), x_mm=-135)
    assert ([part.whole for part in bench.view.detect(frame).parts], bench.posed(frame)) == ([False], [])


def test_a_belt_that_has_risen_does_not_make_the_part_longer(bench):
    nearer = frame_of(exact_housing(), camera=replace(CAMERA, distance_mm=CAMERA.distance_mm - 1))
    usual, risen = (bench.values(frame)["length"] for frame in (frame_of(exact_housing()), nearer))
    assert risen == pytest.approx(usual, abs=0.08)  # it covers 0.27 mm more of the picture


def test_what_cannot_be_seen_has_no_value(bench):
    body, *features = exact_housing()
    plugged = frame_of([replace(body, holes=()), *features])
    [posed] = bench.posed(blanked(plugged, box_at(22, 12, 11, 22)))
    measured = bench.measure(posed)
    assert [name for name in measured if measured[name].value is None] == ["hole", "insert_4", "proud"]
    assert measured["insert_4"].problem == "only 0% of its region has depth"
    assert not measured["hole"].ok


def test_a_side_that_runs_out_of_a_region_is_not_taken_for_an_end():
    with pytest.raises(InputError, match="an end of the part is not in its region"):
        housings().set_up({"length": {"tool": "length", "region": box_at(20, 0, 8, 100, 130)}})


def test_a_lens_with_distortion_is_undone_both_ways(bench):
    view = replace(bench.view, lens=replace(bench.view.lens, distortion=(0.12, -0.2, 0.001, 0.002, 0.05)))
    [posed] = bench.posed(frame_of(exact_housing(), *FAR_OUT))
    bent, straight = (Placement.of(either, bench.measuring.gauge, posed) for either in (view, bench.view))
    points = np.array([[(30, 20, 5), (-30, 0, 5)]], np.float32)
    assert bent.at_height(bent.pixels(points)[0], 5) == pytest.approx(points[0, :, :2], abs=0.01)
    assert np.abs(bent.pixels(points) - straight.pixels(points)).max() > 0.5


def test_without_depth_sizes_are_in_pixels_or_by_a_given_scale():
    frames = [replace(frame, depth=None) for frame in frames_of([Prism(60, 40, 0.2)], 6, reach_mm=(8, 8))]
    empty = [replace(frame_of([Prism(1, 1, 1)], x_mm=999), depth=None)]
    bench, plan = Bench.of(frames, empty), {"length": {"tool": "length"}, "area": {"tool": "area"}}
    in_pixels, scaled = bench.set_up(plan), bench.set_up(plan | {"mm_per_pixel": 230 / 600})
    assert [spec.unit for spec in (*in_pixels.measuring.specs, *scaled.measuring.specs)] == ["px", "px2", "mm", "mm2"]
    assert in_pixels.values(frames[0])["length"] == pytest.approx(60 * 600 / 230, abs=0.5)
    assert scaled.values(*frames)["length"] == pytest.approx(60, abs=0.25)


@pytest.mark.parametrize("family", ["housing", "cookie"])
def test_parts_in_nests_are_measured_from_the_nests_floor(family):
    """A housing fills its nest, and the cookies differ in size by several millimetres."""
    nests = Nests(SimulatedSettings(family=family, cell="fixture"))
    good, empty = ([shot.frame for shot in nests.shots(*folder)] for folder in (("train/good", 3), ("empty", 2)))
    values = Bench.of(good, empty, scene="fixture").set_up(SIZES).values(*good)
    length, height, room = {"housing": (59.7, 10.5, 0.6), "cookie": (56.5, 9.2, 5)}[family]
    assert values["length"] == pytest.approx(np.full(24, length), abs=room)
    assert values["height"] == pytest.approx(np.full(24, height), abs=0.6)


def test_a_real_screw_is_measured_without_its_shadow(shared_data):
    screws = list(read_frames(shared_data / "real/screw/train/good")[:10])
    values = Bench.of(screws).set_up({"length": {"tool": "length"}, "area": {"tool": "area"}}).values(*screws)
    assert values["length"].std() < 0.006 * values["length"].mean()
    assert values["area"].std() < 0.04 * values["area"].mean()


def test_a_frame_that_disagrees_with_the_inspected_one_is_left_out_of_the_mean():
    step, count = MeasurementSpec("step", "step", "mm", 2.7, spread=0.1), MeasurementSpec("n", "count", "", spread=1)

    def mean(*values):
        first, *others = (
            {spec.name: spec.not_made("dark") if value is None else spec.reading(value) for spec in (step, count)}
            for value in values
        )
        means = averaged((step, count), first, others)
        return means["step"].value, means["step"].frames, means["n"].value

    assert mean(2.6, 2.8, None, 3.0) == (2.8, 3, 2.6)
    assert mean(2.0, 3.0, 3.0, 3.0) == (2.0, 1, 2.0)
    assert mean(None, 3.0, 3.0) == (None, 1, None)


def test_a_recipe_whose_regions_belong_to_another_template_does_not_open(bench):
    cutter = bench.view.cutter
    turned = replace(cutter, template=replace(cutter.template, picture=cutter.template.picture[::-1, ::-1]))
    check_measurable(bench.recipe)
    with pytest.raises(InputError, match="placed for another view"):
        check_measurable(replace(bench.recipe, view=replace(bench.view, cutter=turned)))


def test_a_region_is_drawn_where_it_was_given(bench):
    [posed], box = bench.posed(bench.good[0]), Window(*insert_steps()["insert_1"]["region"])
    region, _ = lines_on_crop(bench.recipe)["insert_1"]
    in_crop = np.multiply(region[:4], bench.view.cutter.size) - 0.5
    to_frame = bench.view.cut(posed).to_frame
    assert in_crop @ to_frame[:2, :2].T + to_frame[:2, 2] == pytest.approx(box.corners, abs=1.5)
