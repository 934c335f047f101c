"""Stations for tests: whole ones in a thread or a process, bare ones without a loop, and stand-ins for their parts."""

import itertools
import queue
import resource
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import yaml

from depthgate.agent.cameras import EndOfFrames
from depthgate.agent.config import read_station_file
from depthgate.agent.inspection.state import StationState
from depthgate.agent.plc import PROTOCOLS
from depthgate.agent.recipes.requests import ChangeRequests
from depthgate.agent.record.recorder import Recorder, open_ids
from depthgate.agent.service.commands import Commands
from depthgate.agent.station.port import StationPort
from depthgate.agent.station.station import Station
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.layout import Layout
from depthgate.models.geometry.parts import Part
from depthgate.models.maps import AnomalyMap
from depthgate.models.verdict import CheckScore, Finding, Reason
from depthgate.models.view import Detections

from line_rig import Mosquitto, Plc, free_port, until


@contextmanager
def short_training(copies=1):
    """Few steps, copies and made marks: for tests that are not about what a recipe detects."""
    with (
        mock.patch.multiple("depthgate.calibration.methods.crossmodal.head", LOCAL_STEPS=20, MAPPING_STEPS=20),
        mock.patch("depthgate.calibration.methods.copies.MAX_COPIES", copies),
        mock.patch("depthgate.calibration.revision.mark_trial.TRIES", 1),
        mock.patch("depthgate.calibration.marks.TRIES", 1),
    ):
        yield


def stand_in_recipe(view, name="stand-in"):
    checks = [SimpleNamespace(threshold=1.0)]
    recipe = SimpleNamespace(name=name, sha="00", view=view, checks=checks, watches=(), needs_label=False, camera=None)
    recipe.measurements = ()
    recipe.conformed = lambda frame: frame
    return recipe


