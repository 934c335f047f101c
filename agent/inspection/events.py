"""What the station tells its links, without ever waiting for one."""

import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from depthgate.models.frame import Frame
from depthgate.models.result import Result

if TYPE_CHECKING:
    from ..record.process import ProcessEvent

log = logging.getLogger(__name__)
T = TypeVar("T")

GIVE_WAY_S = 0.005


@dataclass(frozen=True, eq=False)
class Answered:
    """The one verdict of one part. These come in the order of their ids."""

    result: Result
    frame: Frame | None  # None when there was no picture
    send_by_s: float  # on time.monotonic; after it, the verdict must not be signalled


@dataclass(frozen=True, eq=False)
class LateScore:
    """What inspection found after the deadline's fault, which has the same id, went out. Only to be recorded."""

    result: Result
    frame: Frame | None


Event = Answered | LateScore


class GivingWay(queue.Queue[T]):
    """An event comes at the same moment as its verdict, which needs the processor first."""

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        waits = self.empty()
        item = super().get(block, timeout)
        time.sleep(GIVE_WAY_S * waits)
        return item


class Events:
    def __init__(self) -> None:
        self._listeners: dict[str, Callable[[Event], None]] = {}  # replaced, never changed, so it needs no lock
        self._lock = threading.Lock()
        self._drops: Counter[str] = Counter()
        self.on_process: Callable[[ProcessEvent], None] | None = None  # called on the watch's thread

    def listen(self, name: str, listener: Callable[[Event], None], first: bool = False) -> None:
        """Call `listener` on the verdict's own thread. It must not block. It replaces any of the same name."""
        self.forget(name)
        self._listeners = {name: listener} | self._listeners if first else self._listeners | {name: listener}
        self.count_drop(name, 0)

    def forget(self, name: str) -> None:
        self._listeners = {other: listener for other, listener in self._listeners.items() if other != name}

    def subscribe(self, name: str, size: int, pick: Callable[[Event], T | None]) -> "queue.Queue[T]":
        """A queue of what `pick` keeps of each event. Keep no frame in a long queue: each is megabytes."""
        waiting: queue.Queue[T] = GivingWay(size)

        def offer(event: Event) -> None:
            if (item := pick(event)) is not None:
                waiting.put_nowait(item)

        self.listen(name, offer)
        return waiting

    def publish(self, event: Event) -> None:
        for name, listener in self._listeners.items():
            try:
                listener(event)
            except queue.Full:
                self.count_drop(name)
            except Exception:  # one broken link must not cost the others their verdict
                log.exception("%s failed on result %s", name, event.result.id)
                self.count_drop(name)

    def tell_of(self, event: "ProcessEvent") -> None:
        """A process alarm that has been raised, or has ended."""
        if listener := self.on_process:
            listener(event)

    def count_drop(self, name: str, count: int = 1) -> None:
        with self._lock:
            self._drops[name] += count

    def drops(self) -> dict[str, int]:
        with self._lock:
            return dict(self._drops)
