"""One part, one verdict, in time. Every result leaves through `Handshake._send`, and nothing changes it afterwards."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.result import Result
from depthgate.models.verdict import Finding, Reason, Verdict

from ..config import StationFile
from .alarms import Alarm, Alarms
from .events import Answered, Events, LateScore
from .held import Held, HeldResults
from .known_parts import KnownPartsRun
from .pipeline import Pipeline
from .plc_clock import PlcClock
from .port import TriggerRequest
from .status import Signals
from .ticket import RecipeIdentity, Ticket

MARGIN_S = 0.02  # inspection is given up this long before the deadline, so that the fault still arrives by it
FAULT_GRACE_S = 0.1  # a busy machine may be this late with a fault; any later and it is only recorded
STILL_LINE_S = 1.0  # after this long without a verdict, no next one is expected soon
REDELIVERY_S = 10.0  # within which a broker may deliver a trigger again
REDELIVERY_DEPTH = 8  # triggers; fewer than any PLC counter takes to wrap

BUSY = Finding(Reason.BUSY, "the last trigger is not answered yet")


class Handshake:
    """Safe to call from any thread. Verdicts leave in the order in which their tickets were opened."""

    def __init__(
        self,
        config: StationFile,
        recipe_name: str,  # for the results that go out before there is a pipeline
        events: Events,
        alarms: Alarms,
        next_id: Callable[[], int],
        batch_label: Callable[[], str | None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.config = config
        self.pipeline: Pipeline | None = None  # the one in use
        self.awaited_product: str | None = None  # what the PLC asked for, until it serves
        self.known_parts = KnownPartsRun()
        self.heartbeat = 0  # counted up by the loop's thread
        self._first_recipe_name = recipe_name
        self._events = events
        self._alarms = alarms
        self._next_id = next_id
        self._batch_label = batch_label
        self._clock = clock
        lock = threading.RLock()
        self._changed = threading.Condition(lock)
        self._became_idle = threading.Condition(lock)
        self._open: deque[Ticket] = deque()
        self._recent_triggers: deque[tuple[str | None, int | None, float]] = deque(maxlen=REDELIVERY_DEPTH)
        self._station_fault: Finding | None = Finding(Reason.NOT_READY, "the station is starting")
        self._held = HeldResults(events)
        self._plc_clock = PlcClock()
        self._counts = Counter(dict.fromkeys(Verdict, 0))
        self._last_sent_s = -math.inf

    # From the PLC

    def trigger(self, request: TriggerRequest, fault: Finding | None = None) -> None:
        """Open a ticket that waits for its frame, or answer it with `fault`. The verdict comes as an event."""
        with self._changed:
            ticket = self._new_ticket(self._clock(), request.label)
            ticket.part_id, ticket.seq = request.part_id, request.seq
            if self._is_redelivered(ticket):
                self._events.count_drop("redelivered")
                return
            self._recent_triggers.append((ticket.part_id, ticket.seq, ticket.started_s))
            late_fault = self._fault_if_late(request, ticket.started_s)
            if self._open:
                self._send(ticket, late_fault or BUSY)
                return
            self._held.clear()
            if fault := self._station_fault or fault or late_fault:
                self._send(ticket, fault)
                return
            self._open.append(ticket)
            self._changed.notify_all()

    def acknowledge(self, result_id: int | None = None) -> None:
        with self._changed:
            self._held.release(result_id)

    def note_clock(self, plc_ms: int) -> None:
        with self._changed:
            self._plc_clock.note(plc_ms, self._clock())

    def await_product(self, product: str) -> None:
        """From now until a pipeline of this product is in use, every verdict is a fault."""
        with self._changed:
            self.awaited_product = product
            self._alarms.set(Alarm.RECIPE, f"the PLC asked for {product}, which is loading")

    def signals(self, ready: bool) -> Signals:
        with self._changed:
            shadow = self.config.shadow
            held = None if shadow else self._held.first(self._clock())
            result, send_by_s = held or (None, 0.0)
            return Signals(ready and not shadow, bool(self._open), self.heartbeat, result, send_by_s)

    def counts(self) -> dict[str, int]:
        with self._changed:
            return {verdict.name.lower(): count for verdict, count in self._counts.items()}

    # From the station

    def use(self, config: StationFile, pipeline: Pipeline) -> None:
        """New tickets go to this pipeline. Those that have their frame stay with the old one."""
        with self._changed:
            self.config, self.pipeline = config, pipeline
            if self.awaited_product == pipeline.recipe.name:
                self.awaited_product = None
                self._alarms.clear(Alarm.RECIPE)

    def identify(self, pipeline: Pipeline | None) -> RecipeIdentity:
        if pipeline is None:
            return RecipeIdentity(self._first_recipe_name, self.config.number_of(self._first_recipe_name))
        recipe = pipeline.recipe
        return RecipeIdentity(recipe.name, self.config.number_of(recipe.name), recipe.sha, pipeline.inspector.runtime)

    def set_station_fault(self, fault: Finding | None) -> None:
        """While there is a fault, it answers every trigger that has no frame yet."""
        with self._changed:
            self._station_fault = fault
            if fault and (ticket := self._ticket_without_frame()):
                self.answer(ticket, fault)

    def fail_all(self, fault: Finding) -> None:
        """Like `set_station_fault`, but it also answers the parts that are being judged."""
        with self._changed:
            self._station_fault = fault
            for ticket in self._open:
                ticket.finding = ticket.finding or fault
            self._send_due()

    def enforce_deadlines(self, timeout_s: float) -> None:
        """Sleep until the next deadline or a change, and send what has come due."""
        with self._changed:
            self._changed.wait(min([timeout_s, *map(self.time_left_s, self._open)]))
            self._send_due()

    # From the loop and the worker

    def wait_for_trigger(self, timeout_s: float) -> bool:
        """Whether a trigger wants a frame now. Waits for one, and for its settling time."""
        with self._changed:
            ticket = self._changed.wait_for(self._ticket_without_frame, timeout_s)
            if ticket is None:
                return False
            settling_s = self._earliest_exposure_s(ticket) - self._clock()
            if settling_s > 0:
                self._changed.wait(min(settling_s, timeout_s))
            return ticket.finding is None and self._clock() >= self._earliest_exposure_s(ticket)

    def claim(self, frame: Frame) -> Ticket | None:
        """Give this frame to the trigger that waits for one, if it was exposed late enough."""
        with self._changed:
            ticket = self._ticket_without_frame()
            if ticket is None or frame.exposed_s < self._earliest_exposure_s(ticket):
                return None
            ticket.frame, ticket.frame_name = frame, frame.name
            ticket.pipeline, ticket.awaited_product = self.pipeline, self.awaited_product
            return ticket

    def open_ticket(
        self, frame: Frame | None, finding: Finding | None = None, part: Part | None = None, turn_degrees: float = 0
    ) -> Ticket:
        """For a part that the station found by itself. Without a frame to inspect, it needs a finding."""
        with self._changed:
            ticket = self._new_ticket(frame.exposed_s if frame else self._clock())
            ticket.finding, ticket.part, ticket.turn_degrees = finding, part, turn_degrees
            ticket.frame_name = frame.name if frame else ""
            # A fault may wait a whole deadline behind other tickets, and a frame for each would fill the memory.
            ticket.frame = None if finding and self._open else frame
            self._open.append(ticket)
            self._send_due()
            self._changed.notify_all()
            return ticket

    def open_tickets_before(self, trigger: Ticket, parts: Sequence[Part]) -> list[Ticket]:
        """A ticket for each of these parts, to go out ahead of their trigger's own. None if that has gone out."""
        with self._changed:
            if trigger.result:
                return []
            tickets = [replace(trigger, part=part) for part in parts]
            for ticket in tickets:
                self._open.insert(self._open.index(trigger), ticket)
            return tickets

    def answer(self, ticket: Ticket, finding: Finding, keep_frame: bool = True) -> None:
        with self._changed:
            self._send_due()  # the deadline comes first, even if its thread has not woken yet
            if ticket.finding is None:
                ticket.finding = finding
                if not keep_frame:
                    ticket.frame = None
                self._send_due()
            elif ticket.result and finding.checks:
                self._events.publish(LateScore(replace(ticket.result, finding=finding), ticket.frame))

    def time_left_s(self, ticket: Ticket) -> float:
        return ticket.started_s + budget_s(self.config) - self._clock()

    # For work that should not compete with a verdict

    def wait_until_idle(self, timeout_s: float) -> bool:
        """Wait until no ticket is open."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._open, timeout_s)

    def wait_for_gap(self, timeout_s: float) -> bool:
        """Wait until the last open ticket goes out, when the next verdict is farthest off. Not on a still line."""
        with self._changed:
            if not self._open and self._clock() - self._last_sent_s > STILL_LINE_S:
                return False
            return self._became_idle.wait(timeout_s)

    # Sending. All of the following runs under the lock.

    def _send_due(self) -> None:
        while self._open:
            first = self._open[0]
            # A ticket that is overdue takes those ahead of it along, or it would go out of order or out of time.
            if first.finding is None and all(self.time_left_s(ticket) > 0 for ticket in self._open):
                return
            self._send(self._open.popleft(), first.finding or self._deadline_fault(first))
            self._changed.notify_all()

    def _send(self, ticket: Ticket, finding: Finding) -> None:
        send_by_s = ticket.started_s + self.config.trigger.deadline_s
        ticket.finding = self._apply_rules(ticket, finding, send_by_s)
        if ticket.finding.verdict is Verdict.FAULT:
            send_by_s += FAULT_GRACE_S
        recipe = self.identify(ticket.pipeline)
        result = ticket.to_result(ticket.finding, self._next_id(), recipe, self.config, self._clock())
        result = replace(result, plc_ms=self._plc_clock.earliest_ms(result.exposed_s))
        if self.known_parts.take(result):
            result = replace(result, verification=True)
        else:
            self._counts[result.verdict] += 1
        ticket.result = result
        self._hold(result, send_by_s)
        self._events.publish(Answered(result, ticket.frame, send_by_s))
        self._last_sent_s = self._clock()
        if not self._open:
            self._became_idle.notify_all()

    def _apply_rules(self, ticket: Ticket, finding: Finding, send_by_s: float) -> Finding:
        """Every rule that can turn what inspection found into a fault."""
        if finding.verdict is Verdict.FAULT:
            return finding
        if self._clock() > send_by_s:
            return self._deadline_fault(ticket)
        if product := self.awaited_product or ticket.awaited_product:  # so it was judged as another product
            detail = f"the PLC asked for {product}, which does not serve yet"
            unjudged = replace(finding, checks=(), defects=(), map=None, measurements={})
            return replace(unjudged, reason=Reason.NOT_READY, detail=detail)
        if finding.passed and Alarm.DUPLICATE_STATION in self._alarms.active():
            # The PLC cannot tell our pass from that of a camera on another belt.
            return replace(finding, reason=Reason.NOT_READY, detail="another station answers in this one's place")
        return finding

    def _hold(self, result: Result, send_by_s: float) -> None:
        """Keep a result for a PLC that polls `signals`."""
        source = self.config.protocol(self.config.trigger.source)
        if not (source and source.acknowledges_each_result):
            self._held.clear()
        is_one_nest = bool(result.finding.nest)  # whose pass must not be read as the whole fixture's
        if self._clock() <= send_by_s and not is_one_nest:
            self._held.add(Held(result, send_by_s))

    def _fault_if_late(self, request: TriggerRequest, arrived_s: float) -> Finding | None:
        """By the time that a delayed trigger arrives, another part may be in view."""
        if request.plc_ms is None:
            return None
        delay_ms = self._plc_clock.note(request.plc_ms, arrived_s) * 1000
        if delay_ms <= self.config.trigger.max_delay_ms:
            return None
        return Finding(Reason.LATE_TRIGGER, f"the trigger was {delay_ms:.0f} ms on its way")

    def _deadline_fault(self, ticket: Ticket) -> Finding:
        within = f"within {self.config.trigger.deadline_ms:g} ms"
        if ticket.frame is None:
            return Finding(Reason.STALE_FRAME, f"no frame exposed after the trigger came {within}")
        return Finding(Reason.DEADLINE, f"not inspected {within}")

    def _new_ticket(self, started_s: float, label: str | None = None) -> Ticket:
        label = label or self._batch_label()
        return Ticket(started_s=started_s, pipeline=self.pipeline, awaited_product=self.awaited_product, label=label)

    def _ticket_without_frame(self) -> Ticket | None:
        return next((ticket for ticket in self._open if not (ticket.frame or ticket.finding)), None)

    def _earliest_exposure_s(self, ticket: Ticket) -> float:
        return ticket.started_s + self.config.trigger.settle_s

    def _is_redelivered(self, ticket: Ticket) -> bool:
        """Without a `seq`, a repeat is recognised only while the first is still open."""
        key = ticket.part_id, ticket.seq
        if ticket.seq is None:
            return ticket.part_id is not None and any((other.part_id, other.seq) == key for other in self._open)
        since_s = ticket.started_s - REDELIVERY_S
        return any((part_id, seq) == key and at_s > since_s for part_id, seq, at_s in self._recent_triggers)


def budget_s(config: StationFile) -> float:
    """How much of the deadline inspection may use. The margin takes at most a tenth of a short one."""
    deadline_s = config.trigger.deadline_s
    return deadline_s - min(MARGIN_S, deadline_s / 10)
