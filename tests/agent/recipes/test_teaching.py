"""A recalibration learns what the lot shares, and does not switch inspection off."""

import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from depthgate.agent.recipes.job import Job
from depthgate.agent.record import audit, marks, query
from depthgate.calibration.datasets import read_samples
from depthgate.calibration.revision.renew import with_threshold
from depthgate.calibration.taught import digest_of
from depthgate.models.errors import InputError

from station_rig import short_training

NEW_COLOUR = (1.22, 1, 0.82)


@pytest.fixture
def station_of(bare_cell):
    """station_of(recipe): a stopped station, whose recipe is a copy of that one file."""

    def write(recipe, **keys):
        bare_cell.write("every", mqtt=None, recipe=str(shutil.copy(recipe.path, bare_cell.folder)), **keys)

    return write


@pytest.fixture(scope="module")
def new_colour(cookies):
    return cookies(9, seed=1, tint=NEW_COLOUR)


@pytest.fixture(scope="module")
def stained(cookies):
    return cookies(5, "stain", seed=2)


@pytest.fixture(scope="module")
def too_tall_or_low(cookies):
    """By a millimetre."""
    return cookies(1, seed=3, height=1.12) + cookies(1, seed=4, height=0.88)


def results_of(cell, feed, plc, frames):
    """Once their frames are in the record."""
    results = []
    for feed.shows in frames:
        results.append(plc.ask("part"))
    cell.until(lambda: (query.by_id(cell.folder / "state/record", results[-1]["id"]) or {}).get("picture"))
    return results


@pytest.mark.parametrize("job", [(), ("--only", "threshold"), ("--fresh",)])
def test_a_stained_lot_is_shown_and_teaches_nothing(station_of, depthgate, folder_of, active, recipe, stained, job):
    station_of(recipe)
    lot = folder_of("lot", stained)
    with pytest.raises(InputError, match=r"stops this lot, so nothing is learned.*0\.png: .* in one place"):
        depthgate("recalibrate", *job, "--yes", "--allow-escapes", "--data", lot)
    assert active().sha == recipe.sha
    page = Path(lot).with_name("state") / "captures" / "cookie" / "left-out.html"
    assert page.read_text().count('alt="map"') == len(stained)


@pytest.mark.parametrize("wrong", [{"tint": (0.7, 0.7, 0.7)}, {"height": 1.12}], ids=["burnt", "tall"])
def test_what_most_of_a_lot_shares_is_no_shift_while_the_rest_is_as_taught(
    station_of, depthgate, folder_of, recipe, cookies, wrong
):
    station_of(recipe)
    lot = folder_of("lot", cookies(3, seed=9, **wrong) + cookies(2, seed=10))
    with pytest.raises(InputError, match=r"nothing is learned.*0\.png: .*2 parts of its lot are not like that"):
        depthgate("recalibrate", "--yes", "--data", lot)


def test_stained_parts_that_a_person_accepts_still_cannot_raise_the_threshold_by_a_yes(
    station_of, depthgate, folder_of, active, recipe, stained
):
    station_of(recipe)
    words = "recalibrate", "--only", "threshold", "--yes", "--data", folder_of("lot", stained)
    with pytest.raises(InputError, match="--accept 77: no frame of that name"):
        depthgate(*words, "--accept", "77")
    with pytest.raises(InputError, match=r"not activated: .*made marks .*a spot of [\d.]+ mm"):
        depthgate(*words, "--accept", "0,1", "--accept", "rgb/2.png")
    assert active().sha == recipe.sha


def test_a_hole_that_every_fifth_part_has_is_left_out_of_a_captured_lot(
    station_of, depthgate, folder_of, active, passes, few_frames, cookies, good, bare_cell
):
    holed, sound = cookies(3, seed=5, hole_at=(-3, 13)), cookies(8, seed=6)
    station_of(
        few_frames, camera={"source": folder_of("belt", [*sound[:4], holed[0], *sound[4:], holed[1]]), "loop": True}
    )
    with short_training():  # which is blind to faint marks
        said = depthgate("recalibrate", "--yes", "--allow-escapes")
    assert said.count("in one place") == 2
    assert "Of 2 bad parts let through" in said
    assert passes(holed, [good]) == [0, 1]
    taught = {frame.digest for frame in active().taught.frames}
    assert taught == {frame.digest for frame in few_frames.taught.frames} | set(map(digest_of, sound))
    entry = audit.entries(bare_cell.folder / "state")[-1]
    origin = f"Revised from cookie {few_frames.sha[:12]} by {entry['who']}: 8 good parts added."
    assert entry["detail"].startswith(origin)
    assert origin in depthgate("recipe", "list")


