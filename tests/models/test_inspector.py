from dataclasses import replace

import cv2
import numpy as np
import pytest

from depthgate.calibration.datasets import read_frames
from depthgate.calibration.revision.renew import with_threshold
from depthgate.calibration.revision.same_weights import reseated
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector, Laps
from depthgate.models.verdict import Reason, Verdict, frame_map

PX_PER_MM = 600 / 222


@pytest.fixture(scope="module")
def inspector(cookie_recipe):
    return Inspector.open(cookie_recipe, "cpu")


@pytest.fixture(scope="module")
def good(photo):
    return photo(("cookie", "good", 0, 0, 0))


def reasons(inspector, frame):
    return [finding.reason for finding in inspector.inspect(frame)]


def edited(frame, radius_px, at=(320, 240), colour=None, lift_mm=0.0, blind=False):
    spot = cv2.circle(np.zeros(frame.depth.shape, np.uint8), at, radius_px, 1, -1).astype(bool)
    lift = cv2.GaussianBlur(spot * float(lift_mm), (0, 0), 1.5) / frame.depth_unit_mm
    depth = np.where((frame.depth == 0) | (spot & blind), 0, frame.depth - lift).astype(np.uint16)
    painted = frame.colour if colour is None else np.where(spot[..., None], np.uint8(colour), frame.colour)
    return replace(frame, colour=painted, depth=depth)


def test_good_parts_pass_and_plain_defects_do_not(inspector, cookie_set):
    def findings(*kinds):
        return [inspector.inspect(frame)[0] for kind in kinds for frame in read_frames(cookie_set / "test" / kind)]

    good = findings("good")
    assert [finding.verdict for finding in good].count(Verdict.PASS) >= 7
    assert {finding.verdict for finding in findings("hole", "chip", "stain")} == {Verdict.REJECT}
    # These are faint, and lie near the threshold of a Tiny recipe from 40 parts.
    highest_good = max(finding.worst.share for finding in good)
    assert all(finding.worst.share > 1.3 * highest_good for finding in findings("mismatch"))


def test_each_part_in_view_is_judged_and_placed(inspector, photo):
    frame = photo(("cookie", "hole", 45, -30, 0), ("cookie", "good", -40, 25, 0))
    left, right = inspector.inspect(frame)
    assert (left.verdict, right.verdict) == (Verdict.PASS, Verdict.REJECT)
    assert (left.x_mm, left.y_mm, right.x_mm, right.y_mm) == pytest.approx((-40, 25, 45, -30), abs=2)


def test_a_near_neighbour_is_not_a_defect(inspector, photo):
    alone = inspector.inspect(photo(("cookie", "good", -31, 0, 0)))[0]
    beside = inspector.inspect(photo(("cookie", "good", -31, 0, 0), ("cookie", "good", 31, 0, 0)))
    assert len(beside) == 2
    assert beside[0].worst.score < max(1.3 * alone.worst.score, alone.worst.threshold)


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ([], Reason.PART_MISSING),
        ([("cookie", "good", 112, 0, 0)], Reason.PART_CUT_OFF),
        ([("cookie", "good", -26, 0, 0), ("cookie", "good", 26, 0, 0)], Reason.WRONG_SIZE),
    ],
)
def test_no_lone_whole_part_is_one_finding_that_is_no_pass(inspector, photo, parts, reason):
    assert reasons(inspector, photo(*parts)) == [reason]


@pytest.mark.parametrize("family", ["housing", "blister"])
def test_another_product_is_rejected(inspector, photo, family):
    assert [finding.verdict for finding in inspector.inspect(photo((family, "good", 0, 0, 20)))] == [Verdict.REJECT]


def test_two_stacked_parts_are_stopped_by_their_height(inspector, good):
    assert reasons(inspector, edited(good, 70, lift_mm=9)) == [Reason.WRONG_HEIGHT]


def half_blind(frame):
    depth = frame.depth.copy()
    depth[:, :320] = 0
    return replace(frame, depth=depth)


