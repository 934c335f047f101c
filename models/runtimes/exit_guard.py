"""A daemon thread that returns from OpenVINO while Python shuts down aborts the process. So the exit waits for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_WAIT_S = 5  # longer than a load takes


class ExitGuard:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holders = 0
        self._is_exiting = False

    @contextmanager
    def held(self) -> Iterator[None]:
        """Delay the exit while the block lasts. Once the exit has begun, a daemon thread stops here."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._is_exiting and threading.current_thread().daemon))
            self._holders += 1
        try:
            yield
        finally:
            with self._changed:
                self._holders -= 1
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_exiting = True
            self._changed.wait_for(lambda: not self._holders, MAX_WAIT_S)
