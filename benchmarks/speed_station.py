"""A whole station's speed and appetite, through a real Mosquitto and the RealSense SDK's software device.

python benchmarks/speed_station.py WORK [sdk] [idle] [restart] [triggers] [abreast] [crowded] [ceiling]
"""

import json
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from http.client import HTTPConnection
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
import yaml
from pymodbus.client import ModbusTcpClient
from rigs.line_rig import Plc, free_port, mosquitto_sub, scratch_broker, station_keys, until
from rigs.software_camera import SoftwareCamera
from speed_rig import DEPTHGATE, SEED, run_trials, spread

from depthgate.agent.cameras.playback import Playback
from depthgate.agent.config import StationFile
from depthgate.agent.config.camera import SimulatedSettings
from depthgate.agent.inspection.offline.bench import bench
from depthgate.agent.service.control import ask
from depthgate.agent.simulator.lanes import EDGES_MM, LANES, PITCH_MM, POCKETS, Lanes
from depthgate.agent.station.station import Station
from depthgate.calibration.samples import Samples
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector

LARGE = "1280x720"
LIVE = {"source": "realsense", "exposure_us": 100, "depth_exposure_us": 100, "warm_up_frames": 0}


@contextmanager
def in_a_thread(keys, folder, camera=None):
    station = Station(StationFile.model_validate(keys, context={"folder": folder}), camera=camera)
    (thread := threading.Thread(target=station.run)).start()
    try:
        until(lambda: station.started.is_set() and station.state.current == "ready", 120)
        yield thread
    finally:
        station.stop()
        thread.join()


@contextmanager
def in_a_process(keys, folder):
    """Yields the process, and the seconds until it was ready."""

    def ready():
        time.sleep(0.01)
        with suppress(InputError):
            return ask(folder / "state", "status")["status"]["state"] == "ready"

    (file := folder / "station.yaml").write_text(yaml.safe_dump(keys))
    began_s = time.monotonic()
    with subprocess.Popen([DEPTHGATE, "run", "--config", file], stderr=subprocess.DEVNULL) as process:
        try:
            until(ready, 120)
            yield process, time.monotonic() - began_s
        finally:
            process.terminate()


def sdk(work):
    """From the frame's entering the SDK to the verdict at a subscriber, beside `bench` on the same frames."""
    recipe, frames = work.raw_recipe(LARGE), work.raw_frames(LARGE)
    with closing(SoftwareCamera(frames[0], fps=15).plug().show(frames[0])) as camera, scratch_broker() as rig:
        keys = station_keys(recipe, rig[1].port, LIVE | {"fps": 15}, trigger={"mode": "every"})
        with mosquitto_sub(rig[0], rig[1].port, qos=0) as heard, in_a_thread(keys, rig[0]):
            for frame in islice(cycle(frames), 300):
                camera.show(frame)
                time.sleep(1 / 15)
    arrived_s = {int(payload.partition(",")[0]): at_s for at_s, topic, payload in heard if topic == "verdict"}
    results = [json.loads(payload) for _, topic, payload in heard if topic == "result"]
    scored = [result for result in results if result["checks"]]
    exposed_s = {result["id"]: datetime.fromisoformat(result["captured_at"]).timestamp() for result in scored}
    took_ms = [1000 * (arrived_s[number] - at_s) for number, at_s in exposed_s.items()]
    print(f"SDK to subscriber, {dict(Counter(result['verdict'] for result in results))}:", spread(took_ms))
    for name, timed_frames in {"the same frames": frames, "aligned frames": work.frames(LARGE)}.items():
        timing = bench(Inspector.open(recipe), timed_frames, 300)
        print(f"bench on {name}: p50 {timing.p50_ms:.1f} ms, p99 {timing.p99_ms:.1f} ms")


def idle(work):
    """The SDK's work counts, but not the thread that stands for the camera itself."""
    for size in ("640x480", LARGE):
        empty = work.raw_frames(size, "empty")[0]
        with closing(SoftwareCamera(empty).plug().show(empty)) as camera, scratch_broker() as (folder, broker):
            keys = station_keys(work.raw_recipe(size), broker.port, LIVE, trigger={"mode": "free"})
            clock = time.pthread_getcpuclockid(camera._thread.ident)
            with in_a_thread(keys | {"web": {"port": free_port()}}, folder):
                before = camera.number, time.process_time() - time.clock_gettime(clock)
                time.sleep(10)
                frames, spent_s = np.subtract((camera.number, time.process_time() - time.clock_gettime(clock)), before)
        print(f"an empty belt at {size}, 30 frames a second: {spent_s / (frames / 30):.1%} of one core")


def restart(work):
    with scratch_broker() as (folder, broker):
        camera = {"source": str(work.tree(LARGE) / "test/dent"), "fps": 10, "loop": True}
        keys = station_keys(work.recipe(LARGE, "small"), broker.port, camera, trigger={"mode": "every"})
        for run_s in (0, 0, 15):
            with in_a_process(keys | {"web": {"port": free_port()}}, folder) as (process, ready_s):
                time.sleep(run_s)
                peak_kb = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            print(f"ready in {ready_s:.2f} s; after {run_s} s of rejects, {int(peak_kb) / 1024:.0f} MB at most")


