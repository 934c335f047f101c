"""Verdict latency with nobody watching, and with five viewers of the page, one of them stalled.

python benchmarks/page_viewers.py RECIPE FRAMES [--rounds 20] [--seconds 5] [--fps 8]

The two conditions take turns, so that a change in the machine's load meets both. The viewers ask as the page does,
from a process of low priority, since a browser would be on another machine.
"""

import argparse
import multiprocessing
import os
import socket
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from rigs.line_rig import free_port, until

from depthgate.agent.cameras import frames_of
from depthgate.agent.cameras.playback import Playback
from depthgate.agent.config import StationFile
from depthgate.agent.station.station import Station

VIEWS = [["live"], ["live"], ["live"], ["status", "camera"]]  # three on Live and one on Set-up
EVERY_S = 0.5


def view(port, paths, seconds, delay_s):
    time.sleep(delay_s)
    answers, end_s = 0, time.monotonic() + seconds - delay_s
    with closing(HTTPConnection("127.0.0.1", port)) as web:
        while time.monotonic() < end_s:
            for path in paths:
                web.request("GET", f"/api/{path}")
                response = web.getresponse()
                assert response.status == 200, response.status
                answers += bool(response.read())
            time.sleep(max(min(EVERY_S, end_s - time.monotonic()), 0))
    return answers


def watch(port, seconds):
    """The stalled viewer asks, and never reads."""
    with socket.socket() as stalled, ThreadPoolExecutor(len(VIEWS)) as pool:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", port))
        stalled.sendall(b"GET /api/live HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" * 6)
        viewing = [pool.submit(view, port, paths, seconds, n * EVERY_S / len(VIEWS)) for n, paths in enumerate(VIEWS)]
        return sum(viewer.result() for viewer in viewing)


def measure(state, viewers, rounds, seconds):
    ages_ms, now, answers = {"nobody": [], "five viewers": []}, [[]], 0
    state.events.listen("benchmark", lambda event: now[0].append(event.result.age_ms))
    viewers.apply(watch, (state.config.web.port, 2))  # the first request reads the recipe
    for _ in range(rounds):
        now[0] = ages_ms["nobody"]
        time.sleep(seconds)
        now[0] = ages_ms["five viewers"]
        answers += viewers.apply(watch, (state.config.web.port, seconds))
    now[0] = []
    return ages_ms, answers


def main(recipe, frames, rounds, seconds, fps):
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, os.nice, [19]) as viewers,
    ):
        keys = {"station": "line1", "recipe": recipe.absolute(), "camera": {"source": frames.absolute(), "fps": fps}}
        keys |= {"trigger": {"mode": "every", "deadline_ms": 5000}, "mqtt": None, "web": {"port": free_port()}}
        config = StationFile.model_validate(keys, context={"folder": Path(folder)})
        station = Station(config, camera=Playback(list(frames_of(frames)), fps, True))
        thread = threading.Thread(target=station.run)
        thread.start()
        try:
            until(lambda: station.started.is_set() and station.state.current == "ready", 300)
            ages_ms, answers = measure(station.state, viewers, rounds, seconds)
        finally:
            station.stop()
            thread.join()
    print(f"{station.state.status().counts}; the viewers got {answers} answers")
    for name, ages in ages_ms.items():
        percentiles = ", ".join(f"p{p} {np.percentile(ages, p):.1f} ms" for p in (50, 90, 99))
        print(f"{name}: {len(ages)} verdicts; {percentiles}")
    alone, watched = (np.percentile(ages, 99) for ages in ages_ms.values())
    print(f"p99 changes by {watched / alone - 1:+.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--fps", type=float, default=8)
    main(**vars(parser.parse_args()))
