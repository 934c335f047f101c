"""What a trigger mode does, and what it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding
from depthgate.models.view import Detections

from ..alarms import Alarms
from ..handshake import Handshake
from ..ticket import Ticket
from ..worker import Combine

NOSE_TO_TAIL = "parts come nose to tail, so none can be inspected; open a gap between them upstream"


@dataclass(frozen=True)
class ModeContext:
    handshake: Handshake
    alarms: Alarms
    recipe: Recipe
    detect: Callable[[Frame], Detections]  # never raises
    submit: Callable[[Frame, Sequence[Part], Sequence[Ticket], Combine], None]  # to the worker


class Mode(Protocol):
    """Runs on the loop's thread. A mode that keeps nothing between frames needs only `on_frame`."""

    def on_frame(self, frame: Frame, dropped: int) -> None:
        """`dropped` frames came between the last one and this."""

    def on_no_frame(self, fault: Finding, frames: float) -> None:
        """The time of so many frames has gone by without one."""
        return

    def finish(self) -> None:
        """There are no more frames."""
        return
