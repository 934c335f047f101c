"""The modes that inspect single frames: `plc` on a trigger, and `every` without one."""

import math
import time
from dataclasses import replace

from depthgate.models.frame import Frame
from depthgate.models.inspector import NO_CHECK, nothing_whole
from depthgate.models.verdict import Finding, Reason
from depthgate.models.view import Detections

from ..ticket import Ticket
from ..worker import OVERLOADED
from .mode import Mode, ModeContext

IDLE_CHECK_S = 0.25  # between triggers the picture is checked this often, so that a covered lens is known early

NOT_AT_THE_SPOT = Finding(Reason.PART_MISSING, "no part is where calibration saw them")


class PlcMode(Mode):
    """One verdict for each trigger, from the first frame that is exposed after it and the settling time."""

    def __init__(self, context: ModeContext) -> None:
        self._context = context
        self._idle_check_s = 0.0

    def on_frame(self, frame: Frame, dropped: int) -> None:
        if ticket := self._context.handshake.claim(frame):
            self._inspect(ticket, frame)
        elif time.monotonic() - self._idle_check_s > IDLE_CHECK_S:
            self._idle_check_s = time.monotonic()
            self._context.detect(frame)

    def _inspect(self, ticket: Ticket, frame: Frame) -> None:
        handshake, view, submit = self._context.handshake, self._context.recipe.view, self._context.submit
        detections = self._context.detect(frame)
        parts = sorted(detections.parts, key=lambda part: math.dist((part.x_px, part.y_px), view.spot_px))
        nearest = parts[:1]
        if not nearest or not nearest[0].whole:
            handshake.answer(ticket, detections.trouble or nothing_whole(Detections(tuple(nearest))))
        elif not view.at_the_spot(nearest[0]):  # or a missing part would get its neighbour's pass
            handshake.answer(ticket, NOT_AT_THE_SPOT)
        elif view.scene.fixed_places:  # each nest gets a verdict, and then the whole fixture or surface
            nest_tickets = handshake.open_tickets_before(ticket, [part for part in detections.parts if part.nest])
            if ticket.finding is None:
                submit(frame, detections.parts, [*nest_tickets, ticket], view.scene.conclude)
        elif handshake.config.trigger.parts == "nearest":
            submit(frame, nearest, [ticket], list)
        else:
            submit(frame, [part for part in parts if part.whole], [ticket], _first_failure)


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
        handshake, scene = self._context.handshake, self._context.recipe.view.scene
        for _ in range(dropped):
            handshake.open_ticket(None, OVERLOADED)
        detections = self._context.detect(frame)
        parts = [part for part in detections.parts if part.whole]
        if not parts:
            handshake.open_ticket(frame, detections.trouble or nothing_whole(detections))
            return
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
