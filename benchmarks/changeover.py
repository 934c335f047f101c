"""What a recalibration and changes of recipe cost a running station, on the simulated belt at 30 frames a second.

python benchmarks/changeover.py RECIPE recalibrate   latency before and during `depthgate recalibrate`
python benchmarks/changeover.py RECIPE swaps         lost parts and memory over 100 swaps, and damaged recipes

The station is a process of its own. Its frames are rendered beforehand, so that rendering takes none of its time.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import yaml
from rigs.line_rig import Plc, scratch_broker, station_keys, until

from depthgate.agent.config import read_station_file
from depthgate.agent.config.camera import CameraSettings
from depthgate.agent.service.client import StationClient
from depthgate.agent.simulator.conveyor import Conveyor
from depthgate.calibration.revision.renew import with_threshold
from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe

DEPTHGATE = Path(sys.executable).with_name("depthgate")
PARTS = 45  # on the belt, which then starts again
ROUNDS = 5


def belt():
    return Conveyor(CameraSettings(source="simulated", simulated={"parts": PARTS, "defect_rate": 0, "seed": 7}))


def serve(file, fps):
    """The station's process: its frames wait in memory, as a camera's would."""
    from depthgate.agent.cameras.playback import Playback
    from depthgate.agent.station.station import Station

    frames = [replace(frame, name=str(number)) for number, frame in enumerate(belt())]
    Station(read_station_file(file), camera=Playback(frames, fps, loop=True)).run()


@contextmanager
def running(recipe, fps, deadline_ms):
    with scratch_broker() as (folder, broker):
        camera, trigger = {"source": "simulated", "fps": fps}, {"mode": "free", "deadline_ms": deadline_ms}
        (file := folder / "station.yaml").write_text(
            yaml.safe_dump(station_keys(recipe, broker.port, camera, trigger=trigger))
        )
        plc = Plc(broker.port, topics=["result"])
        with subprocess.Popen([sys.executable, __file__, file, "serve", "--fps", str(fps)]) as station:
            try:
                plc.json("result", 10, timeout_s=600)
                yield file, plc, station
            finally:
                station.terminate()
                plc.close()


def account(title, *spells):
    """Each result is matched to the part that was nearest to the spot in its frame."""
    conveyor, inspected, steps = belt(), [], []
    for results in spells:
        scored = [result for result in results if result["score"] is not None]
        inspected += scored
        steps += [(b - a) % PARTS for a, b in pairwise(conveyor.part_in(int(result["frame"])) for result in scored)]
    p50, p99 = np.percentile([result["age_ms"] for result in inspected], [50, 99])
    lost, parts = f"{sum(step - 1 for step in steps if step)} lost, {steps.count(0)} doubled", sum(map(len, spells))
    print(f"{title}: {parts} parts, {lost}, {parts - len(inspected)} faults; ms p50 {p50:.1f} p99 {p99:.1f}")
    return p99


def recalibrate(file, plc, station, count):
    """One recalibration sees too few parts for a p99, so several take turns with quiet spells."""
    command = [DEPTHGATE, "recalibrate", "--yes", "--parts", str(PARTS - 5), "--config", file]
    command += ["--accept", "all"]  # the belt carries only good parts
    quiet, busy = [], []
    for _ in range(ROUNDS):
        first = len(plc.payloads["result"])
        quiet.append(plc.json("result", first + count, timeout_s=600)[first:])
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        busy.append(plc.json("result")[first + len(quiet[-1]) :])
    usual, during = account("usual", *quiet), account(f"during {ROUNDS} recalibrations", *busy)
    print(f"p99 is {during / usual:.2f} times the usual")


def swaps(file, plc, station, count):
    client = StationClient.of(file)
    old = Recipe.read(client.store.active_file())
    new = client.store.add_new(with_threshold(old, old.checks[0].threshold * 0.99), old.name)
    first, resident_mb, took_s = len(plc.payloads["result"]), [], []
    for swap in range(count):
        heard, began_s = len(plc.payloads["result"]), time.monotonic()
        if swap % 2:
            client.roll_back()
        else:
            client.activate(new, allow_escapes=False)
        took_s.append(time.monotonic() - began_s)
        until(lambda heard=heard: len(plc.payloads["result"]) > heard + 1)
        resident_mb.append(int(Path(f"/proc/{station.pid}/statm").read_text().split()[1]) * 4096 / 1e6)
    account(f"{count} swaps of {np.median(took_s):.2f} s", plc.json("result")[first:])
    print("resident MB, by fifths:", [round(float(np.median(fifth))) for fifth in np.array_split(resident_mb, 5)])
    whole, serving = new.path.read_bytes(), client.ask("status")["status"]["recipe_sha"]
    for name, content in (("cut", whole[:-1000]), ("altered", whole[:-1] + bytes([whole[-1] ^ 1]))):
        (path := file.with_name(f"{name}.recipe")).write_bytes(content)
        with suppress(InputError):
            name = f"NOT REFUSED: {client.activate_file(path, old.name, allow_escapes=False)}"
        after = plc.json("result", len(plc.payloads["result"]) + 2)[-1]
        print(f"{name}: the old recipe serves on: {json.dumps(after['recipe_sha'] == serving)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("trial", choices=["recalibrate", "swaps", "serve"])
    parser.add_argument("--count", type=int, default=100, help="swaps, or parts in each quiet spell")
    parser.add_argument("--fps", type=float, default=30)
    parser.add_argument("--deadline-ms", type=float, default=500)
    asked = parser.parse_args()
    if asked.trial == "serve":
        serve(asked.recipe, asked.fps)
    else:
        with running(asked.recipe, asked.fps, asked.deadline_ms) as line:
            {"recalibrate": recalibrate, "swaps": swaps}[asked.trial](*line, asked.count)
