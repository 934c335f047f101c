"""Calibrate, start a broker and a station, and listen as a PLC would."""

import queue
import secrets
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from depthgate.calibration.calibrate import calibrate
from depthgate.calibration.progress import Progress, counted
from depthgate.calibration.samples import Samples
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import prime_cache

from ..config import StationFile
from ..simulator import sample
from ..simulator.conveyor import Conveyor
from ..station.station import Station
from ..web.users import set_password
from .broker import HOST, embedded_broker, subscription
from .score import HEADING, Score

FAMILY = "cookie"
GOOD_PARTS = 40
EMPTY_FRAMES = 3
TOPIC = "depthgate/demo/result"
USER = "admin"
USUAL_PORT = 8080
# The endless belt is slow enough to watch, and has fewer defects.
ENDLESS_FPS = 6
ENDLESS_DEFECT_RATE = 0.15
POLL_S = 0.2
LAST_RESULT_S = 5.0  # for a result that is on its way when the station stops

Say = Callable[[str], None]


def run_demo(folder: Path, parts: int, stay: bool, say: Say, bars: AbstractContextManager[Progress]) -> None:
    """All that it writes goes into `folder`, which must also hold the engine cache."""
    say(f"\nCalibrating on {GOOD_PARTS} good {FAMILY}s and no defect. The first run downloads a pretrained encoder.")
    with bars as progress:
        inspector = _learn(folder, progress)
    run_belt(folder, inspector, parts, say, stay)


def run_belt(folder: Path, inspector: Inspector, parts: int, say: Say, stay: bool = False) -> None:
    """With `stay`, an endless belt follows, for the page."""
    with embedded_broker() as port:
        config = _station_file(folder, inspector.recipe.path, port, parts)
        password = secrets.token_hex(4)
        set_password(config.state_dir, USER, password)
        page = f"http://{config.web.host}:{config.web.port}/ (to make changes, log in as {USER} with {password})"
        say(f"\nThe operator's page is at {page}")
        with subscription(port, TOPIC) as results:
            score = Score(Conveyor(config.camera))
            say(f"\nRunning a belt of {parts} new parts. A subscriber to {TOPIC} on {HOST}:{port} receives:\n")
            say(HEADING)
            _run(Station(config, inspector), results, lambda result: say(score.add(result)))
        say("\n".join(("", "Against the simulator's truth:", *score.summary())))
        if stay:
            say(f"\nThe belt runs on until Ctrl-C. Watch it at {page}")
            with suppress(KeyboardInterrupt):
                Station(_endless(config)).run()
        else:
            say("\nThe page ends with the demo. `depthgate demo --stay` keeps both running.")


def _learn(folder: Path, progress: Progress) -> Inspector:
    good = [sample(FAMILY, "train/good", index)[0] for index in counted(range(GOOD_PARTS), "Rendering", progress)]
    empty = [sample(FAMILY, "empty", index)[0] for index in range(EMPTY_FRAMES)]
    path = folder / f"{FAMILY}.recipe"
    calibrate(Samples(good, empty), progress=progress).recipe.write(path)
    recipe = Recipe.read(path)
    progress("Building the engine", 0, 1)
    prime_cache(recipe)
    progress("Building the engine", 1, 1)
    return Inspector(recipe, "cpu")  # a GPU engine can take minutes to build


def _station_file(folder: Path, recipe: Path, port: int, parts: int) -> StationFile:
    keys = {
        "station": "demo",
        "recipe": recipe,
        "runtime": "cpu",
        # With no fps the belt waits for the inspector, so a slow computer gets the same verdicts.
        "camera": {"source": "simulated", "simulated": {"family": FAMILY, "parts": parts}},
        "trigger": {"mode": "free", "deadline_ms": 10_000},
        "mqtt": {"host": HOST, "port": port, "protocol": "3.1.1", "qos": 1, "maps": "none"},
        "drift": {"reject_rate": 0},  # this belt has far more defects than a real one
        "record": {"quota_mb": 200, "min_free_mb": 0, "pass_every": 2},
        "web": {"port": _free_port()},
    }
    return StationFile.model_validate(keys, context={"folder": folder})


def _endless(config: StationFile) -> StationFile:
    belt = config.camera.simulated.model_copy(update={"parts": None, "seed": 1, "defect_rate": ENDLESS_DEFECT_RATE})
    camera = config.camera.model_copy(update={"simulated": belt, "fps": ENDLESS_FPS})
    return config.model_copy(update={"camera": camera})


def _free_port() -> int:
    try:
        probe = socket.create_server((HOST, USUAL_PORT))
    except OSError:
        probe = socket.create_server((HOST, 0))
    with probe:
        return int(probe.getsockname()[1])


def _run(station: Station, results: "queue.Queue[dict[str, Any]]", show: Callable[[dict[str, Any]], None]) -> None:
    """Show each result as it arrives, until the station has stopped and the last that it sent is here."""
    received = 0
    with ThreadPoolExecutor(1, "station") as pool:
        running = pool.submit(station.run)
        try:
            while not running.done():
                with suppress(queue.Empty):
                    show(results.get(timeout=POLL_S))
                    received += 1
        finally:
            station.stop()
    running.result()
    sent = sum(station.state.handshake.counts().values())
    with suppress(queue.Empty):
        for _ in range(sent - received):
            show(results.get(timeout=LAST_RESULT_S))
