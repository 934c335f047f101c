"""Times the path from a decoded frame to its verdict."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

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
    laps = list(islice(_laps(inspector, frames), WARM_UP_FRAMES, WARM_UP_FRAMES + count))
    whole = Spread.of(lap.whole_ms for lap in laps)
    return Timing(
        runtime=inspector.runtime,
        frames=len(laps),
        parts=sum(lap.parts for lap in laps),
        p50_ms=whole.p50_ms,
        p99_ms=whole.p99_ms,
        stages={name: Spread.of(lap.stages_ms[name] for lap in laps) for name in laps[0].stages_ms},
        outside_graph=Spread.of(lap.whole_ms - lap.stages_ms["graph"] for lap in laps),
        peak_rss_mb=peak_rss_mb(),
    )


@dataclass(frozen=True)
class _Lap:
    whole_ms: float
    stages_ms: dict[str, float]
    parts: int


def _laps(inspector: Inspector, frames: Iterable[Frame]) -> Iterator[_Lap]:
    """Only frames in which a part was scored: an empty belt would flatter the figures."""
    while True:
        lap, why = None, "there are no frames"
        for frame in frames:
            findings, whole_ms = timed(inspector, frame)
            why = f"{frame.origin}: no frame shows a part that can be scored ({findings[0].reason.name.lower()})"
            if scored := [finding for finding in findings if finding.checks]:
                yield (lap := _Lap(whole_ms, scored[0].stages_ms, len(scored)))
        if lap is None:
            raise InputError(f"{why}, so there is nothing to time")


def peak_rss_mb() -> float:
    """Of this program alone: getrusage would include whichever process started it."""
    return round(int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024, 1)
