"""Inspection on a thread of its own, so that the loop keeps seeing parts while one is judged."""

import logging
import math
import queue
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.inspector import crash
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding, Reason
from depthgate.models.view import Detections, View

from .alarms import Alarm
from .handshake import Ticket
from .state import Line

log = logging.getLogger(__name__)

JOBS_WAITING = 8
TIMINGS = 5  # the median of so many, so that one hiccup does not stop the line
REHEARSE_EVERY_S = 1.0
MIN_STUCK_S = 2.0
FIRST_STUCK_S = 30.0  # before anything has been timed

OVERLOADED = Finding(Reason.BUSY, "parts arrive faster than they can be inspected")


class Inspects(Protocol):
    """What the station uses of an Inspector."""

    @property
    def recipe(self) -> Recipe: ...
    @property
    def runtime(self) -> str: ...
    def detect(self, frame: Frame) -> Detections: ...
    def judge(self, frame: Frame, parts: Sequence[Part]) -> list[Finding]: ...


def _dummy(view: View) -> tuple[Frame, list[Part]]:
    """A blank frame with one job's parts at the spot. It times the whole path before any real part has come."""
    width, height = view.size
    frame = Frame(np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint16), view.lens, label="none")
    at_once = len(view.scene.nests) if view.scene.kind == "fixture" else view.tiles
    return frame, [Part(*view.spot_px, area_px=1, box=view.region)] * at_once


@dataclass(frozen=True)
class Job:
    frame: Frame
    parts: Sequence[Part]
    tickets: Sequence[Ticket]
    join: Callable[[list[Finding]], list[Finding]]  # from one a part to one a ticket
    find_ms: float
    given_s: float = field(default_factory=time.monotonic)


class Judge:
    def __init__(self, line: Line, inspector: Inspects) -> None:
        self._line, self._handshake, self._inspector = line, line.handshake, inspector
        self.find_ms = 0.0  # how long the loop took to find the parts of its latest frame
        self._jobs: queue.Queue[Job | None] = queue.Queue()  # `submit` bounds it
        self._took_s: deque[float] = deque(maxlen=TIMINGS)
        self._leads_s: deque[float] = deque(maxlen=TIMINGS)  # from the start of a deadline until its job is given
        self._usual_s = 0.0
        self._began_s: float | None = None
        self._done = threading.Condition()
        self._open_jobs = 0
        self._thread = threading.Thread(target=self._run, name="judge", daemon=True)
        self._thread.start()

    @property
    def measured(self) -> bool:
        return len(self._took_s) > TIMINGS // 2

    @property
    def stuck(self) -> bool:
        began_s = self._began_s
        limit_s = max(MIN_STUCK_S, 2 * self._handshake.deadline_s, 4 * self._usual_s)
        return began_s is not None and time.monotonic() - began_s > (limit_s if self.measured else FIRST_STUCK_S)

    def submit(
        self,
        frame: Frame,
        parts: Sequence[Part],
        tickets: Sequence[Ticket],
        join: Callable[[list[Finding]], list[Finding]] = list,
    ) -> None:
        with self._done:
            ahead = self._open_jobs
            room = ahead <= JOBS_WAITING and (ahead + 1) * self._usual_s < self._handshake.left_s(tickets[0])
            self._open_jobs += (taken := room or not ahead)
        if taken:
            self._jobs.put(Job(replace(frame, label=tickets[0].label), parts, tickets, join, self.find_ms))
        else:
            for ticket in tickets:
                self._handshake.answer(ticket, OVERLOADED, keep_frame=False)

    def idle(self, timeout_s: float) -> bool:
        with self._done:
            return self._done.wait_for(lambda: not self._open_jobs, timeout_s)

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join(MIN_STUCK_S)

    def _run(self) -> None:
        while not self.measured:
            self._rehearse()
        while True:
            try:
                job = self._jobs.get(timeout=REHEARSE_EVERY_S)
            except queue.Empty:
                # A PLC sends no parts to a station that is not ready, so it has to find out by itself that it is.
                if not self._assess():
                    self._rehearse()
                continue
            if job is None:
                return
            if any(ticket.finding is None for ticket in job.tickets):
                self._work(job)
            with self._done:
                self._open_jobs -= 1
                self._done.notify_all()

    def _work(self, job: Job) -> None:
        self._began_s = began_s = time.monotonic()
        try:
            findings = job.join(self._inspector.judge(job.frame, job.parts))
            answers = list(zip(job.tickets, findings, strict=True))
        except Exception as error:
            log.exception("inspection failed")
            answers = [(ticket, crash(error)) for ticket in job.tickets]
        took_s, self._began_s = time.monotonic() - began_s, None
        for ticket, finding in answers:
            self._handshake.answer(ticket, replace(finding, stages_ms={"find": job.find_ms, **finding.stages_ms}))
        if any(finding.checks for _, finding in answers):  # an early failure says nothing of the speed
            self._note(job.given_s - job.tickets[0].started_s, took_s)

    def _rehearse(self) -> None:
        self._began_s = began_s = time.monotonic()
        try:
            self._inspector.judge(*_dummy(self._inspector.recipe.view))
        except Exception:
            log.exception("inspection failed")
        self._began_s = None
        trigger = self._line.config.trigger
        # A trigger may come just after an exposure has begun, and then waits for the next.
        fps = self._line.config.camera.fps or (30 if self._line.config.camera.live else math.inf)
        self._note((trigger.settle_ms / 1000 + 1 / fps) * (trigger.mode == "plc"), time.monotonic() - began_s)

    def _note(self, lead_s: float, took_s: float) -> None:
        self._leads_s.append(lead_s)
        self._usual_s = statistics.median([*self._took_s, took_s][-TIMINGS:])
        if len(self._took_s) >= TIMINGS // 2:
            self._assess()
        self._took_s.append(took_s)  # last, so that `measured` is never true before the alarm is

    def _assess(self) -> bool:
        """Whether the measured latency fits the deadline."""
        latency_s = statistics.median(self._leads_s) + self._usual_s
        self._line.latency_ms = round(latency_s * 1000, 1)
        if fits := latency_s < self._handshake.budget_s:
            self._line.alarms.clear(Alarm.TOO_SLOW)
        else:
            deadline_ms = self._line.config.trigger.deadline_ms
            detail = f"a verdict takes {latency_s * 1000:.0f} ms, and trigger.deadline_ms is {deadline_ms:g}"
            self._line.alarms.set(Alarm.TOO_SLOW, detail)
        return fits
