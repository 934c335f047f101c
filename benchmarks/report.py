"""Times `report`, `backup` and `restore` on a record of made-up results, with four lanes and three measurements."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from depthgate.agent.record.database import NAME, open_to_write
from depthgate.agent.record.journal import Journal
from depthgate.models.measurement import Measurement
from depthgate.models.result import Result
from depthgate.models.verdict import CheckScore, Defect, Finding, Reason

START = datetime(2026, 3, 1, tzinfo=timezone.utc)
PATTERN = 5000  # results, which SQLite then repeats
STATION = "station: line1\ncamera: {source: simulated}\ntrigger: {mode: free}\n"


def made_up(number: int, every_ms: int, random: np.random.Generator) -> Result:
    reason = Reason(random.choice([Reason.OK, Reason.ANOMALY, Reason.PART_CUT_OFF], p=[0.94, 0.05, 0.01]))
    score = 1 + random.random() if reason is Reason.ANOMALY else random.random()
    defects = (Defect(1, 1, 9, 0, 0, 2, score, "shape", f"kind {number % 6}", "sunk"),) if score > 1 else ()
    measured = {name: Measurement(round(random.normal(60, 0.1), 3), "mm", 59.5, 60.5) for name in ("a", "b", "c")}
    checks, at = (CheckScore("crossmodal", score, 1.0),), START + timedelta(milliseconds=number * every_ms)
    finding = Finding(reason, checks=checks, defects=defects, lane=1 + number % 4, measurements=measured)
    names = {"station": "line1", "frame": str(number), "recipe": "cookie", "recipe_sha": "0" * 64, "label": "lot"}
    return Result(finding=finding, id=number, captured_at=at, valid_until=at, age_ms=30, **names)


def fill(folder: Path, rows: int, every_ms: int) -> None:
    random = np.random.default_rng(0)
    with closing(Journal(folder, keeps_backlog=False)) as journal:
        for number in range(1, PATTERN + 1):
            journal.add(made_up(number, every_ms, random))
        journal.write()
    repeat = """
        INSERT INTO results (id, captured_ms, verdict, reason, recipe, score, sent, result)
        SELECT id + :ids, captured_ms + :ms, verdict, reason, recipe, score, sent, result FROM results WHERE id <= :last
    """
    with closing(open_to_write(folder)) as database:
        for done in range(PATTERN, rows, PATTERN):
            with database:
                database.execute(repeat, {"ids": done, "ms": done * every_ms, "last": PATTERN})
    print(f"{rows:,} results take {(folder / NAME).stat().st_size / 1e6:,.0f} MB")


def timed(folder: Path, *arguments: str) -> None:
    def processor_s() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began_s, used_s = time.monotonic(), processor_s()
    subprocess.run([Path(sys.executable).with_name("depthgate"), *arguments], cwd=folder, check=True)
    print(f"{' '.join(arguments)}: {time.monotonic() - began_s:.2f} s, {processor_s() - used_s:.2f} s of processor")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--every-ms", type=int, default=1000, help="between parts; a slower line has more minutes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, config = Path(scratch), ("--config", "line1.yaml")
        (folder / "line1.yaml").write_text(STATION)
        fill(folder / "state" / "record", options.rows, options.every_ms)
        for choice in ("--day", "2026-03-02"), ("--since", "2026-03-01T00:00:30Z"), ("--batch", "lot"):
            timed(folder, "report", *config, "--out", "report.html", *choice)
        timed(folder, "backup", *config, "--out", "line1.zip")
        timed(folder, "restore", "line1.zip", "spare")
