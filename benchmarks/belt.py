"""A rendered belt through `depthgate run` and Mosquitto, against its truth.

python benchmarks/belt.py RECIPE BELT [--fps 15]

BELT is a frames folder with a truth.json. If it does not exist, 30 parts of --family are rendered into it.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from rigs.line_rig import mosquitto_sub, scratch_broker, station_keys

from depthgate.agent.simulator import write_belt


def main(recipe, belt, family, fps):
    if not belt.exists():
        write_belt(family, belt, parts=30)
    truth = json.loads((belt / "truth.json").read_text())
    with scratch_broker() as (folder, broker), mosquitto_sub(folder, broker.port, qos=2) as heard:
        keys = station_keys(recipe, broker.port, {"source": str(belt.absolute()), "fps": fps}, trigger={"mode": "free"})
        (path := folder / "station.yaml").write_text(json.dumps(keys))
        subprocess.run([Path(sys.executable).with_name("depthgate"), "run", "--config", path], check=True)
    signals = sum(topic == "verdict" for _, topic, _ in heard)
    results = [json.loads(payload) for _, topic, payload in heard if topic == "result"]
    print(f"{signals} signals for {len(truth)} parts: {dict(Counter(result['reason'] for result in results))}")
    if signals != len(truth):
        sys.exit(1)
    pairs = list(zip(results, truth, strict=True))
    off = [abs(int(result["frame"]) - part["centred_at_frame"]) for result, part in pairs if result["frame"]]
    right = sum(result["verdict"] == ("pass" if part["kind"] == "good" else "reject") for result, part in pairs)
    print(f"{right} right; each was judged within {max(off)} frames of the one that has it in the centre")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("belt", type=Path)
    parser.add_argument("--family", default="cookie")
    parser.add_argument("--fps", type=float, help="Without it, as fast as inspected")
    main(**vars(parser.parse_args()))
