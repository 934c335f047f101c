"""The `free` mode for separate parts: each is tracked, and inspected once as it passes the spot."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.verdict import Finding

from ...tracking.foreign import ForeignTracker
from ...tracking.track import Sighting
from ...tracking.tracker import Due, Geometry, Tracker
from ..alarms import Alarm
from ..ticket import Ticket
from .direction import Direction
from .mode import NOSE_TO_TAIL, Mode, ModeContext

# Frames of a part, besides the inspected one, over which its measurements are averaged. Eight in all cut the noise to
# about a third, and each holds memory until the verdict.
AVERAGED_FRAMES = 7


class FreeMode(Mode):
    def __init__(self, context: ModeContext, previous: "FreeMode | None") -> None:
        """With the trackers of the last recipe's mode, the things in view are neither lost nor judged twice."""
        self._context = context
        view, period_s = context.recipe.view, context.handshake.config.camera.frame_period_s
        geometry = Geometry.of(view, AVERAGED_FRAMES if context.recipe.measurements else 0)
        self._tracker: Tracker = previous._tracker if previous else Tracker(geometry, period_s)
        self._tracker.set_geometry(geometry)
        self._foreign: ForeignTracker = previous._foreign if previous else ForeignTracker(period_s)
        self._direction = Direction(view, context.alarms)

    def on_frame(self, frame: Frame, dropped: int) -> None:
        frames = 1 + dropped
        detections = self._context.detect(frame)
        if detections.trouble:
            self._coast(detections.trouble, frames, frame)
            return
        due = self._tracker.follow(frame, detections.parts, frames)
        foreign = self._follow_foreign(frame, detections.foreign, frames)
        if due or foreign:
            self._direction.update(self._tracker.travel.sure_heading, self._context.handshake.config.cell)
        if self._tracker.sees_a_row:
            self._context.alarms.set(Alarm.PARTS_TOUCHING, NOSE_TO_TAIL)
        elif any(isinstance(item, Sighting) for item in due):
            self._context.alarms.clear(Alarm.PARTS_TOUCHING)
        self._open_tickets(due, frame)
        self._reject(foreign)

    def on_no_frame(self, fault: Finding, frames: float) -> None:
        self._coast(fault, frames, None)

    def finish(self) -> None:
        self._open_tickets(self._tracker.finish(), None)
        self._reject(self._foreign.finish())

    def _coast(self, fault: Finding, frames: float, latest_frame: Frame | None) -> None:
        self._foreign.coast(frames)
        self._open_tickets(self._tracker.coast(fault, frames), latest_frame)

    def _follow_foreign(self, frame: Frame, found: Sequence[Part], frames: float) -> list[Sighting]:
        view = self._context.recipe.view
        if view.belt is None:
            return []
        spot, part_length_px = np.array(view.spot_px), view.belt.part_px**0.5
        return self._foreign.follow(frame, found, frames, spot, part_length_px, self._tracker.measured_step)

    def _reject(self, foreign: Sequence[Sighting]) -> None:
        for frame, thing in foreign:
            self._open_ticket(frame, thing.flaw_finding)

    def _open_tickets(self, due: Due, latest_frame: Frame | None) -> None:
        """A ticket for each part, in order. Parts that are to be inspected in the same frame make one job."""
        parts: dict[Frame, list[Part]] = defaultdict(list)
        tickets: dict[Frame, list[Ticket]] = defaultdict(list)
        others = self._tracker.take_other_sightings()
        for item in due:
            if isinstance(item, Sighting):
                parts[item.frame].append(item.part)
                ticket = self._open_ticket(item.frame, part=item.part)
                ticket.other_sightings = others.get(item.part, ())
                tickets[item.frame].append(ticket)
            else:
                self._open_ticket(latest_frame, finding=item)
        for frame in parts:
            self._context.submit(frame, parts[frame], tickets[frame], list)

    def _open_ticket(self, frame: Frame | None, finding: Finding | None = None, part: Part | None = None) -> Ticket:
        return self._context.handshake.open_ticket(frame, finding, part, self._direction.turn_degrees)
