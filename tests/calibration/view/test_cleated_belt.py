import math
from dataclasses import replace

import numpy as np
import pytest

from depthgate.agent.config.camera import SimulatedSettings
from depthgate.agent.simulator.lanes import EDGES_MM, Lanes
from depthgate.calibration.options import Cell, Options
from depthgate.calibration.view import fit_view
from depthgate.models.errors import InputError
from depthgate.models.resolution import Resolution
from depthgate.models.verdict import Reason


def lanes(**settings):
    return Lanes(SimulatedSettings(cell="lanes", step_mm=10, **settings))


def frames(cell, folder, count):
    return [replace(shot.frame, skew_s=0) for shot in cell.shots(folder, count)]


def learned(cell, **options):
    return fit_view(frames(cell, "train/good", 4), frames(cell, "empty", 10), cell=Cell(**options))


@pytest.fixture(scope="module")
def view():
    return learned(lanes(), lanes_mm=EDGES_MM)


@pytest.mark.parametrize("degrees", [90, -150])
def test_travel_is_measured_and_each_part_has_its_lane_and_place(degrees):
    cell = lanes(degrees=degrees)
    view = learned(cell, lanes_mm=EDGES_MM)
    assert (view.layout.travel_degrees - degrees + 180) % 360 - 180 == pytest.approx(0, abs=0.3)
    assert view.step_mm == pytest.approx(10, abs=0.6)
    for frame, _, truth in cell.shots("test/good", 3):
        parts = sorted(view.detect(frame).parts, key=lambda part: part.y_mm)
        assert [part.lane for part in parts] == [1, 2, 3, 4]
        assert max(math.dist((p.x_mm, p.y_mm), (f.x_mm, f.y_mm)) for p, f in zip(parts, truth, strict=True)) < 1


def test_cleats_seams_rails_and_flutter_are_never_parts(view):
    sights = [view.detect(frame) for frame in frames(lanes(seed=1), "empty", 50)]  # from one seam to the next
    assert {(detections.parts, detections.trouble) for detections in sights} == {((), None)}
    assert view.belt.flutter_mm > 0.6
    assert view.belt.contrast < 2


def test_a_cleat_that_most_empty_frames_catch_in_one_place_is_no_rail():
    empty = frames(lanes(), "empty", 1) * 5 + frames(lanes(), "empty", 3)
    view = fit_view(frames(lanes(), "train/good", 4), empty)
    assert view.belt.clear[60].all()


def test_biscuits_that_nearly_touch_are_not_sliced_as_a_seam_under_a_noisy_camera(view):
    noisy = replace(view, scene=replace(view.belt, contrast=2.8))
    for frame, _, truth in lanes(seed=3).shots("test/good", 3):
        assert [part.area > 2000 for part in noisy.detect(frame).parts] == [True] * len(truth)


def test_close_neighbours_on_a_smooth_belt_are_told_apart_by_height():
    cell = Lanes(SimulatedSettings(cell="lanes", seed=7), plain=True)
    good = frames(cell, "train/good", 4)[1:]
    view = fit_view(good, frames(cell, "empty", 3))
    assert (view.belt.by, [len(view.detect(frame).parts) for frame in good]) == ("height", [4, 4, 4])


def test_no_cleat_shows_in_the_crop_of_a_part_against_it(view):
    shots = list(lanes(seed=2).shots("test/good", 4))
    parts = [(shot.frame, part) for shot in shots for part in view.detect(shot.frame).parts]
    against = [(frame, part) for frame, part in parts if part.cleated[tuple((part.hull // view.step).T[::-1])].any()]
    assert len(against) >= 4
    for frame, part in against:
        height_mm = view.crop(frame, part).shape[..., 0]
        radius_mm = np.hypot(*(np.argwhere(height_mm > 5) - np.array(height_mm.shape) / 2).T) * view.cutter.pixel
        assert radius_mm.max() < (part.area / np.pi) ** 0.5 + 2.5


def test_a_solid_row_or_a_patch_without_depth_is_not_taken_for_a_cleat(view):
    [frame] = frames(lanes(), "empty", 1)
    row, black = frame.depth.copy(), frame.depth.copy()
    row[:, 350:440], black[200:290, 350:440] = 3710, 0
    assert len(view.detect(replace(frame, depth=row)).parts) == 1
    [part] = view.detect(replace(frame, depth=black)).parts
    assert view.limits.breach(part)[0] is Reason.DEPTH_MISSING


def test_flutter_does_not_hide_a_moved_camera(view):
    [frame] = frames(lanes(), "empty", 1)
    moved = np.where(frame.depth > 0, frame.depth + 80, 0).astype(np.uint16)
    assert view.detect(replace(frame, depth=moved)).trouble.reason is Reason.CAMERA_MOVED


def test_a_taught_origin_is_where_x_and_y_are_zero():
    view = learned(lanes(), origin_px=(100, 60), travel_degrees=180)
    assert view.locate(100, 60)[0] == pytest.approx((0, 0), abs=1e-6)
    assert view.locate(160, 90)[0] == pytest.approx((-38, -19), abs=0.3)


@pytest.mark.parametrize(("taught_ms", "running_ms"), [(0, 8), (0, -8), (8, 8), (8, 0)])
def test_slip_is_corrected_without_time_stamps(view, taught_ms, running_ms):
    view = learned(lanes(skew_ms=taught_ms)) if taught_ms else view
    [still], [skewed] = (frames(lanes(skew_ms=skew_ms), "test/good", 1) for skew_ms in (0, running_ms))
    for part in view.detect(skewed).parts:
        crop = view.crop(skewed, part)
        assert crop.slip_mm == pytest.approx(0.3 * abs(running_ms), abs=0.6)
        assert np.mean(np.abs(crop.colour.astype(int) - view.crop(still, part).colour) > 40) < 0.01
        assert view.flaw(part, crop) is None


def test_exposures_too_far_apart_are_a_fault_with_stamps_or_without(view):
    [(frame, _, _)] = lanes(skew_ms=30).shots("test/good", 1)
    assert view.detect(frame).trouble.reason is Reason.OUT_OF_STEP
    frame = replace(frame, skew_s=0)
    flaws = [view.flaw(part, view.crop(frame, part)) for part in view.detect(frame).parts]
    assert [flaw and flaw[0] for flaw in flaws] == [Reason.OUT_OF_STEP] * 4


def test_the_optics_follow_the_camera_and_its_exposure(view):
    resolution = Resolution.of(view, fps=30, exposure_us=4000)
    assert (resolution.pixel, resolution.speed, resolution.blur) == pytest.approx((380 / 600, 300, 1.2), rel=0.06)
    assert 0.1 < resolution.noise_mm < 0.35


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"lanes_mm": (0,)}, "--lanes needs"),
        ({"lanes_mm": (0, 50, 50)}, "--lanes needs"),
        ({"lanes_mm": (0, math.nan)}, "--lanes needs"),
        ({"lanes_mm": (0, 50), "scene": "fixture"}, "--lanes are for a belt"),
        ({"travel_degrees": math.nan}, "--travel"),
        ({"nests": (("A", None),)}, "needs --scene fixture"),
        ({"nests": (("A", None), ("A", None)), "scene": "fixture"}, "must differ"),
        ({"nests": (("=1,2", None),), "scene": "fixture"}, "letters and digits"),
    ],
)
def test_options_that_make_no_cell_are_refused(options, complaint):
    with pytest.raises(InputError, match=complaint):
        Options(**options)
