"""Triggers over each link that carries the blocks, with a stand-in for the inspection and a counterpart that restarts.

python benchmarks/links.py [s7 ethernet_ip opcua_client opcua] [--triggers 10000] [--restarts 4] [--inspection-ms 20]

The time is from the counterpart's trigger until it has the result, less the station's time from that trigger to its
verdict. It includes the counterpart's own work, and a pipe to its process in each direction.
"""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent / "rigs"))

from depthgate.agent.config import StationFile
from depthgate.agent.inspection.events import Answered

from controllers import LogixPlc, OpcUaClientPlc, OpcUaPlc, SiemensPlc
from line_rig import free_port
from station_rig import Feed, StandIn, ThreadedStation, picture

COUNTERPARTS = {kind.section: kind for kind in (SiemensPlc, LogixPlc, OpcUaPlc, OpcUaClientPlc)}
DEADLINE_S = 0.5


class Parts(Feed):
    """A camera that is read only for a trigger, and a record of the station's own time for each."""

    def __init__(self):
        super().__init__(paced=False)
        self.station_ms = {}

    def read(self, timeout_s):
        return picture(1)

    def note(self, event):
        if isinstance(event, Answered):
            triggered_s = event.send_by_s - DEADLINE_S
            self.station_ms[int(event.result.part_id)] = (time.monotonic() - triggered_s) * 1000


class ByPartId(StandIn):
    """Every third part is bad, so an answer under another part's id is likely to show."""

    part_id = 0

    def judge(self, frame, parts):
        return super().judge(picture(verdict_of(self.part_id)), parts)


def verdict_of(part_id):
    return 2 if part_id % 3 == 0 else 1


def ask(plc, part_id):
    """Returns the time to the result in ms, or None if none came."""
    sent_s = time.monotonic()
    try:
        plc.set(PartId=part_id, Trigger=True)
        status = plc.wait_for(2 * DEADLINE_S, ResultValid=True, ResultPartId=part_id)
        took_ms = (time.monotonic() - sent_s) * 1000
        plc.set(Trigger=False, AckId=status["ResultId"])
        plc.wait_for(2 * DEADLINE_S, ResultValid=False, TriggerSeen=False)
    except (TimeoutError, BrokenPipeError):
        return None
    return took_ms


def run(kind, triggers, restarts, inspection_ms):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plc, camera, inspector = kind(folder, free_port()).start(), Parts(), ByPartId(inspection_ms / 1000)
        stack.callback(plc.stop)
        keys = {"station": "line1", "recipe": "stand-in.recipe", "camera": {"source": "simulated"}, "mqtt": None}
        keys |= {"trigger": {"mode": "plc", "source": plc.section}, "web": {"port": 0}, plc.section: plc.settings}
        station = ThreadedStation(StationFile.model_validate(keys, context={"folder": folder}), inspector, camera)
        stack.callback(station.end)
        station.started.wait()
        station.state.events.listen("benchmark", camera.note, for_plc=True)
        plc.wait_for(Ready=True)

        rng, took_ms, began_s = random.Random(0), {}, time.process_time()
        kill_at = {triggers * (number + 1) // (restarts + 1) for number in range(restarts)}
        for part_id in range(1, triggers + 1):
            time.sleep(rng.uniform(0, 0.002))  # or each trigger would meet the same moment of the polling
            inspector.part_id = part_id
            killer = threading.Timer(rng.uniform(0, 0.005), plc.kill)  # somewhere in this part's handshake
            if part_id in kill_at:
                killer.start()
            took_ms[part_id] = ask(plc, part_id)
            if part_id in kill_at:
                killer.join()
                plc.stop()
                plc.start().wait_for(Ready=True)
            if took_ms[part_id] is None or part_id in kill_at:
                plc.set(Trigger=False)
                plc.wait_for(TriggerSeen=False)
        report(plc, took_ms, camera.station_ms, restarts, time.process_time() - began_s)


def report(plc, took_ms, station_ms, restarts, processor_s):
    answers, was_valid = defaultdict(list), None
    for _, status in plc.history:
        answer = (status["ResultId"], status["ResultPartId"], status["Verdict"]) if status.get("ResultValid") else None
        if answer and answer != was_valid:
            answers[answer[1]].append(answer[2])
        was_valid = answer
    wrong = sum(verdict not in (verdict_of(part_id), 3) for part_id in answers for verdict in answers[part_id])
    faults = sum(verdicts.count(3) for verdicts in answers.values())
    doubled = sum(len(verdicts) - 1 for verdicts in answers.values())
    added_ms = [total_ms - station_ms[part_id] for part_id, total_ms in took_ms.items() if total_ms is not None]
    print(
        f"{plc.section}: {len(took_ms)} triggers and {restarts} restarts: {wrong} wrong, {doubled} doubled,",
        f"{faults} faults, {len(took_ms) - len(answers)} unanswered;",
        "added ms: least {:.1f}, p50 {:.1f}, p99 {:.1f};".format(*np.percentile(added_ms, [0, 50, 99])),
        f"{processor_s / len(took_ms) * 1000:.1f} ms of processor a trigger",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("links", nargs="*", default=list(COUNTERPARTS))
    parser.add_argument("--triggers", type=int, default=10_000)
    parser.add_argument("--restarts", type=int, default=4)
    parser.add_argument("--inspection-ms", type=float, default=20)
    options = parser.parse_args()
    for link in options.links:
        run(COUNTERPARTS[link], options.triggers, options.restarts, options.inspection_ms)
