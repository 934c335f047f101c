"""The trigger modes: which frames and parts are owed a verdict."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.inspector import NO_CHECK, nothing_whole
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding, Reason, Verdict
from depthgate.models.view import Detections, View

from ...tracking.track import Sighting
from ...tracking.tracker import Due, Tracker
from ..handshake import Ticket
from ..state import Line
from ..worker import OVERLOADED, Judge
from .continuous import Continuous

IDLE_LOOK_S = 0.25

Look = Callable[[Frame], Detections]


class Mode(Protocol):
    def see(self, frame: Frame, dropped: int) -> None:
        """`dropped` frames came between the last one and this."""

    def blind(self, fault: Finding, frames: float) -> None:
        """The time of so many frames has gone by without one."""

    def finish(self) -> None:
        """There are no more frames."""


class Free:
    """Each part once, as it passes the spot."""

    def __init__(self, line: Line, view: View, look: Look, judge: Judge) -> None:
        self._handshake, self._look, self._judge = line.handshake, look, judge
        self._tracker = Tracker(view.region, view.spot_px, view.limits.area if view.limits else (0, math.inf))

    def aim(self, view: View) -> None:
        """Go on with another recipe's view."""
        self._tracker.aim(view.region, view.spot_px, view.limits.area if view.limits else (0, math.inf))

    def see(self, frame: Frame, dropped: int) -> None:
        detections = self._look(frame)
        if detections.trouble:
            self._settle(self._tracker.coast(detections.trouble, 1 + dropped), frame)
        else:
            self._settle(self._tracker.follow(frame, detections.parts, 1 + dropped), frame)

    def blind(self, fault: Finding, frames: float) -> None:
        self._settle(self._tracker.coast(fault, frames), None)

    def finish(self) -> None:
        self._settle(self._tracker.finish(), None)

    def _settle(self, due: Due, now: Frame | None) -> None:
        batches: dict[Frame, dict[Ticket, Part]] = {}
        for one in due:
            if isinstance(one, Sighting):
                batches.setdefault(one.frame, {})[self._handshake.owe(one.frame, part=one.part)] = one.part
            else:
                self._handshake.owe(now, one)
        for frame, parts in batches.items():
            self._judge.submit(frame, list(parts.values()), list(parts))


class Every:
    """Each frame as if it had been triggered."""

    def __init__(self, line: Line, view: View, look: Look, judge: Judge) -> None:
        self._handshake, self._view, self._look, self._judge = line.handshake, view, look, judge

    def see(self, frame: Frame, dropped: int) -> None:
        for _ in range(dropped):
            self._handshake.owe(None, OVERLOADED)
        detections = self._look(frame)
        if parts := [part for part in detections.parts if part.whole]:
            scene = self._view.scene
            tickets = [self._handshake.owe(frame, part=part) for part in parts if scene.kind != "surface"]
            tickets += [] if scene.kind == "belt" else [self._handshake.owe(frame)]  # for the whole
            self._judge.submit(frame, parts, tickets, scene.conclude)
        else:
            self._handshake.owe(frame, detections.trouble or nothing_whole(detections))

    def blind(self, fault: Finding, frames: float) -> None:
        pass

    def finish(self) -> None:
        pass


class Plc:
    """One verdict a trigger, after one for each nest, from the first frame exposed after it and the settling time."""

    def __init__(self, line: Line, view: View, look: Look, judge: Judge) -> None:
        self._line, self._view, self._look, self._judge = line, view, look, judge
        self._looked_s = 0.0

    def see(self, frame: Frame, dropped: int) -> None:
        if ticket := self._line.handshake.claim(frame):
            self._inspect(ticket, frame)
        elif time.monotonic() - self._looked_s > IDLE_LOOK_S:  # so that a covered lens is known before a part comes
            self._looked_s = time.monotonic()
            self._look(frame)

    def blind(self, fault: Finding, frames: float) -> None:
        pass

    def finish(self) -> None:
        pass

    def _inspect(self, ticket: Ticket, frame: Frame) -> None:
        detections = self._look(frame)
        parts = sorted(detections.parts, key=lambda part: math.dist((part.x_px, part.y_px), self._view.spot_px))
        if not parts or not parts[0].whole:
            self._line.handshake.answer(ticket, detections.trouble or nothing_whole(Detections(tuple(parts[:1]))))
        elif not self._view.at_the_spot(parts[0]):  # or a missing part would get its neighbour's pass
            self._line.handshake.answer(ticket, Finding(Reason.PART_MISSING, "no part is where calibration saw them"))
        elif self._view.scene.kind != "belt":
            nests = self._line.handshake.owe_before(ticket, [part for part in detections.parts if part.nest])
            if ticket.finding is None:
                self._judge.submit(frame, detections.parts, [*nests, ticket], self._view.scene.conclude)
        elif self._line.config.trigger.parts == "nearest":
            self._judge.submit(frame, parts[:1], [ticket])
        else:
            self._judge.submit(frame, [part for part in parts if part.whole], [ticket], _worst)


def _worst(findings: list[Finding]) -> list[Finding]:
    worst = next((finding for finding in findings if finding.verdict is not Verdict.PASS), findings[0])
    if len(findings) > 1:
        worst = replace(worst, detail=f"{worst.detail} (one of {len(findings)} parts in view)".strip())
    return [worst]


class Unjudged:
    """For a recipe that only watches the line. Nothing passes, and a trigger is told why."""

    def __init__(self, line: Line) -> None:
        self._handshake = line.handshake

    def see(self, frame: Frame, dropped: int) -> None:
        if ticket := self._handshake.claim(frame):
            self._handshake.answer(ticket, NO_CHECK, keep_frame=False)

    def blind(self, fault: Finding, frames: float) -> None:
        pass

    def finish(self) -> None:
        pass


def check_mode(mode: str, recipe: Recipe) -> None:
    view, recipe_name = recipe.view, recipe.name
    if not recipe.checks:
        return
    if mode == "free" and view.scene.kind == "fixture":
        raise InputError(
            f"trigger.mode: {recipe_name} is for a fixture, which has no parts to follow; use plc or every"
        )
    if mode == "free" and view.scene.kind == "surface" and not view.scene.continuous:
        advice = "use every or plc, or calibrate continuous material with --scene surface"
        raise InputError(f"trigger.mode: {recipe_name} fills the view, so there are no parts to follow; {advice}")


def _free(line: Line, view: View, look: Look, judge: Judge) -> Mode:
    return (Continuous if view.scene.kind == "surface" else Free)(line, view, look, judge)


MODES: dict[str, Callable[[Line, View, Look, Judge], Mode]] = {"free": _free, "every": Every, "plc": Plc}
