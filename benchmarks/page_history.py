"""Fills a record with made-up results, and times the History view over HTTP under every combination of its filters.

python benchmarks/page_history.py [--rows 1000000] [--folder DIR]

A view is its table, its trend and its defects, asked for together as the page does.
"""

import argparse
import itertools
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
from record import START, made_up
from rigs.line_rig import free_port

from depthgate.agent.config import StationFile
from depthgate.agent.inspection.state import StationState
from depthgate.agent.recipes.requests import ChangeRequests
from depthgate.agent.record import FOLDER, database
from depthgate.agent.record.query import epoch_ms
from depthgate.agent.service.commands import Commands
from depthgate.agent.web.server import WebServer

VIEW = "parts", "trend", "defects"
# Of 1,000 parts 20 are rejects and one is a fault. `rare` runs now and then all through; `early` only at the start.
FILL = """
    WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < :rows)
    INSERT INTO results (id, captured_ms, part_id, verdict, reason, recipe, score, sent, spots, result)
    SELECT n, :start_ms + n * 100, n % 65536,
        CASE WHEN n % 50 = 0 THEN 'reject' WHEN n % 1000 = 1 THEN 'fault' ELSE 'pass' END,
        CASE WHEN n % 50 = 0 THEN 'anomaly' WHEN n % 1000 = 1 THEN 'deadline' ELSE 'ok' END,
        CASE WHEN n < 2000 THEN 'early' WHEN n % 997 = 0 THEN 'rare' ELSE 'cookie' END,
        n % 97 / 97.0, 1, CASE WHEN n % 50 = 0 THEN '[[0.25, 0.5]]' END, json_set(:result, '$.id', n)
    FROM counter
"""


def fill(folder, rows):
    with closing(database.open_to_write(folder)) as stored, stored:
        stored.execute(FILL, {"rows": rows, "start_ms": epoch_ms(START), "result": made_up(1).to_json()})


def searches(rows):
    half, end = (START + timedelta(seconds=share * rows / 10) for share in (0.5, 0.9))
    for time_span, *equal in itertools.product(
        [{}, {"since": half.isoformat(), "until": end.isoformat()}],
        [None, "pass", "reject", "fault"],
        [None, "ok", "anomaly", "busy"],
        [None, "cookie", "early", "rare", "never"],
        [None, "711"],
    ):
        named = zip(("verdict", "reason", "recipe", "part_id"), equal, strict=True)
        yield time_span | {name: value for name, value in named if value}
    yield {"before_ms": epoch_ms(START) + 9000, "before_id": 90}


def measure(port, rows):
    opener = build_opener(ProxyHandler({}))

    def timed_ms(paths):
        began_s = time.perf_counter()
        list(pool.map(lambda path: json.load(opener.open(f"http://127.0.0.1:{port}/api/{path}")), paths))
        return (time.perf_counter() - began_s) * 1000

    with ThreadPoolExecutor(len(VIEW)) as pool:
        views = [[f"{name}?{urlencode(search)}" for name in VIEW] for search in searches(rows)]
        views += [["choices"], [f"parts/{rows // 2}"]]
        took = sorted((timed_ms(paths), paths[0]) for paths in views)
    print(f"{len(took)} views of {rows} parts: median {np.median([ms for ms, _ in took]):.0f} ms. The slowest:")
    for ms, path in took[:-6:-1]:
        print(f"{ms:5.0f} ms  {path}")


def main(rows, folder):
    keys = {"station": "line1", "recipe": "cookie.recipe", "camera": {"source": "simulated"}}
    keys |= {"trigger": {"mode": "every"}, "web": {"port": free_port()}}
    config = StationFile.model_validate(keys, context={"folder": folder})
    if not database.highest_id(config.state_dir / FOLDER):
        fill(config.state_dir / FOLDER, rows)
    state = StationState(config, "cookie", itertools.count().__next__)
    with closing(WebServer(state, Commands(state, ChangeRequests(state.handshake, state.alarms)))):
        time.sleep(1)
        measure(config.web.port, database.highest_id(config.state_dir / FOLDER))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--folder", type=Path, help="Keep the record here, and use it again")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(asked.rows, asked.folder or Path(scratch))
