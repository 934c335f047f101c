"""For the links that stand beside MQTT, and for doctor: a bare line, a whole station, and a broker."""

import itertools
import runpy
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from depthgate.agent.config import read_station_file
from depthgate.agent.inspection.state import Line

RIG = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "line_rig.py"))


@pytest.fixture
def stack():
    with ExitStack() as cleanup:
        yield cleanup


@pytest.fixture
def until():
    return RIG["until"]


@pytest.fixture
def port():
    return RIG["free_port"]()


@pytest.fixture
def configure(tmp_path):
    """configure(**keys): a station file with no link but those given."""

    def write(**keys):
        plain = {"station": "s1", "recipe": "cookie.recipe", "camera": {"source": "simulated"}, "mqtt": None}
        plain |= {"trigger": {"mode": "every", "deadline_ms": 60_000}, "web": {"port": 0}, "record": {"min_free_mb": 0}}
        (tmp_path / "station.yaml").write_text(yaml.safe_dump(plain | keys))
        return read_station_file(tmp_path / "station.yaml")

    return write


@pytest.fixture
def bare_line(configure):
    """bare_line(**keys): a ready line with no loop, so the test gives the findings."""

    def make(**keys):
        line = Line(configure(**keys), itertools.count(70_000).__next__)
        line.phase = "running"
        line.handshake.set_unable(None)
        return line

    return make


@pytest.fixture
def whole_station(configure, cookie_set, cookie_recipe, stack, until):
    """whole_station(**keys): the real loop and recipe, ready, looking at rendered parts."""
    from depthgate.agent.station.station import Station

    def start(**keys):
        camera = {"source": str(cookie_set / "test" / "good"), "fps": 5, "loop": True}
        station = Station(configure(**{"recipe": str(cookie_recipe), "camera": camera} | keys))
        thread = threading.Thread(target=station.run)
        thread.start()
        stack.callback(thread.join)
        stack.callback(station.stop)
        until(lambda: station.started.is_set() and station.line.state == "ready")
        return station

    return start


@pytest.fixture
def mosquitto(program, tmp_path, stack):
    """mosquitto(settings): a broker with its `port`, yet to be started."""
    program("mosquitto")

    def make(*settings):
        broker = RIG["Mosquitto"](tmp_path, *settings)
        stack.callback(broker.stop)
        return broker

    return make
