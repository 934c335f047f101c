"""The station's side of a watch. The model is a stand-in whose log-odds are the picture's grey level less 100."""

import threading
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest

from depthgate.agent.inspection.pipeline import Pipeline
from depthgate.agent.record.process import process_events
from depthgate.models.frame import Frame
from depthgate.models.methods.stead.check import Settings
from depthgate.models.runtimes import Engine

from station_rig import StandIn

SETTINGS = Settings("image", "fast", (), 1, 2, fps=10, frame=(16, 16), region=(0, 0, 16, 16), picture=(48, 48))


def grey(level, height=16):
    colour = np.full((height, 16, 3), level, np.uint8)
    colour[0] = 0
    colour[0, 0] = 1  # a good part
    return Frame(colour)


class Watching(StandIn):
    def __init__(self):
        super().__init__()
        self.recipe.watches = (SimpleNamespace(method="stead", settings=asdict(SETTINGS), threshold=5.0),)
        self.watch_engines = [Engine("cpu", {1: self._graph})]
        self.watch_going, self.offset = threading.Event(), -100.0
        self.watch_going.set()

    def _graph(self, inputs, explain):
        self.watch_going.wait()
        picture, _, before, past = inputs
        return picture[:, 24, 24, 0] + self.offset, before, past[:, 0]


@pytest.fixture
def watched(cell):
    plc, feed, inspector = cell.plc(), cell.Feed(grey(0)), Watching()
    station = cell.run(inspector=inspector, camera=feed)
    plc.status("ready")
    yield SimpleNamespace(plc=plc, feed=feed, inspector=inspector, station=station)
    inspector.watch_going.set()


def test_an_event_raises_and_clears_an_alarm_that_stops_no_part(cell, watched):
    plc = watched.plc
    watched.feed.shows = grey(120)
    assert plc.status(alarm="process")["state"] == "ready"
    assert plc.ask("1")["verdict"] == "pass"
    watched.feed.shows = grey(0)
    raised, cleared = plc.json("process", 2)
    assert (raised["state"], cleared["state"], cleared["id"]) == ("raised", "cleared", raised["id"])
    assert (cleared["peak_score"], cleared["threshold"], cleared["simulated"]) == (21, 5, True)
    cell.until(lambda: not plc.status()["alarms"])
    (event,) = cell.until(lambda: [event for event in process_events(cell.folder / "state") if event.clip])
    assert {"state": "cleared", **asdict(event)} == cleared


def test_a_watch_that_hangs_delays_no_verdict_and_its_drops_are_counted(cell, watched):
    watched.inspector.watch_going.clear()
    cell.until(lambda: watched.station.state.events.drops()["watch"])
    assert watched.plc.ask("1")["verdict"] == "pass"


def test_a_watch_that_cannot_score_says_so(cell, watched):
    alarms = watched.station.state.status
    watched.feed.shows = grey(0, height=8)
    cell.until(lambda: "another shape" in alarms().alarms.get("watch", ""))
    watched.inspector.offset, watched.feed.shows = np.nan, grey(0)
    cell.until(lambda: "no finite score" in alarms().alarms.get("watch", ""))
    watched.inspector.offset = -100.0
    cell.until(lambda: not alarms().alarms)


@pytest.mark.parametrize("by", ["another recipe", "a stop"])
def test_an_alarm_ends_with_its_watch(cell, watched, by):
    watched.feed.shows = grey(120)
    watched.plc.json("process", 1)
    if by == "a stop":
        watched.station.end()
    else:
        watched.station._swap(watched.station.state.config, Pipeline(StandIn(), 0))
    assert watched.plc.json("process", 2)[1]["state"] == "cleared"
    assert cell.until(lambda: process_events(cell.folder / "state")[0].clip)
