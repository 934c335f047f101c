"""The `free` mode for separate parts: each is tracked, and inspected once as it passes the spot."""

from collections import defaultdict

from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.verdict import Finding

from ...tracking.track import Sighting
from ...tracking.tracker import Due, Geometry, Tracker
from ..ticket import Ticket
from .mode import Mode, ModeContext


class FreeMode(Mode):
    def __init__(self, context: ModeContext, tracker: Tracker | None) -> None:
        """With the last recipe's `tracker`, the parts in view are neither lost nor judged twice."""
        self._context = context
        geometry = Geometry.of(context.recipe.view)
        self.tracker = tracker or Tracker(geometry, context.handshake.config.camera.frame_period_s)
        self.tracker.set_geometry(geometry)

    def on_frame(self, frame: Frame, dropped: int) -> None:
        detections = self._context.detect(frame)
        if detections.trouble:
            due = self.tracker.coast(detections.trouble, 1 + dropped)
        else:
            due = self.tracker.follow(frame, detections.parts, 1 + dropped)
        self._open_tickets(due, frame)

    def on_no_frame(self, fault: Finding, frames: float) -> None:
        self._open_tickets(self.tracker.coast(fault, frames), None)

    def finish(self) -> None:
        self._open_tickets(self.tracker.finish(), None)

    def _open_tickets(self, due: Due, latest_frame: Frame | None) -> None:
        """A ticket for each part, in order. Parts that are to be inspected in the same frame make one job."""
        handshake = self._context.handshake
        parts: dict[Frame, list[Part]] = defaultdict(list)
        tickets: dict[Frame, list[Ticket]] = defaultdict(list)
        for item in due:
            if isinstance(item, Sighting):
                parts[item.frame].append(item.part)
                tickets[item.frame].append(handshake.open_ticket(item.frame, part=item.part))
            else:
                handshake.open_ticket(latest_frame, finding=item)
        for frame in parts:
            self._context.submit(frame, parts[frame], tickets[frame], list)
