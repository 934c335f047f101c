"""The modes that inspect single frames: `plc` on a trigger, and `every` without one."""

import time
from collections.abc import Sequence
from dataclasses import replace

from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.inspector import NO_CHECK, nothing_whole
from depthgate.models.verdict import Finding
from depthgate.models.view import Detections

from ..alarms import Alarm
from ..ticket import Ticket
from ..worker import OVERLOADED
from .mode import NOSE_TO_TAIL, Mode, ModeContext
from .trigger_place import TriggerPlace

IDLE_CHECK_S = 0.25  # between triggers the picture is checked this often, so that a covered lens is known early


class PlcMode(Mode):
    """One verdict for each trigger, from the first frame that is exposed after it and the settling time."""

    def __init__(self, context: ModeContext) -> None:
        self._context = context
        self._place = TriggerPlace(context.recipe.view)
        self._idle_check_s = 0.0

    def on_frame(self, frame: Frame, dropped: int) -> None:
        if ticket := self._context.handshake.claim(frame):
            self._inspect(ticket, frame)
        elif time.monotonic() - self._idle_check_s > IDLE_CHECK_S:
            self._idle_check_s = time.monotonic()
            self._context.detect(frame)

    def _inspect(self, ticket: Ticket, frame: Frame) -> None:
        handshake, scene = self._context.handshake, self._context.recipe.view.scene
        detections = self._context.detect(frame)
        if detections.trouble:
            handshake.answer(ticket, detections.trouble)
        elif scene.fixed_places:  # each nest gets a verdict, and then the whole fixture or surface
            nest_tickets = handshake.open_tickets_before(ticket, [part for part in detections.parts if part.nest])
            if ticket.finding is None:
                self._context.submit(frame, detections.parts, [*nest_tickets, ticket], scene.conclude)
        else:
            self._inspect_on_belt(ticket, frame, detections)

    def _inspect_on_belt(self, ticket: Ticket, frame: Frame, detections: Detections) -> None:
        """A foreign object has no trigger of its own, so it stops whichever trigger sees it."""
        handshake, settings = self._context.handshake, self._context.handshake.config.trigger
        window = Window(*settings.window) if settings.window else None
        foreign = detections.foreign
        part_or_fault = self._place.part_for(detections.parts, window)
        if isinstance(part_or_fault, Finding):
            if self._shows_a_row(detections.parts):
                self._context.alarms.set(Alarm.PARTS_TOUCHING, NOSE_TO_TAIL)
            handshake.answer(ticket, foreign[0].flaw_finding if foreign else part_or_fault)
            return

        part = part_or_fault
        self._context.alarms.clear(Alarm.PARTS_TOUCHING)
        others = []
        if settings.parts == "all":
            others = [other for other in detections.parts if other.whole and other is not part]
        if foreign and not part.flaw:
            part = replace(part, flaw=foreign[0].flaw)
        self._context.submit(frame, [part, *others], [ticket], _first_failure)

    def _shows_a_row(self, parts: Sequence[Part]) -> bool:
        """Parts that ride nose to tail look like one that is too large, and reaches out of the view."""
        limits = self._context.recipe.view.limits
        if limits is None:
            return False
        _, max_area = limits.area
        return any(not part.whole and part.area > max_area for part in parts)


def _first_failure(findings: list[Finding]) -> list[Finding]:
    """One finding for all the parts in view, which passes only if they all do."""
    finding = next((finding for finding in findings if not finding.passed), findings[0])
    if len(findings) > 1:
        finding = replace(finding, detail=f"{finding.detail} (one of {len(findings)} parts in view)".strip())
    return [finding]


class EveryMode(Mode):
    """Each frame is inspected as if it had been triggered."""

    def __init__(self, context: ModeContext) -> None:
        self._context = context

    def on_frame(self, frame: Frame, dropped: int) -> None:
        handshake = self._context.handshake
        for _ in range(dropped):
            handshake.open_ticket(None, OVERLOADED)
        detections = self._context.detect(frame)
        parts = [part for part in detections.parts if part.whole]
        if parts:
            self._inspect(frame, parts)
        elif not detections.foreign:
            handshake.open_ticket(frame, detections.trouble or nothing_whole(detections))
        for thing in detections.foreign:
            handshake.open_ticket(frame, thing.flaw_finding)

    def _inspect(self, frame: Frame, parts: Sequence[Part]) -> None:
        handshake, scene = self._context.handshake, self._context.recipe.view.scene
        tickets = []
        if scene.has_parts:
            tickets += [handshake.open_ticket(frame, part=part) for part in parts]
        if scene.fixed_places:  # a fixture or a surface also gets a verdict as a whole
            tickets.append(handshake.open_ticket(frame))
        self._context.submit(frame, parts, tickets, scene.conclude)


class NoCheckMode(Mode):
    """For a recipe that only watches the line. Nothing passes, and a trigger is told why."""

    def __init__(self, context: ModeContext) -> None:
        self._handshake = context.handshake

    def on_frame(self, frame: Frame, dropped: int) -> None:
        if ticket := self._handshake.claim(frame):
            self._handshake.answer(ticket, NO_CHECK, keep_frame=False)
