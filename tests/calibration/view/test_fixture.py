from dataclasses import replace

import numpy as np
import pytest

from depthgate.agent.config.camera import SimulatedSettings
from depthgate.agent.simulator.nests import NESTS_MM, Nests
from depthgate.calibration.gather import gather
from depthgate.calibration.options import Cell
from depthgate.calibration.progress import silent
from depthgate.calibration.revision.renew import renew_view
from depthgate.calibration.samples import Samples
from depthgate.calibration.view import fit_view
from depthgate.models.errors import InputError
from depthgate.models.verdict import Reason

CELL = Nests(SimulatedSettings(cell="fixture", family="housing"))


@pytest.fixture(scope="module")
def taught():
    return [[shot.frame for shot in CELL.shots(folder, 4)] for folder in ("train/good", "empty")]


@pytest.fixture(scope="module")
def view(taught):
    return fit_view(*taught, kind="fixture")


def flaws(view, frame):
    return [part.flaw and part.flaw[0] for part in view.detect(frame).parts]


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("missing", Reason.PART_MISSING),
        ("tilted", Reason.BADLY_SEATED),
        ("raised", Reason.BADLY_SEATED),
        ("dent", None),
    ],
)
def test_the_one_wrong_nest_is_named(view, kind, reason):
    for frame, _, truth in CELL.shots(f"test/{kind}", 2):
        assert flaws(view, frame) == [reason if fact.kind == kind else None for fact in truth]


def test_depth_in_whole_millimetres_does_not_make_good_parts_badly_seated(taught):
    def coarse(frame):
        return replace(frame, depth=np.rint(frame.depth / 10).astype(np.uint16), depth_unit_mm=1)

    view = fit_view(*([coarse(frame) for frame in frames] for frames in taught), kind="fixture")
    for frame, _, truth in CELL.shots("test/raised", 3):
        assert flaws(view, coarse(frame)) == [Reason.BADLY_SEATED if fact.kind != "good" else None for fact in truth]


def test_a_part_below_the_top_has_its_own_height(view, taught):
    part = view.detect(taught[0][0]).parts[5]
    height_mm = view.crop(taught[0][0], part).shape[..., 0]
    assert np.median(height_mm[view.cutter.outline]) == pytest.approx(8, abs=0.6)


def test_a_nest_without_depth_is_not_inspected(view, taught):
    depth = taught[0][0].depth.copy()
    depth[130:230, 60:185] = 0
    assert flaws(view, replace(taught[0][0], depth=depth)) == [Reason.DEPTH_MISSING, *[None] * 7]


def test_an_empty_nest_is_not_learned_and_alike_parts_count_apart(view, taught):
    gathered = gather(view, [*taught[0], next(CELL.shots("test/missing", 1)).frame], silent)
    examples, [left_out] = gathered.examples, gathered.left_out
    assert (len(examples), "is empty" in left_out.why) == (39, True)
    assert len({example.same_as for example in examples}) > 32


def test_without_depth_an_empty_nest_shows_in_colour(taught):
    view = fit_view(*([replace(frame, depth=None) for frame in frames] for frames in taught), kind="fixture")
    [(frame, _, truth)] = CELL.shots("test/missing", 1)
    assert flaws(view, replace(frame, depth=None)) == [Reason.PART_MISSING if f.kind != "good" else None for f in truth]


def test_nests_can_be_named_or_placed(taught):
    def nests(*chosen):
        view = fit_view(*taught, kind="fixture", cell=Cell(nests=chosen))
        return [(part.lane, part.nest, round(part.x_px, -1)) for part in view.detect(taught[0][0]).parts]

    assert nests(*((name, None) for name in "ABCDEFGH"))[3:5] == [(4, "D", 520), (5, "E", 120)]
    assert nests(("far", (455, 250, 130, 100)), ("near", (55, 130, 130, 100))) == [(1, "far", 520), (2, "near", 120)]
    with pytest.raises(InputError, match="found 8 nests, not 1"):
        nests(("A", None))
    with pytest.raises(InputError, match="--nest A shows no part"):
        nests(("A", (0, 0, 30, 30)))


def test_a_fixture_must_be_taught_both_empty_and_full(taught):
    with pytest.raises(InputError, match="needs frames of the empty fixture"):
        fit_view(taught[0], kind="fixture")
    with pytest.raises(InputError, match="no nest was found"):
        fit_view(taught[1], taught[1], kind="fixture")


def turned_round(frame, *nests):
    """With the parts in these nests (from 0) the other way round. The table's tilt stays."""
    colour, depth = frame.colour.copy(), frame.depth.astype(float)
    height = np.where(depth > 0, CELL.camera.belt_mm / frame.depth_unit_mm - depth, np.nan)
    for x_mm, y_mm in (NESTS_MM[nest] for nest in nests):
        x, y = np.rint(np.array([x_mm, y_mm]) * CELL.camera.px_per_mm + (320, 240)).astype(int)
        pocket = np.s_[y - 35 : y + 36, x - 51 : x + 52]
        colour[pocket], height[pocket] = colour[pocket][::-1, ::-1], height[pocket][::-1, ::-1].copy()
    depth = np.nan_to_num(CELL.camera.belt_mm / frame.depth_unit_mm - height)
    return replace(frame, colour=colour, depth=np.rint(depth).astype(np.uint16))


def turned_nests(view, frame):
    flaws = (view.flaw(part, view.crop(frame, part)) for part in view.detect(frame).parts)
    return [nest for nest, flaw in enumerate(flaws) if flaw and "is turned by" in flaw.detail]


def test_a_part_that_is_turned_round_in_its_nest_is_stopped_unless_the_good_parts_showed_that(view, taught):
    good, empty = taught
    [(frame, _, _)] = CELL.shots("test/good", 1)
    assert turned_nests(view, turned_round(frame, 2)) == [2]
    either_way = fit_view([turned_round(good[0], 5), *good[1:]], empty, kind="fixture")
    assert turned_nests(either_way, turned_round(frame, 2)) == []
    row_faces_away = fit_view([turned_round(shown, 4, 5, 6, 7) for shown in good[:3]], empty, kind="fixture")
    assert turned_nests(row_faces_away, turned_round(frame, 4, 5, 6)) == [7]


def test_a_new_view_keeps_the_taught_ways_though_a_part_of_its_lot_is_turned_round(view, taught, cookie_calibration):
    good, empty = taught
    lot = Samples([turned_round(good[0], 5), *good[1:3]], empty)
    renewed = renew_view(replace(cookie_calibration.recipe, view=view), lot).view
    assert turned_nests(renewed, turned_round(good[3], 2)) == [2]


def test_a_part_that_looks_the_same_either_way_is_never_called_turned():
    cell = Nests(SimulatedSettings(cell="fixture", family="blister"))
    good, empty = ([shot.frame for shot in cell.shots(folder, 2)] for folder in ("train/good", "empty"))
    view = fit_view(good, empty, kind="fixture")
    one_way = tuple(replace(nest, ways=(0.0,)) for nest in view.scene.nests)
    view = replace(view, scene=replace(view.scene, nests=one_way))
    assert [turned_nests(view, shot.frame) for shot in cell.shots("test/good", 2)] == [[], []]
