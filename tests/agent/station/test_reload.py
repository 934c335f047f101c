"""Recipes that come by the station file: a replaced file or a changed `recipe` key, at a reload or a start."""

import shutil
from dataclasses import replace

import pytest

from depthgate.agent.config import read_station_file
from depthgate.agent.record import audit, query
from depthgate.agent.service.doctor import examine
from depthgate.models.errors import InputError
from depthgate.models.recipe import MadeFor, Recipe

from line_rig import until

RECORD = {"min_free_mb": 0, "pass_every": 1}


@pytest.fixture
def file(cell, cookie_recipe):
    """The station's own recipe file, which the test may replace."""
    return shutil.copy(cookie_recipe, cell.folder / "cookie.recipe")


def put(source, file):
    """Replace a recipe file, and return its new sha."""
    return Recipe.peek(shutil.copy(source, file))["sha"]


def serves(station, sha):
    until(lambda: station.state.recipe.sha == sha)
    return True


def refusal(station):
    """Reload, and return the alarm that it raises."""
    station.state.alarms.clear("config")
    station.reload(station.state.config.state_dir.with_name("station.yaml"))
    return until(lambda: station.state.status().alarms.get("config"))


def doctors_word(cell):
    return next(diagnosis for diagnosis in examine(read_station_file(cell.path)) if diagnosis.check == "recipe")


def mark_bad(cell, depthgate, feed, plc, bad):
    feed.shows = bad
    result = plc.ask("bad")
    until(lambda: (query.by_id(cell.folder / "state/record", result["id"]) or {}).get("picture"))
    depthgate("mark", result["id"], "bad")


def test_a_replaced_file_that_passes_a_known_bad_part_serves_after_neither_a_reload_nor_a_restart(
    cell, line, depthgate, file, revision, recipe, bad
):
    station, feed, plc = line(recipe=str(file))
    mark_bad(cell, depthgate, feed, plc, bad)
    lax = put(revision("cookie", 1000), file)
    refused = refusal(station)
    assert "cookie.recipe: it lets through 1 known bad part" in refused
    assert "it lets through made marks" in refused
    assert plc.ask("a")["verdict"] == "reject"
    until(lambda: audit.entries(cell.folder / "state")[-1]["action"] == "reload refused")
    station.end()

    station, feed, plc = line(recipe=str(file))
    feed.shows = bad
    assert "lets through 1 known bad part" in station.state.status().alarms["config"]
    assert until(lambda: plc.ask("b")["verdict"] == "reject")
    assert station.state.recipe.sha == recipe.sha
    depthgate("recipe", "activate", file, "--allow-escapes")
    assert plc.ask("c")["recipe_sha"] == lax


def test_a_reload_refuses_a_recipe_for_another_camera(line, file, recipe, good):
    station, feed, plc = line(recipe=str(file))
    feed.shows = replace(good, camera_serial="0456", origin="RealSense 0456")
    until(lambda: station.state.frames.latest().camera_serial)
    for other, cause in (
        (replace(recipe, view=replace(recipe.view, size=(848, 480))), "made for 848x480"),
        (replace(recipe, camera=MadeFor("0123")), "this is RealSense 0456, but cookie was made for 0123"),
    ):
        other.write(file)
        assert cause in refusal(station)
        result = plc.ask("a")
        assert (result["verdict"], result["recipe_sha"]) == ("pass", recipe.sha)


@pytest.mark.parametrize("activated_as", ["cookie", "second"])
def test_a_file_that_is_replaced_after_an_activation_serves_from_the_next_reload_or_start(
    cell, line, depthgate, file, revision, activated_as
):
    station, _, plc = line(recipe=str(file))
    depthgate("recipe", "activate", revision(activated_as, 0.99))
    assert doctors_word(cell).level == "ok"
    second = put(revision("cookie", 0.98), file)
    assert f"{file} was replaced" in doctors_word(cell).found
    station.reload(cell.path)
    assert serves(station, second)
    assert plc.ask("a")["recipe_sha"] == second
    until(lambda: doctors_word(cell).level == "ok")
    station.end()

    third = put(revision("cookie", 0.97), file)
    assert doctors_word(cell).level == "warning"
    station, _, _ = line(recipe=str(file))
    assert station.state.recipe.sha == third
    depthgate("recipe", "rollback")
    station.end()
    station, _, _ = line(recipe=str(file))  # the rollback is later than the file, so it holds
    assert station.state.recipe.sha == second


def test_a_changed_recipe_key_holds_after_an_activation(cell, line, depthgate, file, revision):
    station, _, plc = line(recipe=str(file))
    depthgate("recipe", "activate", revision("cookie", 0.99))
    wafer = revision("wafer", 0.98)
    station.reload(cell.write(recipe=str(wafer), record=RECORD))
    assert serves(station, Recipe.peek(wafer)["sha"])
    assert plc.ask("a")["recipe"] == "wafer"


def test_a_replaced_file_does_not_end_the_run_of_the_plcs_product_and_serves_when_that_asks_for_it(
    cell, line, depthgate, file, revision
):
    keys = {"recipe": str(file), "changeover": {"source": "mqtt", "recipes": {2: str(revision("wafer", 0.98))}}}
    station, _, plc = line(**keys)
    depthgate("recipe", "activate", revision("cookie", 0.99))
    plc.send("cmd/recipe", "wafer")
    assert plc.json("cmd/reply", 1)[-1]["ok"]
    station.end()
    new = put(revision("cookie", 0.97), file)
    station, _, plc = line(**keys)
    assert (station.state.recipe.name, doctors_word(cell).level) == ("wafer", "warning")
    plc.send("cmd/recipe", "cookie")
    assert plc.json("cmd/reply", 1)[-1]["recipe_sha"] == new


def test_a_damaged_replacement_leaves_the_activated_recipe_in_use_under_an_alarm(cell, line, depthgate, file, revision):
    cell.write(recipe=str(file))
    activated = revision("cookie", 0.99)
    depthgate("recipe", "activate", activated)
    file.write_bytes(b"cut short")
    station, _, plc = line(recipe=str(file))
    assert "cookie.recipe: not a depthgate recipe" in station.state.status().alarms["config"]
    assert plc.ask("a")["recipe_sha"] == Recipe.peek(activated)["sha"]
    with pytest.raises(InputError, match="not a depthgate recipe"):
        depthgate("recipe", "activate", file)
