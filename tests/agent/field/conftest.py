"""The station's own fixtures, and its command line in this process."""

import os
import runpy
from pathlib import Path

import pytest
from typer.testing import CliRunner

from depthgate.agent.cli.main import app
from depthgate.agent.recipes import recalibration as recalibrate
from depthgate.agent.recipes import refit as lessons
from depthgate.calibration.revision.renew import with_threshold
from depthgate.models.recipe import Recipe

STATION = runpy.run_path(str(Path(__file__).parents[1] / "station" / "conftest.py"))
bare_cell, cell = STATION["bare_cell"], STATION["cell"]


@pytest.fixture
def depthgate(bare_cell, monkeypatch):
    """depthgate("recipe", "list"): what it prints for the cell's station. It raises what the command raises."""
    for module in (lessons, recalibrate):  # a priority, once lowered, would stay so for every later test
        monkeypatch.setattr(module, "give_way", lambda *_, **__: None)
    umask = os.umask(0o022)

    def call(*words, config=True):
        words = [*map(str, words), *["--config", str(bare_cell.path)] * config]
        outcome = CliRunner().invoke(app, words, catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.output
        return outcome.output

    yield call
    os.umask(umask)


@pytest.fixture(scope="session")
def recipe(cookie_recipe):
    return Recipe.read(cookie_recipe)


@pytest.fixture
def revision(recipe, tmp_path):
    """revision("name", factor): the path of the cookie recipe with its threshold multiplied."""

    def write(name, factor):
        changed = with_threshold(recipe, recipe.checks[0].threshold * factor)
        return changed.write(tmp_path / f"times {factor}" / f"{name}.recipe").path

    return write


@pytest.fixture(scope="session")
def good(photo):
    return photo(("cookie", "good", 0, 0, 30), seed=1)


@pytest.fixture(scope="session")
def bad(photo):
    return photo(("cookie", "hole", 0, 0, 30), seed=2)


@pytest.fixture
def line(cell, cookie_recipe, good):
    """line(**keys): a ready station in `plc` mode that is shown a good cookie; its camera, and a PLC."""

    def start(**keys):
        plc, feed = cell.plc(), cell.Feed(good)
        station = cell.run(
            camera=feed, **{"recipe": str(cookie_recipe), "record": {"min_free_mb": 0, "pass_every": 1}} | keys
        )
        cell.until(lambda: station.line.phase == "running", 120)
        cell.until(lambda: plc.payloads["status"])
        return station, feed, plc

    return start