def triggers(work):
    """The frames wait for the trigger, so no exposure is in these times."""

    def times_ms(work, count=150):
        marks = []
        for number in range(1, count):
            time.sleep(0.02)  # for the next frame to be decoded
            began_s = time.perf_counter()
            work(number)
            marks.append(1000 * (time.perf_counter() - began_s))
        return spread(marks)

    def by_modbus(number):
        client.write_registers(0, [1, 0, number])
        while (words := client.read_holding_registers(100, count=7).registers)[6] != number or not words[0] & 4:
            time.sleep(0.002)
        client.write_register(0, 0)

    def by_web(path):
        web.request("GET", path)
        response = web.getresponse()
        assert response.status == 200, path
        response.read()

    camera, port, page = {"source": str(work.tree("640x480") / "test/good"), "loop": True}, free_port(), free_port()
    with scratch_broker() as (folder, broker):
        keys = station_keys(work.recipe("640x480", "small"), broker.port, camera, web={"port": page})
        with in_a_process(keys | {"trigger": {"mode": "plc"}}, folder):
            with closing(Plc(broker.port, topics=["result"])) as plc:
                came = threading.Semaphore(0)
                plc.client.on_message = lambda *_: came.release()
                print("MQTT, trigger to result:", times_ms(lambda n: (plc.send("cmd/trigger", f"{n}"), came.acquire())))
            status = [DEPTHGATE, "status", "--config", folder / "station.yaml"]
            print("`status`:", times_ms(lambda _: subprocess.run(status, capture_output=True, check=True), 10))
            with closing(HTTPConnection("127.0.0.1", page)) as web:
                for path in ("/api/status", "/api/parts", "/metrics"):
                    print(f"GET {path}:", times_ms(lambda _, path=path: by_web(path), 30))
        keys |= {"trigger": {"mode": "plc", "source": "modbus"}, "modbus": {"clients": ["127.0.0.1"], "port": port}}
        with in_a_process(keys, folder), ModbusTcpClient("127.0.0.1", port=port) as client:
            print("Modbus, trigger to result, polled every 2 ms:", times_ms(by_modbus))


def abreast(work, parts=10_000, parts_a_second=15):
    """A cleated belt whose every row is four parts. One turn of it goes round. Returns whether there was no fault."""
    step_mm, fps = PITCH_MM / 6, 6 * parts_a_second / LANES
    cell = Lanes(SimulatedSettings(cell="lanes", seed=SEED, step_mm=step_mm))

    def shots(folder, count):
        return [shot.frame for shot in cell.shots(folder, count)]

    options = {"size": "tiny", "lanes_mm": EDGES_MM}
    recipe = work.fitted("lanes", lambda: Samples(shots("train/good", 16), shots("empty", 24)), **options)
    turn, rng = list(islice(cell._riders(), LANES * POCKETS)), np.random.default_rng(SEED)
    band_mm = POCKETS * cell._pitch_mm
    riders = [rider._replace(x_mm=rider.x_mm + lap * band_mm) for lap in (-1, 0, 1) for rider in turn]
    moves_mm = np.linspace(0, band_mm, 6 * POCKETS, endpoint=False)
    upstream = [rider for rider in riders if rider.x_mm < -band_mm / 2]  # so that no part is cut off by the start

    def one_turn(riders):
        return [cell._shot(riders, moved_mm, 0, index, rng).frame for index, moved_mm in enumerate(moves_mm)]

    frames, played_s = chain(one_turn(upstream), cycle(one_turn(riders))), []

    def run():
        for number, frame in enumerate(islice(frames, parts * 6 // LANES)):
            played_s.append(time.monotonic())
            yield replace(frame, name=str(number))

    with scratch_broker() as (folder, broker), mosquitto_sub(folder, broker.port, qos=0) as heard:
        keys = station_keys(recipe, broker.port, {"source": "simulated", "fps": round(fps)}, trigger={"mode": "free"})
        with in_a_thread(keys, folder, Playback(run(), fps)) as thread:
            thread.join()
    results = [json.loads(payload) for _, topic, payload in heard if topic == "result"]
    faults = Counter(result["reason"] for result in results if result["verdict"] == "fault")
    ages = spread([result["age_ms"] for result in results])
    rate = LANES / 6 * (len(played_s) - 1) / (played_s[-1] - played_s[0])  # a player that falls behind slows down
    print(f"{len(results)} verdicts at {rate:.1f} parts a second: {ages}; faults: {dict(faults)}", flush=True)
    return not faults


def crowded(work):
    abreast(work, 5000, 60)


def ceiling(work):
    """Ten seconds at each rate, until there is a fault."""
    for parts_a_second in range(20, 201, 10):
        if not abreast(work, 10 * parts_a_second, parts_a_second):
            break


if __name__ == "__main__":
    run_trials(__doc__, {trial.__name__: trial for trial in (sdk, idle, restart, triggers, abreast, crowded, ceiling)})
