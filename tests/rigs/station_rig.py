"""Stations in a thread or a process, against a real Mosquitto."""

import itertools
import queue
import resource
import runpy
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from depthgate.agent.cameras import EndOfFrames
from depthgate.agent.config import read_station_file
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.maps import AnomalyMap
from depthgate.models.verdict import CheckScore, Finding, Reason
from depthgate.models.view import Detections

RIG = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "line_rig.py")))


class StandIn:
    """An inspector for faults that are not about the model. Pixel n of the top row is part n: 1 good, 2 bad."""

    runtime = "stand-in"

    def __init__(self, takes_s=0.0):
        view = SimpleNamespace(region=Window(0, 0, 640, 480), spot_px=(320, 240), limits=None)
        view.scene = SimpleNamespace(kind="belt", conclude=list)
        view.at_the_spot = lambda part: part.x_px == 320
        view.size, view.lens, view.tiles = (16, 16), None, 1
        self.recipe = SimpleNamespace(
            name="stand-in", sha="00", view=view, checks=["stand-in"], watches=(), needs_label=False
        )
        self.takes_s, self.going = takes_s, threading.Event()
        self.going.set()

    def detect(self, frame):
        places = np.flatnonzero(frame.colour[0, :, 0])
        return Detections(tuple(Part(320 + 100 * n, 240, 2500, Window(295 + 100 * n, 215, 50, 50)) for n in places))

    def judge(self, frame, parts):
        self.going.wait()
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
    colour = np.zeros((16, 16, 3), np.uint8)
    colour[0, : len(parts), 0] = parts
    return Frame(colour)


class Feed:
    """A camera that gives what the test puts in; or, with `shows`, that picture 100 times a second."""

    live, dropped = False, 0

    def __init__(self, shows=None, paced=True):
        self.shows, self.paced, self.going = shows, paced, threading.Event()
        self._frames, self._numbers = queue.Queue(), itertools.count()
        self.going.set()

    def put(self, *frames):
        for frame in frames:
            self._frames.put(frame)
        return self

    def read(self, timeout_s):
        self.going.wait()
        try:
            frame = self._frames.get(timeout=0.01 if self.shows else timeout_s)
        except queue.Empty:
            frame = self.shows
        if frame is EndOfFrames:
            raise EndOfFrames
        return frame and Frame(**vars(frame) | {"name": str(next(self._numbers)), "exposed_s": time.monotonic()})

    def close(self):
        pass


class Cell:
    """A broker, a PLC and stations, all ended with the test."""

    StandIn, Feed, picture, until = StandIn, Feed, staticmethod(picture), staticmethod(RIG.until)
    free_port = staticmethod(RIG.free_port)

    def __init__(self, folder):
        self.folder, self.path, self.broker, self.endings = folder, folder / "station.yaml", None, []

    def start_broker(self, *settings):
        self.broker = RIG.Mosquitto(self.folder, *settings).start()
        self.endings.insert(0, self.broker.stop)
        return self.broker

    def plc(self, port=None, **options):
        plc = RIG.Plc(port or self.broker.port, **options)
        self.endings.append(plc.close)
        return plc

    def write(self, mode="plc", trigger=(), mqtt=(), **keys):
        """Deadlines are long unless the test is about them, since the machine may be busy."""
        keys = {
            "station": "line1",
            "recipe": "none.recipe",
            "camera": {"source": "simulated", "lost_after_s": 600},
            "trigger": {"mode": mode, "deadline_ms": 20_000, **dict(trigger)},
            "mqtt": None if mqtt is None else {"port": self.broker and self.broker.port, **dict(mqtt)},
            "record": {"min_free_mb": 0},
            "web": {"port": 0},
        } | keys
        self.path.write_text(yaml.safe_dump(keys))
        return self.path

    def run(self, mode="plc", inspector=None, camera=None, **keys):
        """In a thread. With no recipe it has the stand-in inspector, and with no camera section a good part."""
        from depthgate.agent.station.station import Station

        source = camera if isinstance(camera, Feed) else None if camera else Feed(picture(1))
        keys |= {"camera": camera} if isinstance(camera, dict) else {}
        inspector = inspector or (None if "recipe" in keys else StandIn())
        station = Station(read_station_file(self.write(mode, **keys)), inspector, source)
        station.thread = threading.Thread(target=station.run, daemon=True)
        station.end = lambda: (station.stop(), station.thread.join(30))
        station.thread.start()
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


@pytest.fixture
def bare_cell(tmp_path, program):
    program("mosquitto")
    cell = Cell(tmp_path)
    yield cell
    for end in reversed(cell.endings):
        end()


@pytest.fixture
def cell(bare_cell):
    bare_cell.start_broker()
    return bare_cell
