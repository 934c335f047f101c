"""Fills a record with made-up results, and times look-ups and what recording costs a verdict."""

import argparse
import statistics
import tempfile
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

from depthgate.agent.record.database import NAME
from depthgate.agent.record.journal import Journal
from depthgate.agent.record.query import Filter, find
from depthgate.models.result import Result
from depthgate.models.verdict import CheckScore, Finding, Reason

START = datetime(2026, 3, 1, tzinfo=timezone.utc)


def made_up(number: int) -> Result:
    reason, at = Reason.OK if number % 100 else Reason.ANOMALY, START + timedelta(seconds=number / 10)
    finding = Finding(reason, x_mm=12.5, y_mm=-3.25, checks=(CheckScore("crossmodal", number % 97 / 97, 1.0),))
    names = {"station": "line1", "frame": str(number), "recipe": "cookie", "recipe_sha": "0" * 64}
    return Result(
        finding=finding, id=number, part_id=str(number % 65536), captured_at=at, valid_until=at, age_ms=30, **names
    )


def fill(folder: Path, rows: int) -> None:
    journal, adding_s, writing_s = Journal(folder, keeps_backlog=False), 0.0, 0.0
    for first in range(1, rows + 1, 1000):
        results = [made_up(number) for number in range(first, min(first + 1000, rows + 1))]
        began_s = time.perf_counter()
        for result in results:
            journal.add(result)
        added_s = time.perf_counter()
        journal.write()
        adding_s, writing_s = adding_s + added_s - began_s, writing_s + time.perf_counter() - added_s
    journal.close()
    print(f"{rows} results take {(folder / NAME).stat().st_size / 1e6:.0f} MB")
    print(f"each: {adding_s / rows * 1e6:.0f} us on the verdict's thread, {writing_s / rows * 1e6:.0f} us to write")


def look_up(folder: Path, rows: int) -> None:
    middle = START + timedelta(seconds=rows / 20)
    for name, wanted in {
        "newest": Filter(),
        "part id": Filter(part_id="711"),
        "one minute": Filter(since=middle, until=middle + timedelta(minutes=1)),
        "rejects before a time": Filter(verdict="reject", until=middle),
        "a reason that never came": Filter(reason="busy"),
        "passes of a recipe that never ran": Filter(verdict="pass", recipe="other"),
    }.items():
        took_ms = []
        for _ in range(5):
            began_s = time.perf_counter()
            found = len(list(find(folder, wanted, limit=50, newest_first=True)))
            took_ms.append((time.perf_counter() - began_s) * 1000)
        print(f"{name}: {found} results in {statistics.median(took_ms):.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        fill(Path(scratch), rows)
        look_up(Path(scratch), rows)
