"""What the station tells the PLC links, the record, the page and the monitors, without ever waiting for them."""

import logging
import queue
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from depthgate.models.frame import Frame
from depthgate.models.result import Result

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Answered:
    """The one verdict of one part. These come in the order of their ids."""

    result: Result
    frame: Frame | None  # None when there was no picture
    send_by_s: float  # on time.monotonic; after it, the verdict must not be signalled


@dataclass(frozen=True, eq=False)
class LateScore:
    """What inspection found after the deadline. The fault with the same id has gone out, so this is only recorded."""

    result: Result
    frame: Frame | None


@dataclass(frozen=True)
class ProcessEvent:
    """One process alarm, from when it was raised."""

    id: str  # its start, as in 20260301T081500.250Z
    station: str
    started_at: str  # ISO 8601, UTC
    ended_at: str | None  # None while it lasts, and if the station was killed meanwhile
    frame: str  # the one that raised it
    peak_score: float
    threshold: float
    recipe: str
    recipe_sha: str
    simulated: bool
    clip: str | None = None  # its file
    schema: int = 1


Event = Answered | LateScore
Listener = Callable[[Event], None]


class Events:
    def __init__(self) -> None:
        # These are replaced and never changed, so publishing needs no lock.
        self._plc_listeners: dict[str, Listener] = {}
        self._other_listeners: dict[str, Listener] = {}
        self._process_listeners: dict[str, Callable[[ProcessEvent], None]] = {}
        self._drops_lock = threading.Lock()
        self._drops: Counter[str] = Counter()

    def listen(self, name: str, listener: Listener, for_plc: bool = False) -> None:
        """Call `listener` with each event, on the verdict's own thread. Those that signal to a PLC are called first.

        It must not block. If it raises queue.Full, that is counted as a drop under `name`.
        """
        if for_plc:
            self._plc_listeners = self._plc_listeners | {name: listener}
        else:
            self._other_listeners = self._other_listeners | {name: listener}
        self.count_drop(name, 0)

    def listen_to_process(self, name: str, listener: Callable[[ProcessEvent], None]) -> None:
        """Call `listener` when a process alarm is raised and when it ends, on the process monitor's thread."""
        self._process_listeners = self._process_listeners | {name: listener}

    def stop_listening(self, name: str) -> None:
        self._plc_listeners = {key: value for key, value in self._plc_listeners.items() if key != name}
        self._other_listeners = {key: value for key, value in self._other_listeners.items() if key != name}
        self._process_listeners = {key: value for key, value in self._process_listeners.items() if key != name}

    def publish(self, event: Event) -> None:
        for name, listener in (*self._plc_listeners.items(), *self._other_listeners.items()):
            try:
                listener(event)
            except queue.Full:
                self.count_drop(name)
            except Exception:  # one broken link must not cost the others their verdict
                log.exception("%s failed on result %s", name, event.result.id)
                self.count_drop(name)

    def publish_process(self, event: ProcessEvent) -> None:
        for listener in self._process_listeners.values():
            listener(event)

    def count_drop(self, name: str, count: int = 1) -> None:
        """A count of 0 makes the name appear in the status."""
        with self._drops_lock:
            self._drops[name] += count

    def drops(self) -> dict[str, int]:
        with self._drops_lock:
            return dict(self._drops)
