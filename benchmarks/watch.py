"""A watch on the simulated line: how soon it flags events, its false alarms, and what it costs a station.

python benchmarks/watch.py line RECIPE [--seed 7] [--events 60] [--minutes 10] [--shrink 2]
python benchmarks/watch.py cost RECIPE [--seconds 30]
"""

import argparse
import itertools
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from depthgate.agent.cameras.playback import Playback
from depthgate.agent.config import StationFile
from depthgate.agent.config.camera import CameraSettings
from depthgate.agent.simulator.clips import FPS, spans
from depthgate.agent.simulator.conveyor import Conveyor
from depthgate.agent.station.station import Station
from depthgate.calibration.methods.stead.evaluate import Trace
from depthgate.models.inspector import Inspector
from depthgate.models.methods.stead.check import Settings
from depthgate.models.methods.stead.stream import FrameSampler, Latch, StreamScorer

KINDS = ("jam", "pile_up", "tumble", "debris")
QUIET_FRAMES = 130  # each alarm has cleared before the next event, or that one would count as flagged at once


def belt(**simulated):
    return Conveyor(CameraSettings(source="simulated", simulated=simulated))


def watched(inspector, shots):
    """The trace of these frames, uncompressed as a camera gives them, and their events."""
    spec = inspector.recipe.watches[0]
    settings = Settings.of(spec.settings)
    sampler, scorer, scored, kinds = FrameSampler(settings), StreamScorer(settings, inspector.watch_engines[0]), [], []
    for number, (frame, kind) in enumerate(shots):
        kinds.append(kind)
        if sampler.takes(number / FPS):
            scored.append((number, scorer.score(settings.picture_of(settings.seen(frame)), number / FPS)))
    marks, events = np.zeros(len(kinds), int), spans(kinds)
    for event, (_, first, last) in enumerate(events, 1):
        marks[first : last + 1] = event
    scored = [(number, score) for number, score in scored if score is not None]
    return Trace.of(scored, Latch(settings, spec.threshold), marks, FPS, False), events


def until_events(shots, count):
    """Up to two seconds after the end of that many events."""
    kinds = []
    for frame, kind in shots:
        kinds.append(kind)
        yield frame, kind
        if len(kinds) % FPS == 0 and len(found := spans(kinds)) >= count and len(kinds) - found[-1][2] > 2 * FPS:
            return


def line(inspector, options):
    same = {"seed": options.seed, "shrink": options.shrink, "family": options.family}
    print(f"threshold {inspector.recipe.watches[0].threshold:.2f}")
    if options.events:
        shots = belt(events=KINDS, event_every=QUIET_FRAMES, **same).with_events()
        trace, events = watched(inspector, until_events(shots, options.events))
        already = np.array([trace.alarm[first - 1] for _, first, _ in events])
        delays, kinds = np.where(already, np.inf, trace.delays_s()), np.array([kind for kind, _, _ in events])
        for kind in (*KINDS, "all"):
            of_kind = delays[(kinds == kind) | (kind == "all")]
            print(f"{kind}: {np.sum(of_kind <= 2)} of {len(of_kind)} within 2 s; median {np.median(of_kind):.2f} s")
        print(f"{already.sum()} began under an alarm and count as missed; {trace.false_alarms()} false alarms between")
    if options.minutes:
        shots = belt(events=("stop",), event_every=300, **same).with_events()
        trace, _ = watched(inspector, itertools.islice(shots, round(options.minutes * 60 * FPS)))
        highest = f"the highest score is {trace.scores.max():.2f}"
        print(
            f"{options.minutes:g} minutes with a stop about every 13 s: {trace.false_alarms()} false alarms; {highest}"
        )


def station_share(inspector, frames, seconds):
    """The share of one core that a whole station takes while these frames play at 30 a second, and its drops."""
    with tempfile.TemporaryDirectory() as folder:
        keys = {"station": "line1", "recipe": inspector.recipe.path, "state_dir": folder, "mqtt": None}
        keys |= {"camera": {"source": "simulated", "fps": FPS}, "trigger": {"mode": "free"}, "web": {"port": 0}}
        station = Station(StationFile.model_validate(keys), inspector, Playback(frames, FPS, loop=True))
        thread = threading.Thread(target=station.run)
        thread.start()
        time.sleep(2)
        began_s = time.process_time()
        time.sleep(seconds)
        share = (time.process_time() - began_s) / seconds
        station.stop()
        thread.join()
        return share, station.state.events.drops()


def cost(inspector, options):
    frames = list(itertools.islice(belt(seed=options.seed), 120))  # 640x480, rendered beforehand
    share, drops = station_share(inspector, frames, options.seconds)
    print(f"the whole station takes {share:.1%} of one core; drops: camera {drops['camera']}, watch {drops['watch']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("line", "cost"))
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--family", default="cookie")
    for name, default in {"seed": 7, "events": 60, "minutes": 10.0, "shrink": 2, "seconds": 30.0}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    given = parser.parse_args()
    {"line": line, "cost": cost}[given.what](Inspector.open(given.recipe), given)