def test_five_rejects_that_are_marked_good_are_added_to_the_taught_parts(
    cell, line, depthgate, active, passes, recipe, cookies, new_colour, stained, too_tall_or_low, good
):
    station, feed, plc = line()
    rejects = results_of(cell, feed, plc, new_colour[:5])
    assert {result["reason"] for result in rejects} == {"wrong_colour"}
    for result in rejects:
        assert "recalibrate --from-record" in depthgate("mark", result["id"], "good")
    station.end()
    said = depthgate("recalibrate", "--from-record", "--yes")
    assert "No bad part is known" in said
    assert "Of 0" not in said
    new = active()
    assert new.made.parts == recipe.made.parts + 5
    assert new.view.limits.measures["mean_height"] == recipe.view.limits.measures["mean_height"]
    bad_of_new_colour = cookies(2, "hole", seed=7, tint=NEW_COLOUR) + cookies(1, seed=8, tint=NEW_COLOUR, height=1.12)
    assert passes(new_colour[5:], [good], stained, too_tall_or_low, bad_of_new_colour) == [4, 1, 0, 0, 0]
    depthgate("recipe", "rollback")
    assert active().taught == recipe.taught


def test_the_stations_command_teaches_the_marked_parts_and_forgets_one_that_is_unmarked(
    cell, line, depthgate, active, few_frames, new_colour, monkeypatch
):
    def teach():
        change = station.commands.run("teach", {"allow_escapes": True}, "ann (web)")["change"]
        return station.requests.get(change["id"]).outcome.result(300)

    monkeypatch.setattr(Job, "run", lambda _, work, *arguments: work(Mock(), *arguments))  # for short_training
    station, feed, plc = line(recipe=str(few_frames.path), record={"min_free_mb": 0, "pass_every": 0})
    assert "no part of cookie is marked good" in teach().error
    [reject] = results_of(cell, feed, plc, new_colour[:1])
    marks.mark(cell.folder / "state", reject["id"], "good", "ann (web)")
    with short_training():
        assert not teach().error
        assert plc.ask("again")["verdict"] == "pass"
        assert active().made.summary[0].endswith("by ann (web): 1 good part added.")
        depthgate("mark", reject["id"], "none")
        assert not teach().error
    assert plc.ask("once more")["reason"] == "wrong_colour"
    assert active().taught.frames == few_frames.taught.frames


def test_a_defect_in_a_lot_of_a_new_colour_is_left_out_and_the_lot_sets_no_blind_threshold(
    station_of, depthgate, folder_of, passes, recipe, cookies, new_colour, stained, too_tall_or_low, bare_cell
):
    station_of(recipe)
    odd = cookies(1, "hole", seed=7, tint=NEW_COLOUR) + cookies(1, seed=8, tint=NEW_COLOUR, height=1.12)
    lot = folder_of("lot", odd + new_colour[:5])
    with suppress(InputError):  # it may be activated only if that is safe
        depthgate("recalibrate", "--only", "threshold", "--yes", "--data", lot)
    page = bare_cell.folder / "state" / "captures" / "cookie" / "left-out.html"
    assert re.findall(r"rgb/(\d)\.png", page.read_text()) == ["0", "1"]
    assert passes(too_tall_or_low, stained) == [0, 0]


def test_a_threshold_is_not_taken_from_the_parts_that_the_fit_learned(
    station_of, depthgate, active, recipe, no_frames, cookie_set
):
    words = "recalibrate", "--only", "threshold", "--yes", "--data", cookie_set / "train" / "good"
    station_of(recipe)
    with pytest.raises(InputError, match="has not learned from, and of these 32 frames there are 0"):
        depthgate(*words)
    station_of(no_frames)
    depthgate(*words)
    assert active().checks[0].threshold >= recipe.checks[0].threshold


def test_a_recipe_without_frames_is_not_replaced_by_a_fit_on_five_parts(
    station_of, depthgate, folder_of, recipe, no_frames, new_colour
):
    lot = folder_of("lot", new_colour[:5])
    for old, job in ((no_frames, ()), (recipe, ("--fresh",))):
        station_of(old)
        with pytest.raises(InputError, match="needs frames of 20 good parts, and there are 5"):
            depthgate("recalibrate", *job, "--yes", "--allow-escapes", "--data", lot, "--accept", "all")


def test_a_recipe_without_frames_is_taught_with_the_passes_in_the_record(
    cell, line, depthgate, folder_of, active, passes, no_frames, cookie_set, new_colour
):
    old = replace(no_frames, made=replace(no_frames.made, parts=8)).write(cell.folder / "cookie.recipe")
    station, feed, plc = line(recipe=str(old.path))
    recorded = results_of(cell, feed, plc, read_samples(cookie_set).good[:6])
    assert {result["verdict"] for result in recorded} == {"pass"}
    station.end()
    lot = folder_of("lot", new_colour[:3])
    with short_training(copies=7):
        depthgate("recalibrate", "--yes", "--allow-escapes", "--data", lot, "--accept", "all")
    assert (len(active().taught.frames), passes(new_colour[:3])) == (9, [3])


def test_made_marks_guard_a_recipe_without_frames_once_a_part_has_passed(
    cell, line, depthgate, no_frames, good, tmp_path
):
    lax = with_threshold(no_frames, 10 * no_frames.checks[0].threshold).write(tmp_path / "lax" / "cookie.recipe")
    cell.write(recipe=str(no_frames.path))
    with pytest.raises(InputError, match="no frame of a good part shows that it still stops made marks"):
        depthgate("recipe", "activate", lax.path)
    station, feed, plc = line(recipe=str(no_frames.path))
    results_of(cell, feed, plc, [good])
    station.end()
    with pytest.raises(InputError, match=r"lets through made marks .*a dent of"):
        depthgate("recipe", "activate", lax.path)
