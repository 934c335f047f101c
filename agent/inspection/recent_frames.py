"""The camera's newest frames, for whoever wants to look while the station owns the camera."""

import threading
import time
from collections import deque
from collections.abc import Callable

from depthgate.models.frame import Frame

FOLLOWED_FRAMES = 16  # held for a reader that wants every frame and runs at low priority
FOLLOWED_S = 5.0


class Newest:
    def __init__(self) -> None:
        self._frames: deque[tuple[int, Frame]] = deque(maxlen=FOLLOWED_FRAMES)
        self._came = threading.Condition()
        self._count, self._followed_until_s = 0, 0.0
        # Given each frame and its count on the loop's thread, so it must not block.
        self.on_frame: Callable[[Frame, int], None] = lambda frame, count: None

    def put(self, frame: Frame, dropped: int = 0) -> None:
        with self._came:
            if time.monotonic() > self._followed_until_s:
                self._frames.clear()
            self._count += 1 + dropped
            self._frames.append((self._count, frame))
            self._came.notify_all()
        self.on_frame(frame, self._count)

    def get(self) -> Frame | None:
        """The newest frame, or None before the first. Its `exposed_s` tells its age. Do not write to its pixels."""
        with self._came:
            return self._frames[-1][1] if self._frames else None

    def after(self, count: int, timeout_s: float) -> tuple[int, Frame] | None:
        """The oldest frame still held that came after the `count`th, with its own count."""
        with self._came:
            self._followed_until_s = time.monotonic() + FOLLOWED_S
            return self._came.wait_for(lambda: next((one for one in self._frames if one[0] > count), None), timeout_s)
