"""What a link is given, and the snapshot that it shows."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Literal, Protocol

from depthgate.models.result import Result
from depthgate.models.verdict import Finding, Reason, Verdict

from .. import __version__
from ..config import StationFile
from ..recipes.requests import Changes
from .alarms import Alarm, Alarms
from .batch_label import Batch
from .events import Events
from .handshake import Handshake, Ticket
from .known_parts import Trial
from .recent_frames import Newest

State = Literal["starting", "ready", "fault", "stopped"]


class Link(Protocol):
    def close(self) -> None:
        """Send or write what is held, within a few seconds at most."""


@dataclass(frozen=True)
class Serving:
    """The recipe in use. Its sha and runtime are unknown until it has loaded."""

    name: str
    number: int
    sha: str = ""
    runtime: str | None = None
    needs_label: bool = False


@dataclass(frozen=True)
class Status:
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
    drops: dict[str, int]  # by queue
    alarms: dict[str, str]  # name: what is wrong
    latency_ms: float | None  # from a frame to its verdict; the median of the last few
    deadline_ms: float
    heartbeat: int
    uptime_s: float
    version: str


class Line:
    def __init__(self, config: StationFile, next_id: Callable[[], int]) -> None:
        self.config = config
        self.serving = Serving(config.recipe.stem, config.number_of(config.recipe.stem))
        self.phase: Literal["starting", "running", "stopped"] = "starting"
        self.latency_ms: float | None = None
        self.alarms = Alarms()
        self.events = Events()
        self.changes = Changes(self.alarms)
        self.newest = Newest()
        self.trial = Trial()
        self.batch = batch = Batch(config.state_dir, config.label)
        self.handshake = Handshake(
            config.trigger, self.events, self._stamp, self._is_ready, batch_label=lambda: batch.label
        )
        self._next_id = next_id
        self._started_s = time.monotonic()

    def reconfigure(self, config: StationFile) -> None:
        self.config, self.serving = config, replace(self.serving, number=config.number_of(self.serving.name))
        self.batch.first = config.label
        self.handshake.configure(config.trigger)

    @property
    def state(self) -> State:
        if self.phase == "stopped":
            return "stopped"
        if self.alarms.blocking:
            return "fault"
        return "ready" if self.phase == "running" else "starting"

    def status(self) -> Status:
        serving = self.serving
        return Status(
            station=self.config.station,
            state=self.state,
            mode=self.config.trigger.mode,
            simulated=not self.config.camera.live,
            shadow=self.config.shadow,
            recipe=serving.name,
            recipe_number=serving.number,
            recipe_sha=serving.sha,
            label=self.batch.label,
            runtime=serving.runtime,
            counts=self.handshake.counts(),
            drops=self.events.drops(),
            alarms={alarm.value: detail for alarm, detail in self.alarms.active().items()},
            latency_ms=self.latency_ms,
            deadline_ms=self.config.trigger.deadline_ms,
            heartbeat=self.handshake.signals().heartbeat,
            uptime_s=round(time.monotonic() - self._started_s, 1),
            version=__version__,
        )

    def _is_ready(self) -> bool:
        return self.state == "ready" and not self.config.shadow

    def _stamp(self, ticket: Ticket, finding: Finding) -> Result:
        """Every verdict passes here, so none by another product's recipe can leave once the PLC has asked."""
        if (wanted := self.changes.wanted) and finding.verdict is not Verdict.FAULT:
            why = f"the PLC asked for {wanted}, which does not serve yet"
            finding = replace(finding, reason=Reason.NOT_READY, detail=why, checks=(), defects=(), map=None)
        result = self._result(ticket, finding)
        return replace(result, verification=True) if self.trial.claims(result) else result

    def _result(self, ticket: Ticket, finding: Finding) -> Result:
        now_s, now = time.monotonic(), datetime.now(timezone.utc)
        exposed_s = ticket.frame.exposed_s if ticket.frame else ticket.started_s
        if finding.reason is Reason.OK and Alarm.DUPLICATE_STATION in self.alarms.active():
            # The PLC cannot tell our pass from that of a camera on another belt.
            finding = replace(finding, reason=Reason.NOT_READY, detail="another station has the same name")
        return Result(
            finding=self.config.cell.placed(finding),
            station=self.config.station,
            id=self._next_id(),
            frame=ticket.frame_name,
            recipe=self.serving.name,
            recipe_sha=self.serving.sha,
            recipe_number=self.serving.number,
            captured_at=now + timedelta(seconds=exposed_s - now_s),
            valid_until=now + timedelta(seconds=ticket.started_s + self.handshake.deadline_s - now_s),
            age_ms=(now_s - exposed_s) * 1000,
            part_id=ticket.part_id,
            label=ticket.label,
            simulated=not self.config.camera.live,
        )
