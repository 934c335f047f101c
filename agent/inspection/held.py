"""The results that wait for a PLC which polls for them."""

from collections import deque
from typing import NamedTuple

from depthgate.models.result import Result

from .events import Events
from .plc_clock import as_dint

MAX_HELD = 256


class Held(NamedTuple):
    result: Result
    send_by_s: float  # on time.monotonic


class HeldResults:
    """A queue, of which the PLC sees the first. The handshake's lock guards it."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._queue: deque[Held] = deque()

    def add(self, held: Held) -> None:
        if len(self._queue) == MAX_HELD:
            self._drop_first()
        self._queue.append(held)

    def first(self, now_s: float) -> Held | None:
        """A result that is past its deadline gives way to the next, so that no backlog builds up."""
        while len(self._queue) > 1 and self._queue[0].send_by_s < now_s:
            self._drop_first()
        return self._queue[0] if self._queue else None

    def release(self, result_id: int | None) -> None:
        """Let the first result go. With an id, of which a PLC has 32 bits, only if it is that one."""
        if self._queue and (result_id is None or as_dint(result_id) == as_dint(self._queue[0].result.id)):
            self._queue.popleft()

    def clear(self) -> None:
        self._queue.clear()

    def _drop_first(self) -> None:
        self._queue.popleft()
        self._events.count_drop("unacknowledged")
