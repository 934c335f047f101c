"""Fixtures for the agent's tests. The rigs behind them are in tests/rigs."""

import gc
import os
from contextlib import ExitStack, closing

import pytest
import yaml
from typer.testing import CliRunner

from depthgate.agent.cli.main import app
from depthgate.agent.config import read_station_file
from depthgate.agent.recipes import priority
from depthgate.calibration.revision.renew import with_threshold
from depthgate.models.recipe import Recipe

from line_rig import Mosquitto, free_port, until
from software_camera import SoftwareCamera
from station_rig import BareStation, Cell, ThreadedStation


@pytest.fixture
def stack():
    with ExitStack() as cleanup:
        yield cleanup


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def software_camera():
    """software_camera(frame, serial="0123", fps=30).plug().show(frame); then `source: realsense` opens it."""
    cameras = []

    def make(like, **options):
        cameras.append(SoftwareCamera(like, **options))
        return cameras[-1]

    yield make
    for camera in cameras:
        camera.close()
    gc.collect()  # a handle that is left keeps the device attached for the next test


@pytest.fixture
def mosquitto(program, tmp_path, stack):
    """mosquitto(settings): a broker with its `port`, yet to be started."""
    program("mosquitto")

    def make(*settings):
        broker = Mosquitto(tmp_path, *settings)
        stack.callback(broker.stop)
        return broker

    return make


# Stations with no link but those that the test gives


@pytest.fixture
def configure(tmp_path):
    """configure(**keys): the station file."""

    def write(**keys):
        plain = {"station": "s1", "recipe": "cookie.recipe", "camera": {"source": "simulated"}, "mqtt": None}
        plain |= {"trigger": {"mode": "every", "deadline_ms": 60_000}, "web": {"port": 0}, "record": {"min_free_mb": 0}}
        (tmp_path / "station.yaml").write_text(yaml.safe_dump(plain | keys))
        return read_station_file(tmp_path / "station.yaml")

    return write


@pytest.fixture
def bare_station(configure, stack):
    """bare_station(**keys): a BareStation."""
    return lambda **keys: stack.enter_context(closing(BareStation(configure(**keys))))


@pytest.fixture
def whole_station(configure, cookie_set, cookie_recipe, stack):
    """whole_station(**keys): the real loop and recipe, ready, looking at rendered parts."""

    def start(**keys):
        camera = {"source": str(cookie_set / "test" / "good"), "fps": 5, "loop": True}
        station = ThreadedStation(configure(**{"recipe": str(cookie_recipe), "camera": camera} | keys))
        stack.callback(station.end)
        until(lambda: station.started.is_set() and station.state.current == "ready")
        return station

    return start


# Stations in a cell, with a broker and a PLC


@pytest.fixture
def bare_cell(tmp_path, program):
    """A Cell whose broker is not started."""
    program("mosquitto")
    cell = Cell(tmp_path)
    yield cell
    for end in reversed(cell.endings):
        end()


@pytest.fixture
def cell(bare_cell):
    bare_cell.start_broker()
    return bare_cell


@pytest.fixture
def line(cell, cookie_recipe, good):
    """line(**keys): a running station in `plc` mode that is shown a good cookie; its camera, and a PLC."""

    def start(**keys):
        plc, feed = cell.plc(), cell.Feed(good)
        keys = {"recipe": str(cookie_recipe), "record": {"min_free_mb": 0, "pass_every": 1}} | keys
        station = cell.run(camera=feed, **keys)
        until(lambda: station.state.phase == "running", 120)
        until(lambda: plc.payloads["status"])
        return station, feed, plc

    return start


@pytest.fixture
def depthgate(bare_cell, monkeypatch):
    """depthgate("recipe", "list"): what it prints for the cell's station. It raises what the command raises."""
    for name in ("lower", "lower_to_idle"):  # a priority, once lowered, would stay so for every later test
        monkeypatch.setattr(priority, name, lambda *_: None)
    umask = os.umask(0o022)

    def call(*words, config=True):
        if config:
            words = (*words, "--config", bare_cell.path)
        outcome = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.output
        return outcome.output

    yield call
    os.umask(umask)


# The cookie recipe and its parts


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