class StandIn:
    """An inspector for faults that are not about the model. Pixel n of the top row is part n: 1 good, 2 bad.

    It hangs while `going` is clear, and sets `hanging` once it does.
    """

    runtime = "stand-in"

    def __init__(self, takes_s=0.0, name="stand-in"):
        view = SimpleNamespace(region=Window(0, 0, 640, 480), spot_px=(320, 240), limits=None, size=(16, 16), lens=None)
        view.scene = SimpleNamespace(has_parts=True, fixed_places=0, why_not_followed=None, conclude=list)
        view.layout, view.stray_px, view.step_mm, view.belt, view.uses_depth = Layout(), 0, None, None, False
        self.recipe = stand_in_recipe(view, name)
        self.takes_s, self.going, self.hanging = takes_s, threading.Event(), threading.Event()
        self.going.set()

    def detect(self, frame):
        places = np.flatnonzero(frame.colour[0, :, 0])
        return Detections(tuple(Part(320 + 100 * n, 240, 2500, Window(295 + 100 * n, 215, 50, 50)) for n in places))

    def judge(self, frame, parts):
        _pass_gate(self)
        time.sleep(self.takes_s)
        scores = [frame.colour[0, int(part.x_px - 320) // 100, 0] - 0.5 for part in parts]
        return [
            Finding(
                Reason.ANOMALY if score > 1 else Reason.OK,
                checks=(CheckScore("stand-in", score, 1.0),),
                map=AnomalyMap(np.full((28, 28), score, np.float32), np.eye(2, 3)),
            )
            for score in scores
        ]


def picture(*parts):
    """A frame for the StandIn."""
    colour = np.zeros((16, 16, 3), np.uint8)
    colour[0, : len(parts), 0] = parts
    return Frame(colour)


class Feed:
    """A camera that gives what the test puts in; or, with `shows`, that picture 100 times a second.

    It hangs while `going` is clear, and sets `hanging` once it does.
    """

    live, dropped = False, 0

    def __init__(self, shows=None, paced=True):
        self.shows, self.paced = shows, paced
        self.going, self.hanging = threading.Event(), threading.Event()
        self._frames, self._numbers = queue.Queue(), itertools.count()
        self.going.set()

    def put(self, *frames):
        for frame in frames:
            self._frames.put(frame)
        return self

    def read(self, timeout_s):
        _pass_gate(self)
        try:
            frame = self._frames.get(timeout=0.01 if self.shows else timeout_s)
        except queue.Empty:
            frame = self.shows
        if frame is EndOfFrames:
            raise EndOfFrames
        return frame and replace(frame, name=str(next(self._numbers)), exposed_s=time.monotonic())

    def close(self):
        pass


def _pass_gate(stand_in):
    if not stand_in.going.is_set():
        stand_in.hanging.set()
        stand_in.going.wait()


class ThreadedStation(Station):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.thread = threading.Thread(target=self.run, daemon=True)
        self.thread.start()

    def end(self):
        self.stop()
        self.thread.join(30)


class BareStation:
    """A ready station with no loop, camera or recipe, so the test gives the findings."""

    def __init__(self, config, record=False, count_parts=lambda frame: 1):
        """Without a record, ids start at 70,000, which takes more than 16 bits."""
        self._cleanup, self.backlog = ExitStack(), None
        ids = open_ids(config.state_dir) if record else None
        next_id = ids.take if ids else itertools.count(70_000).__next__
        self.state = state = StationState(config, config.recipe.stem, next_id)
        self.requests = ChangeRequests(state.handshake, state.alarms)
        self.commands = Commands(state, self.requests)
        state.phase = "running"
        state.handshake.set_station_fault(None)
        if ids:
            recorder = Recorder(config, state.events, state.alarms, ids, count_parts)
            self.backlog = self._cleanup.enter_context(closing(recorder)).backlog

    def port(self, protocol):
        return self._cleanup.enter_context(closing(StationPort(protocol, self.state, self.requests, self.backlog)))

    def open_link(self, protocol):
        link = PROTOCOLS[protocol].open(self.state.config, self.port(protocol), 0)
        return self._cleanup.enter_context(closing(link))

    def close(self):
        self._cleanup.close()


class Cell:
    """A broker, a PLC and stations, all ended with the test."""

    StandIn, Feed, picture, until = StandIn, Feed, staticmethod(picture), staticmethod(until)
    free_port = staticmethod(free_port)

    def __init__(self, folder):
        self.folder, self.path, self.broker, self.endings = folder, folder / "station.yaml", None, []

    def start_broker(self, *settings):
        self.broker = Mosquitto(self.folder, *settings).start()
        self.endings.insert(0, self.broker.stop)
        return self.broker

    def plc(self, port=None, **options):
        plc = Plc(port or self.broker.port, **options)
        self.endings.append(plc.close)
        return plc

    def write(self, mode="plc", trigger=(), mqtt=(), **keys):
        """Deadlines are long unless the test is about them, since the machine may be busy."""
        keys = {
            "station": "line1",
            "recipe": "stand-in.recipe",
            "camera": {"source": "simulated", "lost_after_s": 600},
            "trigger": {"mode": mode, "deadline_ms": 20_000, **dict(trigger)},
            "mqtt": None if mqtt is None else {"port": self.broker and self.broker.port, **dict(mqtt)},
            "record": {"min_free_mb": 0},
            "web": {"port": 0},
        } | keys
        self.path.write_text(yaml.safe_dump(keys))
        return self.path

    def run(self, mode="plc", inspector=None, camera=None, **keys):
        """In a thread. `camera` is a Feed or a section of the station file; without one, a good part is in view.

        With no `recipe` key, it has the stand-in inspector.
        """
        if isinstance(camera, dict):
            keys["camera"], feed = camera, None
        else:
            feed = camera or Feed(picture(1))
        if inspector is None and "recipe" not in keys:
            inspector = StandIn()
        station = ThreadedStation(read_station_file(self.write(mode, **keys)), inspector, feed)
        self.endings.append(station.end)
        assert station.started.wait(30)
        return station

    def spawn(self, *arguments, **options):
        command = [Path(sys.executable).with_name("depthgate"), *arguments, "--config", self.path]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
        self.endings.append(lambda: (process.kill(), process.communicate()))
        return process

    @staticmethod
    def resident_mb():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def after_turns(station, count=2):
    """Wait until the loop has read from its camera, and dealt with that, so many more times."""
    heartbeat = station.state.handshake.heartbeat
    until(lambda: station.state.handshake.heartbeat >= heartbeat + count)
