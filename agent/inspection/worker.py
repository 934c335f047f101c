"""Judging parts on a thread of its own, so that the loop keeps reading frames meanwhile."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.inspector import OtherFrames, crash
from depthgate.models.verdict import Finding, Reason

from .handshake import Handshake
from .latency import Latency, expected_lead_s
from .marked_kinds import MarkedKinds
from .pipeline import time_blank_job
from .ticket import Ticket

log = logging.getLogger(__name__)

MAX_WAITING_BYTES = 64e6  # of the frames that waiting jobs hold
MAX_WAITING_JOBS = 64
ALWAYS_ROOM_FOR_JOBS = 8  # however large their frames are
RETIME_EVERY_S = 1.0
MIN_STUCK_S = 2.0
AVERAGING_RESERVE = 0.25  # of the deadline is left, at least, when the last frame of an average is begun

OVERLOADED = Finding(Reason.BUSY, "parts arrive faster than they can be inspected")

Combine = Callable[[list[Finding]], list[Finding]]  # from a finding for each part to one for each ticket


@dataclass(frozen=True)
class Job:
    """Parts of one frame. Their tickets carry the same pipeline and label."""

    frame: Frame
    parts: Sequence[Part]
    tickets: Sequence[Ticket]
    combine: Combine = list
    detect_ms: float = 0.0  # how long the loop took to find the parts
    queued_s: float = field(default_factory=time.monotonic)

    @property
    def size_bytes(self) -> int:
        """Of its frame, and of those that are kept for averaging."""
        others = {frame for ticket in self.tickets for frame, _ in ticket.other_sightings}
        return sum(frame.size_bytes for frame in others | {self.frame})


class InferenceWorker:
    def __init__(self, handshake: Handshake, latency: Latency, kinds: MarkedKinds) -> None:
        self._kinds = kinds
        self._handshake = handshake
        self._latency = latency
        self._queue: queue.Queue[Job | None] = queue.Queue()  # `submit` bounds it, and None ends the thread
        self._job_done = threading.Condition()
        self._unfinished = 0
        self._busy_since_s: float | None = None
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    @property
    def stuck(self) -> bool:
        """Whether the present job has taken far longer than the deadline and than a usual job."""
        since_s = self._busy_since_s
        limit_s = max(MIN_STUCK_S, 2 * self._handshake.config.trigger.deadline_s, 4 * self._latency.job_s)
        return since_s is not None and time.monotonic() - since_s > limit_s

    def submit(self, job: Job) -> None:
        """Queue a job. Its parts get a fault if the queue is full, or if waiting would make it miss its deadline."""
        room_for_jobs = min(max(MAX_WAITING_BYTES / job.size_bytes, ALWAYS_ROOM_FOR_JOBS), MAX_WAITING_JOBS)
        with self._job_done:
            ahead = self._unfinished
            in_time = (ahead + 1) * self._latency.job_s < self._handshake.time_left_s(job.tickets[0])
            if ahead == 0 or (in_time and ahead <= room_for_jobs):
                self._unfinished += 1
                self._queue.put(job)
                return
        for ticket in job.tickets:
            self._handshake.answer(ticket, OVERLOADED, keep_frame=False)

    def wait_until_idle(self, timeout_s: float) -> bool:
        with self._job_done:
            return self._job_done.wait_for(lambda: self._unfinished == 0, timeout_s)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(MIN_STUCK_S)

    def _run(self) -> None:
        while self._do_next_job():  # a call for each, so that no finished job keeps an old pipeline in memory
            pass

    def _do_next_job(self) -> bool:
        """False once the worker is closed."""
        try:
            job = self._queue.get(timeout=RETIME_EVERY_S)
        except queue.Empty:
            self._retime_if_too_slow()
            return True
        if job is None:
            return False
        if any(ticket.finding is None for ticket in job.tickets):  # else their deadline passed in the queue
            self._judge(job)
        with self._job_done:
            self._unfinished -= 1
            self._job_done.notify_all()
        return True

    def _judge(self, job: Job) -> None:
        first = job.tickets[0]
        began_s = time.monotonic()
        try:
            assert first.pipeline  # no frame is read before there is one
            with self._busy():
                frame = replace(job.frame, label=first.label)
                findings = job.combine(first.pipeline.judge(frame, job.parts, self._other_frames(job)))
            findings = [self._kinds.named(finding, first.pipeline.recipe) for finding in findings]
            answers = list(zip(job.tickets, findings, strict=True))
        except Exception as error:
            log.exception("inspection failed")
            answers = [(ticket, crash(error)) for ticket in job.tickets]
        # Averaging gives way to any other job, so it says nothing of how many jobs can be done in time.
        averaging_ms = max(finding.stages_ms.get("average", 0) for _, finding in answers)
        job_s = time.monotonic() - began_s - averaging_ms / 1000

        for ticket, finding in answers:
            self._handshake.answer(ticket, replace(finding, stages_ms={"find": job.detect_ms, **finding.stages_ms}))
        was_scored = any(finding.checks for _, finding in answers)  # an early failure says nothing of the speed
        if was_scored and first.pipeline is self._handshake.pipeline:
            self._latency.add(self._handshake.config, job.queued_s - first.started_s, job_s)

    def _other_frames(self, job: Job) -> OtherFrames | None:
        def has_time() -> bool:
            reserve_s = AVERAGING_RESERVE * self._handshake.config.trigger.deadline_s
            return self._unfinished == 1 and min(map(self._handshake.time_left_s, job.tickets)) > reserve_s

        sightings = {ticket.part: ticket.other_sightings for ticket in job.tickets if ticket.part}
        return OtherFrames(sightings, has_time) if any(sightings.values()) else None

    def _retime_if_too_slow(self) -> None:
        """A PLC sends no parts to a station that is not ready, so only blank jobs can show that it is fast again."""
        pipeline = self._handshake.pipeline
        if pipeline is None or not self._latency.too_slow:
            return
        try:
            with self._busy():
                job_s = time_blank_job(pipeline.inspector)
        except Exception:
            log.exception("inspection failed")
            return
        if pipeline is self._handshake.pipeline:
            self._latency.add(self._handshake.config, expected_lead_s(self._handshake.config), job_s)

    @contextmanager
    def _busy(self) -> Iterator[None]:
        self._busy_since_s = time.monotonic()
        try:
            yield
        finally:
            self._busy_since_s = None
