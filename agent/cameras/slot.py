"""Where a camera's thread leaves its newest frame."""

import threading

from depthgate.models.frame import Frame


class Slot:
    """Holds one frame. A reader gets each frame at most once, and never one that a newer has replaced."""

    def __init__(self) -> None:
        self.dropped = 0
        self._changed = threading.Condition()
        self._frame: Frame | None = None
        self._error: Exception | None = None
        self._closed = False

    def put(self, frame: Frame) -> None:
        with self._changed:
            if self._frame is not None:
                self.dropped += 1
            self._frame, self._error = frame, None
            self._changed.notify_all()

    def fail(self, error: Exception) -> None:
        """Once the waiting frame is taken, `take` raises this until the next `put`."""
        with self._changed:
            self._error = error
            self._changed.notify_all()

    def take(self, timeout_s: float) -> Frame | None:
        with self._changed:
            self._changed.wait_for(lambda: self._frame or self._error, timeout_s)
            frame, self._frame = self._frame, None
            self._changed.notify_all()
            if frame is None and self._error:
                # Each raise would otherwise lengthen the traceback, for as long as the camera is gone.
                raise self._error.with_traceback(None)
            return frame

    def wait_until_taken(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._frame is None or self._closed)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
