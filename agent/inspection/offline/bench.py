"""Times the path from a decoded frame to its verdict."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.verdict import Finding

WARM_UP_FRAMES = 5


@dataclass(frozen=True)
class Spread:
    p50_ms: float
    p99_ms: float

    @classmethod
    def of(cls, times_ms: Iterable[float]) -> "Spread":
        return cls(*np.percentile(list(times_ms), [50, 99]).round(3).tolist())


@dataclass(frozen=True)
class Timing:
    runtime: str
    frames: int
    parts: int
    p50_ms: float
    p99_ms: float
    stages: dict[str, Spread]
    outside_graph: Spread
    peak_rss_mb: float


def timed(inspector: Inspector, frame: Frame) -> tuple[list[Finding], float]:
    """A frame's findings, and the milliseconds that they took."""
    start_s = time.perf_counter()
    findings = inspector.inspect(frame)
    return findings, (time.perf_counter() - start_s) * 1e3


def bench(inspector: Inspector, frames: Iterable[Frame], count: int) -> Timing:
    """Time `count` frames, going through `frames` as often as it takes."""
    runs = list(islice(_scored_runs(inspector, frames), WARM_UP_FRAMES, WARM_UP_FRAMES + count))
    return summarise(inspector.runtime, runs)


class Run(NamedTuple):
    """The times of one frame."""

    total_ms: float
    stages_ms: dict[str, float]
    parts: int


def summarise(runtime: str, runs: list[Run]) -> Timing:
    total = Spread.of(run.total_ms for run in runs)
    return Timing(
        runtime=runtime,
        frames=len(runs),
        parts=sum(run.parts for run in runs),
        p50_ms=total.p50_ms,
        p99_ms=total.p99_ms,
        stages={stage: Spread.of(run.stages_ms[stage] for run in runs) for stage in runs[0].stages_ms},
        outside_graph=Spread.of(run.total_ms - run.stages_ms["graph"] for run in runs),
        peak_rss_mb=peak_rss_mb(),
    )


def _scored_runs(inspector: Inspector, frames: Iterable[Frame]) -> Iterator[Run]:
    """Without end, and only of frames in which a part was scored: an empty belt would flatter the figures."""
    while True:
        any_scored = False
        why = "there are no frames"
        for frame in frames:
            findings, total_ms = timed(inspector, frame)
            why = f"{frame.origin}: no frame shows a part that can be scored ({findings[0].reason.name.lower()})"
            if scored := [finding for finding in findings if finding.checks]:
                any_scored = True
                yield Run(total_ms, scored[0].stages_ms, len(scored))
        if not any_scored:
            raise InputError(f"{why}, so there is nothing to time")


def peak_rss_mb() -> float:
    """Of this program alone: getrusage would include whichever process started it."""
    [peak_kb] = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return round(int(peak_kb) / 1024, 1)
