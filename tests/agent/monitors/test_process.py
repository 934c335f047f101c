"""The station's side of a watch. The model is a stand-in whose log-odds are the picture's grey level less 100."""

import threading
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pytest

from depthgate.agent.config.record import RecordSettings
from depthgate.agent.record.process import ProcessEvent, ProcessRecord, clip_jpegs, process_events
from depthgate.calibration.datasets.images import encoded
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.methods.stead.check import Settings
from depthgate.models.runtimes import Engine

SETTINGS = Settings("image", "fast", (), 1, 2, fps=10, frame=(16, 16), region=(0, 0, 16, 16), picture=(48, 48))


def grey(level, height=16):
    colour = np.full((height, 16, 3), level, np.uint8)
    colour[0] = 0
    colour[0, 0] = 1  # a good part
    return Frame(colour)


class Watching(Inspector):
    def __init__(self, judge):
        spec = SimpleNamespace(method="stead", settings=asdict(SETTINGS), threshold=5.0)
        self.recipe = SimpleNamespace(**vars(judge.recipe) | {"watches": (spec,)})
        self.detect, self.judge, self.runtime = judge.detect, judge.judge, judge.runtime
        self.watch_engines, self.going, self.offset = [Engine("cpu", {1: self._graph})], threading.Event(), -100.0
        self.going.set()

    def _graph(self, inputs):
        self.going.wait()
        picture, _, before, past = inputs
        return picture[:, 24, 24, 0] + self.offset, before, past[:, 0]


@pytest.fixture
def watched(cell):
    plc, feed, inspector = cell.plc(), cell.Feed(grey(0)), Watching(cell.StandIn())
    station = cell.run(inspector=inspector, camera=feed)
    plc.status("ready")
    yield SimpleNamespace(plc=plc, feed=feed, inspector=inspector, station=station)
    inspector.going.set()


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
    watched.inspector.going.clear()
    cell.until(lambda: watched.station.line.events.drops()["watch"])
    assert watched.plc.ask("1")["verdict"] == "pass"


def test_a_watch_that_cannot_score_says_so(cell, watched):
    alarms = watched.station.line.status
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
        watched.station._announce(cell.StandIn())
    assert watched.plc.json("process", 2)[1]["state"] == "cleared"
    assert cell.until(lambda: process_events(cell.folder / "state")[0].clip)


def test_the_oldest_clips_yield_to_the_quota_and_their_events_stay(tmp_path):
    noise = encoded(np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8), ".jpg")
    event, drops = ProcessEvent("", "line1", "", "", "0", 9, 5, "cookie", "00", True), []
    record = ProcessRecord(tmp_path, RecordSettings(quota_mb=2, min_free_mb=0), lambda: drops.append(1))
    for number in range(6):
        record.keep(replace(event, id=str(number)), [noise] * 4, 7.5)
    record.keep(replace(event, id="6"), [noise] * 40, 7.5)  # larger than all the room
    record.close()
    events = process_events(tmp_path)
    assert [event.id for event in events] == list("6543210")
    assert [len(clip_jpegs(event)) for event in events[:2] + events[-1:]] == [0, 4, 0]
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.avi")) <= 200_000
    assert drops == [1]
