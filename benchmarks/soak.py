"""Many parts through the real loop, record and Mosquitto, with faults injected: none lost, none doubled, flat memory.

python benchmarks/soak.py RECIPE [--family cookie] [--parts 50000]

A rendered belt of 40 parts goes round and round in `free` mode. Parts are followed through every frame. To fit in
about ten minutes, only one frame and one part in --graph-every go through the real inspector; the others get what it
found for the same frame on an earlier round.

The subscriber keeps its session while the broker restarts. libmosquitto can then queue one packet twice, and hand out
the copy in place of the message that reuses its id, 65,535 messages later. That counts here as a doubled part.
"""

import argparse
import bisect
import itertools
import json
import resource
import signal
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from rigs.line_rig import mosquitto_sub, scratch_broker, station_keys, until

from depthgate.agent.cameras.playback import Playback
from depthgate.agent.config import StationFile
from depthgate.agent.config.camera import CameraSettings
from depthgate.agent.simulator.conveyor import Conveyor
from depthgate.agent.station.station import Station
from depthgate.models.inspector import Inspector

POOL_PARTS = 40
DARK_EVERY, CRASH_EVERY, STALL_EVERY = 397, 499, 1999  # frames, parts, parts; primes, so they fall everywhere
DEADLINE_MS = 500


class Unreliable(Inspector):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.graph_every, self._found, self._calls = 1, {}, itertools.count(1)
        self._seen = {}

    def detect(self, frame):
        if frame.origin not in self._seen or int(frame.name) % self.graph_every == 0:
            self._seen[frame.origin] = super().detect(frame)
        return self._seen[frame.origin]

    def judge(self, frame, parts):
        call, key = next(self._calls), (frame.origin, len(parts))
        if call % CRASH_EVERY == 0:
            return []
        if call % STALL_EVERY == 0:
            time.sleep(1.5 * DEADLINE_MS / 1000)
        if key not in self._found or call % self.graph_every == 0:
            self._found[key] = super().judge(frame, parts)
        return self._found[key]


def frames(pool, rounds, station_is_done):
    dark = np.zeros_like(pool[0].colour)
    for number in range(rounds * len(pool)):
        frame = replace(pool[number % len(pool)], name=str(number), origin=str(number % len(pool)))
        yield replace(frame, colour=dark, origin="dark") if number % DARK_EVERY >= DARK_EVERY - 2 else frame
    station_is_done()


def make_trouble(broker, done, every_s, injected):
    def frozen_broker():
        broker.freeze()
        time.sleep(2)
        broker.thaw()

    def absent_broker():
        broker.stop(signal.SIGTERM)
        time.sleep(2)
        broker.start()

    def full_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        time.sleep(2)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    for trouble in itertools.cycle((frozen_broker, absent_broker, full_disk)):
        if done.wait(every_s):
            return
        trouble()
        injected[trouble.__name__] += 1


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main(recipe, family, parts, graph_every, trouble_every_s):
    simulated = {"family": family, "parts": POOL_PARTS, "defect_rate": 0.05, "step_mm": 30}
    belt = Conveyor(CameraSettings(source="simulated", simulated=simulated))
    pool, rounds, inspector = list(belt), -(-parts // POOL_PARTS), Unreliable.open(recipe)
    inspector.graph_every, done, injected, sizes_mb, began_s = (
        graph_every,
        threading.Event(),
        Counter(),
        [],
        time.time(),
    )

    def watch_memory():
        until(lambda: station.started.is_set(), 600)
        while not done.wait(0.5):
            if sum(station.state.handshake.counts().values()) > min(1000, parts / 5):  # past the warm-up
                sizes_mb.append(resident_mb())

    def calm_down():
        done.set()
        threads[0].join()
        time.sleep(3)  # for the station to reconnect, and send its history

    with scratch_broker() as (folder, broker), mosquitto_sub(folder, broker.port, qos=2) as heard:
        settings = {"trigger": {"mode": "free", "deadline_ms": DEADLINE_MS}, "record": {"quota_mb": 300}}
        keys = station_keys(recipe, broker.port, {"source": "simulated"}, **settings)
        config = StationFile.model_validate(keys, context={"folder": folder})
        station = Station(config, inspector, Playback(frames(pool, rounds, calm_down)))
        threads = [
            threading.Thread(target=make_trouble, args=(broker, done, trouble_every_s, injected), daemon=True),
            threading.Thread(target=watch_memory, daemon=True),
        ]
        for thread in threads:
            thread.start()
        station.run()
    took = f"{time.time() - began_s:.0f} s ({time.process_time():.0f} s of CPU)"
    print(f"{rounds * POOL_PARTS} parts in {took}, with {dict(injected)}")
    print(f"memory: {sizes_mb[0]:.1f} MB after the warm-up, {sizes_mb[-1]:.1f} at the end, {max(sizes_mb):.1f} at most")
    sys.exit(tally(heard, [part.centred_at_frame for part in belt.truth()], len(pool), rounds))


def tally(heard, centred_at, pool_frames, rounds):
    """Prints what became of the parts, and says whether anything went wrong."""
    told = [(topic, json.loads(payload)) for _, topic, payload in heard if topic in ("result", "history")]
    results = {result["id"]: result for _, result in told}
    # A verdict belongs to the last part that had reached the centre, give or take a frame.
    places = (divmod(int(result["frame"]), pool_frames) for result in results.values())
    verdicts = Counter((lap, bisect.bisect(centred_at, frame + 1)) for lap, frame in places)
    signals = Counter(payload.partition(",")[0] for _, topic, payload in heard if topic == "verdict")
    lost = rounds * len(centred_at) - len(verdicts)
    doubled = verdicts.total() - len(verdicts) + signals.total() - len(signals)
    print(f"reasons: {dict(Counter(result['reason'] for result in results.values()))}")
    print(f"{dict(Counter(topic for topic, _ in told))}; {len(told) - len(results)} came again in history")
    print(f"lost {lost}, doubled {doubled}")
    return bool(lost or doubled)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--family", default="cookie")
    parser.add_argument("--parts", type=int, default=50_000)
    parser.add_argument("--graph-every", type=int, default=50)
    parser.add_argument("--trouble-every-s", type=float, default=15)
    main(**vars(parser.parse_args()))