def tilted(frame):
    ramp = np.linspace(-60, 60, 640) * (frame.depth > 0)
    return replace(frame, depth=(frame.depth + ramp).astype(np.uint16))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda frame: replace(frame, depth=frame.depth * 0), Reason.DEPTH_MISSING),
        (lambda frame: replace(frame, depth=np.full((480, 640), np.nan, np.float32)), Reason.DEPTH_MISSING),
        (half_blind, Reason.DEPTH_MISSING),
        (lambda frame: edited(frame, 85, blind=True), Reason.DEPTH_MISSING),
        (lambda frame: replace(frame, colour=frame.colour // 12), Reason.TOO_DARK),
        (lambda frame: replace(frame, colour=frame.colour | 240), Reason.TOO_BRIGHT),
        (lambda frame: replace(frame, colour=frame.colour * 0, depth=frame.depth * 0), Reason.LENS_COVERED),
        (lambda frame: replace(frame, depth=frame.depth * 0 + 300), Reason.LENS_COVERED),
        (lambda frame: replace(frame, depth=frame.depth + 50), Reason.CAMERA_MOVED),
        (lambda frame: replace(frame, colour=frame.colour * 0 + 45), Reason.LENS_COVERED),
        (tilted, Reason.CAMERA_MOVED),
        (lambda frame: replace(frame, depth=None), Reason.WRONG_CAMERA),
        (lambda frame: replace(frame, colour=frame.colour[:400]), Reason.WRONG_CAMERA),
        (lambda frame: replace(frame, depth=frame.depth[:100]), Reason.ERROR),
    ],
)
def test_an_unsound_picture_is_a_fault_with_its_name(inspector, good, spoil, reason):
    assert reasons(inspector, spoil(good)) == [reason]


def test_a_belt_that_flutters_changes_no_verdict(inspector, good):
    assert reasons(inspector, replace(good, depth=good.depth - 7 * (good.depth > 0).astype(np.uint16))) == [Reason.OK]


@pytest.mark.parametrize("edit", [{"colour": (40, 110, 60)}, {"lift_mm": -3.0}, {"blind": True}])
def test_enlarging_a_caught_defect_never_makes_it_pass(inspector, good, edit):
    assert reasons(inspector, good) == [Reason.OK]
    for radius_px in (9, 14, 22, 35, 55, 80):
        assert Reason.OK not in reasons(inspector, edited(good, radius_px, **edit)), radius_px


@pytest.mark.parametrize(("edit", "seen_in"), [({"colour": (40, 110, 60)}, "colour"), ({"lift_mm": -3.0}, "shape")])
def test_a_defect_has_its_place_area_and_modality(inspector, good, edit, seen_in):
    [finding] = inspector.inspect(edited(good, 9, (350, 225), **edit))
    defect = finding.defects[0]
    assert (defect.x_px, defect.y_px) == pytest.approx((350, 225), abs=4)
    assert (defect.x_mm, defect.y_mm) == pytest.approx((30 / PX_PER_MM, -15 / PX_PER_MM), abs=2)
    assert 17 < defect.area_mm2 < 90  # the spot has 35
    assert defect.seen_in == seen_in
    row, column = np.unravel_index(frame_map([finding], good.size).argmax(), (480, 640))
    assert np.hypot(column - 350, row - 225) < 12


def test_what_the_model_expected_is_nearer_to_the_good_part_than_what_it_saw(inspector, good):
    [part] = inspector.detect(good).parts
    clean, _ = inspector.explain(good, part)
    seen, expected = inspector.explain(edited(good, 8, (350, 225), lift_mm=-3.0), part)
    dent = seen.shape[..., 0] < clean.shape[..., 0] - 2
    assert np.abs(expected.shape - clean.shape)[dent, 0].mean() < 1


def test_a_defect_under_the_smallest_area_passes(inspector, good):
    small, large = (edited(good, radius, colour=(40, 110, 60)) for radius in (4, 25))
    lenient = Inspector(replace(inspector.recipe, smallest_defect=200), "cpu")
    assert (reasons(inspector, small), reasons(lenient, small)) == ([Reason.ANOMALY], [Reason.OK])
    for frame in (large, edited(large, 5, lift_mm=-8.0)):
        assert lenient.inspect(frame)[0].defects


