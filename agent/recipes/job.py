"""Long work in a child process, which says how far it has come and can be cancelled."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from depthgate.models.errors import InputError
from depthgate.models.runtimes.child import call_in_child

from ..inspection.threads import in_background

POLL_S = 0.1  # for an order to pass on to the child
PROGRESS_EVERY_S = 0.25  # within one stage
FINISH, CANCEL = "finish", "cancel"  # the orders


class Reporter:
    """The child's side of a job."""

    def __init__(self, connection: Connection) -> None:
        self.finishing = threading.Event()  # the work should end early, with what it has
        self._connection = connection
        self._last_progress = "", 0.0  # the stage, and when it was sent
        threading.Thread(target=self._obey, daemon=True).start()

    def tell(self, **news: Any) -> None:
        """Set these keys of the job's `news`."""
        self._connection.send((news, None))

    def add(self, item: dict[str, Any]) -> None:
        """Add to the job's `items`."""
        self._connection.send(({}, item))

    def progress(self, stage: str, done: int, total: int) -> None:
        last_stage, last_s = self._last_progress
        if stage != last_stage or time.monotonic() - last_s > PROGRESS_EVERY_S:
            self._last_progress = stage, time.monotonic()
            self.tell(progress={"stage": stage, "done": done, "total": total})

    def _obey(self) -> None:
        with suppress(EOFError, OSError):
            while self._connection.recv() == FINISH:
                self.finishing.set()
        os._exit(1)


class Job:
    """One thread runs it. Any other may read it, and give it orders."""

    def __init__(self) -> None:
        self.news: dict[str, Any] = {}
        self.items: list[dict[str, Any]] = []
        self._order: str | None = None

    def finish(self) -> None:
        self._order = self._order or FINISH

    def cancel(self) -> None:
        self._order = CANCEL

    def run(self, work: Callable[..., bytes], *arguments: object) -> bytes:
        """Call `work` with a `Reporter` and these arguments. A failure is an InputError."""
        ours, theirs = multiprocessing.Pipe()

        def call() -> bytes:
            with theirs:  # closing it ends `_follow`
                return call_in_child(_serve, theirs.fileno(), work, arguments, pass_fds=[theirs.fileno()])

        outcome = in_background("job", call)
        with ours, suppress(EOFError, OSError):
            self._follow(ours)
        try:
            return outcome.result()
        except RuntimeError as error:
            raise InputError(str(error)) from None

    def _follow(self, connection: Connection) -> None:
        sent = None
        while True:
            if (order := self._order) != sent:
                connection.send(order)
                sent = order
            if connection.poll(POLL_S):
                news, item = connection.recv()
                self.news = self.news | news
                if item:
                    self.items.append(item)


def _serve(descriptor: int, work: Callable[..., bytes], arguments: tuple[object, ...]) -> bytes:
    return work(Reporter(Connection(descriptor)), *arguments)
