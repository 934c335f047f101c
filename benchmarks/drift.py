"""Drift alarms on the simulated belt, through a whole station.

python benchmarks/drift.py RECIPE steady [--parts 5000]   which alarms come while nothing changes
python benchmarks/drift.py RECIPE light [--parts 200]     dim and tint until false rejects rise; then `recalibrate`

`depthgate recalibrate` makes a RECIPE for this belt, given a station file with `source: simulated`.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import yaml
from rigs.line_rig import until

from depthgate.agent.cameras.playback import Playback
from depthgate.agent.config import read_station_file
from depthgate.agent.config.camera import CameraSettings
from depthgate.agent.monitors.drift import DRIFT_ALARMS
from depthgate.agent.simulator.conveyor import Conveyor
from depthgate.agent.station.station import Station
from depthgate.models.verdict import Verdict

STEP_GAINS = np.array([0.9985, 0.9975, 0.996])  # of red, green and blue, from one part to the next
WINDOW = 20  # parts, of which a quarter must be falsely rejected for that to count as a rise


class AtTheSpot(Conveyor):
    """Only the frame in which each part is inspected, which halves the time of a long run."""

    def _tiles_in_view(self):
        for entry in self._row():
            tile, y_mm = self._light(entry)
            yield [(tile, entry.rng.uniform(-8, 8), y_mm)]


class Belt:
    """The simulated belt, whose parts and light can be changed while it runs."""

    def __init__(self, conveyor):
        self._conveyor = conveyor
        self.gains, self.period_s, self._next = np.ones(3), 0, None

    def carry(self, **settings):
        self._next = CameraSettings(source="simulated", simulated={"step_mm": 30, **settings})

    def __iter__(self):
        frames = iter(())
        while True:
            if (frame := next(frames, None)) is None:
                frames, self._next = iter(self._conveyor(until(lambda: self._next, 3600))), None
                continue
            time.sleep(self.period_s)
            yield replace(frame, colour=cv2.transform(frame.colour, np.diag(self.gains)))


class Rig:
    def __init__(self, folder, recipe, mode):
        keys = {"station": "line1", "recipe": str(recipe.absolute()), "camera": {"source": "simulated"}, "mqtt": None}
        keys |= {"trigger": {"mode": mode, "deadline_ms": 60_000}, "web": {"port": 0}, "record": {"quota_mb": 50}}
        self.file, self.results, self.alarms = folder / "station.yaml", [], {}
        self.belt = Belt(Conveyor if mode == "free" else AtTheSpot)
        self.file.write_text(yaml.safe_dump(keys))
        self.station = Station(read_station_file(self.file), camera=Playback(self.belt))
        self.thread = threading.Thread(target=self.station.run, daemon=True)
        self.thread.start()
        self.station.started.wait()
        self.station.state.events.listen("benchmark", self._hear)
        self.after_each = lambda: None

    def run(self, parts, **settings):
        """The share of these parts that passed."""
        first = len(self.results)
        self.belt.carry(parts=parts, **settings)
        while len(self.results) < first + parts:
            time.sleep(0.1)
        return np.mean(self.results[first:])

    def rates(self, title, parts):
        good, bad = self.run(parts, seed=1, defect_rate=0), self.run(parts // 2, seed=2, defect_rate=1)
        print(f"{title}: {1 - good:.1%} of {parts} good parts stopped, {bad:.1%} of {parts // 2} bad let through")

    def _hear(self, event):
        self.results.append(event.result.verdict is Verdict.PASS)
        for alarm, detail in self.station.state.alarms.active().items():
            if alarm in DRIFT_ALARMS:
                self.alarms.setdefault(alarm, (len(self.results), detail))
        self.after_each()


def steady(rig, parts):
    for done in range(0, parts, 500):
        rig.run(min(500, parts - done), seed=100 + done, defect_rate=0.05)
        passed = f"{np.mean(rig.results):.1%} passed"
        print(f"{len(rig.results)} parts, 5% of them bad; {passed}. Alarms: {rig.alarms or 'none'}", flush=True)


def light(rig, parts):
    rig.rates("before", parts)
    rig.run(40, seed=4, defect_rate=0)  # after the bad parts, which were rejects in a row
    began, risen = len(rig.results), []
    rig.alarms.clear()

    def dim():
        if not risen and np.mean(rig.results[-WINDOW:]) <= 0.75:
            risen.append(len(rig.results))
        elif not risen:
            rig.belt.gains = rig.belt.gains * STEP_GAINS

    rig.after_each = dim
    for seed in range(10, 20):
        if not risen:
            rig.run(50, seed=seed, defect_rate=0)
    rig.after_each = lambda: None
    print(f"false rejects rose after {risen[0] - began} parts, at gains {rig.belt.gains.round(2)}")
    for name, (at, detail) in rig.alarms.items():
        print(f"  {name} at {at - risen[0]:+} parts from then: {detail}")
    rig.rates("in that light", parts // 4)
    rig.belt.period_s, first = 1 / 30, len(rig.results)
    rig.belt.carry(parts=115, seed=5, defect_rate=0)
    command = [Path(sys.executable).with_name("depthgate"), "recalibrate", "--yes", "--config", rig.file]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as recalibrate:
        until(lambda: len(rig.results) >= first + 115, 3600)
    rig.belt.period_s = 0
    print(f"recalibrate ended with status {recalibrate.returncode}")
    rig.rates("after", parts)
    print("alarms now:", set(rig.station.state.status().alarms) - {"rejects_in_a_row"} or "none but for the bad parts")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("trial", choices=["steady", "light"])
    parser.add_argument("--parts", type=int)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        bench = Rig(Path(name), asked.recipe, "every" if asked.trial == "steady" else "free")
        steady(bench, asked.parts or 5000) if asked.trial == "steady" else light(bench, asked.parts or 200)
        bench.station.stop()
        bench.thread.join()
