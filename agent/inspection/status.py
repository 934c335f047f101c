"""Snapshots of the station, as links show them."""

from dataclasses import dataclass
from typing import Any, Literal

from depthgate.models.result import Result

State = Literal["starting", "ready", "fault", "stopped"]


@dataclass(frozen=True)
class Signals:
    """What a PLC sees at one moment."""

    ready: bool
    busy: bool  # a part is waiting for its verdict
    heartbeat: int
    result: Result | None  # held until it is acknowledged or a trigger is taken; then the next that waits
    send_by_s: float  # that result's deadline, on time.monotonic


@dataclass(frozen=True)
class Status:
    """The fields are those of the `status` topic."""

    station: str
    state: State
    mode: str
    simulated: bool
    shadow: bool
    recipe: str
    recipe_number: int
    recipe_sha: str
    label: str | None  # the batch's
    runtime: str | None
    counts: dict[str, int]  # pass, reject and fault, since the start
    shift: dict[str, Any]  # its name, when it began, and its own counts
    drops: dict[str, int]  # by queue
    alarms: dict[str, str]  # name: what is wrong
    latency_ms: float | None  # from a frame to its verdict; the median of the last few
    deadline_ms: float
    heartbeat: int
    uptime_s: float
    version: str
