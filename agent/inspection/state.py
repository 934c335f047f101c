"""What the threads of a running station share."""

import time
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Literal

from .. import __version__
from ..config import StationFile
from .alarms import BLOCKING, Alarms
from .batch_label import BatchLabel
from .events import Events
from .handshake import Handshake
from .latency import Latency
from .marked_kinds import MarkedKinds
from .pipeline import Pipeline
from .port import LabelReply
from .recent_frames import RecentFrames
from .shift_counts import ShiftCounts
from .status import Signals, State, Status
from .ticket import RecipeIdentity


class StationState:
    def __init__(self, config: StationFile, recipe_name: str, next_id: Callable[[], int]) -> None:
        """`recipe_name` is that of the recipe which is about to load, and empty if there is none."""
        self.phase: Literal["starting", "running", "stopped"] = "starting"
        self.alarms = Alarms()
        self.events = Events()
        self.frames = RecentFrames()
        self.latency = Latency(self.alarms)
        self.kinds = MarkedKinds()
        self.shift_counts = ShiftCounts()
        self.events.listen("shift", self.shift_counts.on_event)
        self.batch_label = BatchLabel(config.state_dir)
        self.handshake = Handshake(config, recipe_name, self.events, self.alarms, next_id, lambda: self.label)
        self._started_s = time.monotonic()

    @property
    def config(self) -> StationFile:
        return self.handshake.config

    @property
    def pipeline(self) -> Pipeline | None:
        """None until the first has loaded."""
        return self.handshake.pipeline

    @property
    def recipe(self) -> RecipeIdentity:
        return self.handshake.identify(self.pipeline)

    @property
    def label(self) -> str | None:
        """The batch's label: the one that was set last, or else the station file's."""
        return self.batch_label.get(default=self.config.label)

    @property
    def current(self) -> State:
        if self.phase == "stopped":
            return "stopped"
        if self.alarms.blocking:
            return "fault"
        return "ready" if self.phase == "running" else "starting"

    def readiness(self) -> str:
        """The state, with the name of the alarm in place of `fault`."""
        current = self.current
        alarms = (name for name in self.alarms.active() if name in BLOCKING)
        return next(alarms, current) if current == "fault" else current

    def set_label(self, label: str | None) -> LabelReply:
        self.batch_label.set(label)
        pipeline = self.pipeline
        return LabelReply(label, checked=pipeline is not None and pipeline.recipe.needs_label)

    def signals(self) -> Signals:
        return self.handshake.signals(ready=self.current == "ready")

    def status(self) -> Status:
        config, recipe = self.config, self.recipe
        return Status(
            station=config.station,
            state=self.current,
            mode=config.trigger.mode,
            simulated=not config.camera.live,
            shadow=config.shadow,
            recipe=recipe.name,
            recipe_number=recipe.number,
            recipe_sha=recipe.sha,
            label=self.label,
            runtime=recipe.runtime,
            counts=self.handshake.counts(),
            shift=self.shift_counts.at(datetime.now(timezone.utc), config.calendar),
            drops=self.events.drops(),
            alarms=self.alarms.active(),
            latency_ms=self.latency.total_ms,
            deadline_ms=config.trigger.deadline_ms,
            heartbeat=self.handshake.heartbeat,
            uptime_s=round(time.monotonic() - self._started_s, 1),
            version=__version__,
        )
