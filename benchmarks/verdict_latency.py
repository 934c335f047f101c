"""What the station, MQTT and Mosquitto add between a finding and its `verdict` reaching a subscriber, with maps on.

python benchmarks/verdict_latency.py RECIPE FRAMES [--parts 2000] [--fps 10] [--qos 2]
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from rigs.line_rig import Plc, mosquitto_sub, scratch_broker, station_keys

from depthgate.agent.cameras import frames_of
from depthgate.agent.cameras.playback import Playback
from depthgate.agent.config import StationFile
from depthgate.agent.station.station import Station
from depthgate.models.inspector import Inspector


class Timed(Inspector):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.found_at = {}

    def judge(self, frame, parts):
        findings = super().judge(frame, parts)
        self.found_at[frame.name] = time.time()
        return findings


def main(recipe, frames, parts, fps, qos):
    pool, inspector = list(frames_of(frames)), Timed.open(recipe)
    camera = Playback((replace(pool[number % len(pool)], name=str(number)) for number in range(parts)), fps)
    with scratch_broker() as (folder, broker), mosquitto_sub(folder, broker.port, qos=0) as heard:
        viewer = Plc(broker.port, topics=["map"])
        settings = {"trigger": {"mode": "every"}, "mqtt": {"maps": "all", "qos": qos}}
        keys = station_keys(recipe, broker.port, {"source": str(frames), "fps": fps}, **settings)
        Station(StationFile.model_validate(keys, context={"folder": folder}), inspector, camera).run()
        viewer.close()
    arrived_at = {int(payload.partition(",")[0]): at_s for at_s, topic, payload in heard if topic == "verdict"}
    results = [json.loads(payload) for _, topic, payload in heard if topic == "result"]
    added_ms = [(arrived_at[r["id"]] - inspector.found_at[r["frame"]]) * 1000 for r in results if r["checks"]]
    print(f"{len(added_ms)} inspected parts of {parts} frames arrived, with {len(viewer.payloads['map'])} maps")
    print(
        "added ms: least {:.2f}, p50 {:.2f}, p99 {:.2f}, most {:.2f}".format(*np.percentile(added_ms, [0, 50, 99, 100]))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--parts", type=int, default=2000)
    parser.add_argument("--fps", type=float, default=10)
    parser.add_argument("--qos", type=int, default=2)
    main(**vars(parser.parse_args()))
