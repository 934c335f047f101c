"""One part, one verdict, in time. MQTT, Modbus and Sparkplug are views of this."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.result import Result
from depthgate.models.verdict import Finding, Reason, Verdict

from ..config import TriggerSettings
from .events import Answered, Events, LateScore

MARGIN_S = 0.02  # inspection is given up this long before the deadline, so that the fault still arrives by it
FAULT_GRACE_S = 0.1  # a busy machine may be this late with the fault; any later and it is only recorded
STILL_S = 1.0  # without a verdict
MAX_HELD = 256
REDELIVERY_S = 10.0
REDELIVERY_DEPTH = 8  # triggers; fewer than any PLC counter takes to wrap


class Refused(Exception):
    """A command that was not carried out. The message is for whoever sent it."""


@dataclass(eq=False)
class Ticket:
    """A verdict that the station owes."""

    started_s: float  # the trigger, or else the exposure
    part_id: str | None = None
    seq: int | None = None
    label: str | None = None
    frame: Frame | None = None
    frame_name: str = ""
    finding: Finding | None = None
    result: Result | None = None  # once it has gone out
    part: Part | None = None  # so that even a deadline's fault has its lane and place


@dataclass(frozen=True)
class Signals:
    """What a PLC sees at one moment."""

    ready: bool
    busy: bool  # a verdict is owed
    heartbeat: int
    result: Result | None  # held until it is acknowledged or a trigger is taken; then the next that waits


class Handshake:
    """Safe to call from any thread. Verdicts leave in the order in which their parts came."""

    def __init__(
        self,
        settings: TriggerSettings,
        events: Events,
        stamp: Callable[[Ticket, Finding], Result],  # gives the next id
        ready: Callable[[], bool],
        clock: Callable[[], float] = time.monotonic,
        batch_label: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._batch_label = batch_label
        self._events, self._stamp, self._ready, self._clock = events, stamp, ready, clock
        self.configure(settings)
        lock = threading.RLock()
        self._changed, self._gap = threading.Condition(lock), threading.Condition(lock)
        self._sent_s = -math.inf
        self._owed: deque[Ticket] = deque()
        self._recent: deque[tuple[str | None, int | None, float]] = deque(maxlen=REDELIVERY_DEPTH)
        self._unable: Finding | None = Finding(Reason.NOT_READY, "the station is starting")
        self._held: deque[Result] = deque(maxlen=MAX_HELD)
        self._counts = Counter(dict.fromkeys(Verdict, 0))
        self._heartbeat = 0

    # For the links

    def trigger(self, source: str, part_id: str | None, seq: int | None = None, label: str | None = None) -> None:
        """Ask for a verdict, which comes as an event. With no `seq`, a repeat is known only while its part is owed."""
        if self._settings.mode != "plc":
            raise Refused(f"trigger.mode is {self._settings.mode}, so the station takes no triggers")
        if source != self._settings.source:
            raise Refused(f"triggers come by {self._settings.source}, not {source}")
        with self._changed:
            ticket = Ticket(self._clock(), part_id, seq, label or self._batch_label())
            if self._is_redelivered(ticket):
                self._events.count_drop("redelivered")
                return
            self._recent.append((part_id, seq, ticket.started_s))
            if not self._owed:
                self._held.clear()
            if fault := Finding(Reason.BUSY, "the last trigger is not answered yet") if self._owed else self._unable:
                self._send(ticket, fault)
            else:
                self._owed.append(ticket)
                self._changed.notify_all()

    def acknowledge(self) -> None:
        with self._changed, suppress(IndexError):
            self._held.popleft()

    def signals(self) -> Signals:
        with self._changed:
            return Signals(self._ready(), bool(self._owed), self._heartbeat, next(iter(self._held), None))

    def counts(self) -> dict[str, int]:
        with self._changed:
            return {verdict.name.lower(): count for verdict, count in self._counts.items()}

    # For the loop

    def configure(self, settings: TriggerSettings) -> None:
        self._settings, self.deadline_s = settings, settings.deadline_ms / 1000
        self.budget_s = self.deadline_s - min(MARGIN_S, self.deadline_s / 10)

    def beat(self) -> None:
        self._heartbeat += 1

    def set_unable(self, fault: Finding | None) -> None:
        """While there is a fault, it answers every trigger that has no picture yet."""
        with self._changed:
            self._unable = fault
            if fault and (ticket := self._awaiting_frame()):
                self.answer(ticket, fault)

    def wants_frame(self, timeout_s: float) -> bool:
        """Wait for a trigger that has no picture yet, and for its settling time."""
        with self._changed:
            ticket = self._changed.wait_for(self._awaiting_frame, timeout_s)
            if ticket and (settling_s := self._settled_s(ticket) - self._clock()) > 0:
                self._changed.wait(min(settling_s, timeout_s))
            return ticket is not None and ticket.finding is None and self._clock() >= self._settled_s(ticket)

    def claim(self, frame: Frame) -> Ticket | None:
        """The trigger that this frame answers, if it was exposed late enough for one."""
        with self._changed:
            if (ticket := self._awaiting_frame()) is None or frame.exposed_s < self._settled_s(ticket):
                return None
            ticket.frame, ticket.frame_name = frame, frame.name
            return ticket

    def owe(self, frame: Frame | None, finding: Finding | None = None, part: Part | None = None) -> Ticket:
        """A part that the station found by itself. Without a frame to inspect, it needs a finding."""
        with self._changed:
            started_s, name = (frame.exposed_s, frame.name) if frame else (self._clock(), "")
            # Behind others it may wait a whole deadline, and a frame for each such fault would fill the memory.
            kept = None if finding and self._owed else frame
            ticket = Ticket(started_s, None, None, self._batch_label(), kept, name, finding, part=part)
            self._owed.append(ticket)
            self._release()
            self._changed.notify_all()
            return ticket

    def owe_before(self, ticket: Ticket, parts: Sequence[Part]) -> list[Ticket]:
        """A verdict for each of these parts of a trigger, to go out ahead of its own. None once that has gone out."""
        with self._changed:
            if ticket.result:
                return []
            tickets = [replace(ticket, part=part) for part in parts]
            for own in tickets:
                self._owed.insert(self._owed.index(ticket), own)
            return tickets

    def answer(self, ticket: Ticket, finding: Finding, keep_frame: bool = True) -> None:
        with self._changed:
            self._release()  # the deadline comes first, even if its timer has not woken yet
            if ticket.finding is None:
                ticket.finding, ticket.frame = finding, ticket.frame if keep_frame else None
                self._release()
            elif ticket.result and finding.checks:
                self._events.publish(LateScore(replace(ticket.result, finding=finding), ticket.frame))

    def enforce_deadlines(self, timeout_s: float) -> None:
        """Sleep until the next deadline or a change, and send what has come due."""
        with self._changed:
            self._changed.wait(min([timeout_s, *(self.left_s(ticket) for ticket in self._owed)]))
            self._release()

    def left_s(self, ticket: Ticket) -> float:
        return ticket.started_s + self.budget_s - self._clock()

    def settled(self, timeout_s: float) -> bool:
        """Wait until nothing is owed."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._owed, timeout_s)

    def gap_begins(self, timeout_s: float) -> bool:
        """Wait until a verdict has gone out and none is owed, when the next is farthest off. Not on a still line."""
        with self._changed:
            if not self._owed and self._clock() - self._sent_s > STILL_S:
                return False
            return self._gap.wait(timeout_s)

    def fail_all(self, fault: Finding) -> None:
        with self._changed:
            self._unable = fault
            for ticket in self._owed:
                ticket.finding = ticket.finding or fault
            self._release()

    def _awaiting_frame(self) -> Ticket | None:
        return next((ticket for ticket in self._owed if not (ticket.frame or ticket.finding)), None)

    def _settled_s(self, ticket: Ticket) -> float:
        return ticket.started_s + self._settings.settle_ms / 1000

    def _is_redelivered(self, ticket: Ticket) -> bool:
        key = ticket.part_id, ticket.seq
        if ticket.seq is None:
            return ticket.part_id is not None and any((owed.part_id, owed.seq) == key for owed in self._owed)
        return any((part, seq) == key and ticket.started_s - at_s < REDELIVERY_S for part, seq, at_s in self._recent)

    def _release(self) -> None:
        while self._owed:
            first = self._owed[0]
            # A part that is due takes those ahead of it along, or it would go out of order or out of time.
            if first.finding is None and all(self.left_s(ticket) > 0 for ticket in self._owed):
                return
            self._send(self._owed.popleft(), first.finding or self._overdue(first))
            self._changed.notify_all()

    def _overdue(self, ticket: Ticket) -> Finding:
        within = f"within {self._settings.deadline_ms:g} ms"
        if ticket.frame is None:
            return Finding(Reason.STALE_FRAME, f"no frame exposed after the trigger came {within}")
        return Finding(Reason.DEADLINE, f"not inspected {within}")

    def _send(self, ticket: Ticket, finding: Finding) -> None:
        send_by_s = ticket.started_s + self.deadline_s
        if finding.verdict is not Verdict.FAULT and self._clock() > send_by_s:
            finding = self._overdue(ticket)
        if finding.verdict is Verdict.FAULT:
            send_by_s += FAULT_GRACE_S
        finding = ticket.part.placed(finding) if ticket.part else finding
        ticket.finding, ticket.result = finding, self._stamp(ticket, finding)
        self._counts[ticket.result.verdict] += not ticket.result.verification
        if (self._settings.mode, self._settings.source) != ("plc", "modbus"):  # nobody is bound to acknowledge
            self._held.clear()
        if self._clock() <= send_by_s and not finding.nest:  # a nest's pass must not be read as its fixture's
            self._held.append(ticket.result)
        self._events.publish(Answered(ticket.result, ticket.frame, send_by_s))
        self._sent_s = self._clock()
        if not self._owed:
            self._gap.notify_all()