def test_a_score_that_is_not_a_number_is_a_fault(inspector, good, monkeypatch):
    engine = inspector._engines[0]
    run = engine.run
    monkeypatch.setattr(type(engine), "run", lambda _, *given: tuple(output * np.nan for output in run(*given)))
    [finding] = inspector.inspect(good)
    assert (finding.reason, "TypeError" in finding.detail) == (Reason.ERROR, False)


def test_a_crop_that_is_not_finite_is_a_fault(inspector, good, monkeypatch):
    monkeypatch.setattr("depthgate.models.geometry.crop.Crop.turn", np.full(2, np.nan, np.float32))
    [finding] = inspector.inspect(good)
    assert (finding.reason, "not finite" in finding.detail) == (Reason.ERROR, True)


def test_inspecting_leaves_the_frame_as_it_was(inspector, photo):
    frame = photo(("cookie", "good", -31, 0, 0), ("cookie", "good", 31, 0, 0))
    colour, depth = frame.colour.copy(), frame.depth.copy()
    inspector.inspect(frame)
    assert np.array_equal(frame.colour, colour)
    assert np.array_equal(frame.depth, depth)


def test_plain_arrays_get_the_findings_of_their_frame(inspector, good):
    [expected] = inspector.inspect(good)
    as_opencv_gives_it = good.colour[..., ::-1].copy()
    for depth, unit_mm in (good.depth, 0.1), (good.depth / 10_000, 1000):
        [finding] = inspector.inspect_arrays(as_opencv_gives_it[..., ::-1], depth, unit_mm)
        assert finding.passed
        assert finding.worst.score == pytest.approx(expected.worst.score, rel=0.02)


def test_arrays_that_cannot_be_the_cameras_are_refused_by_name(inspector, good):
    for colour, depth, cause in (
        (good.colour / 255, good.depth, "must be uint8"),
        (good.colour, good.depth.astype(np.uint8), "must be uint16 or float"),
        (good.colour, good.depth[::2, ::2], "not aligned"),
        (good.colour, None, "has no depth"),
        (good.colour[:240], good.depth[:240], "made for 640x480"),
    ):
        with pytest.raises(InputError, match=cause):
            inspector.inspect_arrays(colour, depth)


def test_a_defect_that_only_the_second_check_sees_is_listed(inspector, good, monkeypatch):
    spec = inspector.recipe.checks[0]
    both = Inspector(replace(inspector.recipe, checks=(spec, spec)), "cpu")
    crop = both.recipe.view.crop(good, both.detect(good).parts[0])
    [[usual]] = inspector._read([crop], Laps())

    def seeing(row, height):
        values = np.zeros_like(usual.map)
        values[row, values.shape[1] // 2] = height * spec.threshold
        return replace(usual, map=values)

    rows = len(usual.map) // 4, 3 * len(usual.map) // 4
    for second, count in ((rows[1], 2), (rows[0], 1)):
        monkeypatch.setattr(both, "_read", lambda *_, second=second: [[seeing(rows[0], 9)], [seeing(second, 2)]])
        assert len(both.inspect(good)[0].defects) == count


def test_a_cookie_without_any_chip_is_rejected(inspector, photo):
    frame = photo(("cookie", "good", 0, 0, 0), seed=3)
    on_part = frame.depth < np.median(frame.depth) - 6 / frame.depth_unit_mm
    dough = np.median(frame.colour[on_part], axis=0)
    is_chip = cv2.dilate((on_part & (frame.colour[..., 0] < 0.7 * dough[0])).view(np.uint8), np.ones((3, 3), np.uint8))
    [finding] = inspector.inspect(replace(frame, colour=cv2.inpaint(frame.colour, is_chip, 3, cv2.INPAINT_TELEA)))
    assert finding.reason is Reason.WRONG_COLOUR
    assert finding.detail.startswith("contrast within the part")


def test_a_narrow_reject_of_a_video_names_the_compression(inspector, photo):
    frame = photo(("cookie", "good", 0, 0, 0), seed=3)
    [usual] = inspector.inspect(frame)
    for severity, is_video, is_named in ((1.1, True, True), (1.1, False, False), (2, True, False)):
        strict = reseated(inspector, with_threshold(inspector.recipe, usual.checks[0].score / severity))
        [finding] = strict.inspect(replace(frame, is_video=is_video))
        assert (finding.reason, "compressed video" in finding.detail) == (Reason.ANOMALY, is_named)
