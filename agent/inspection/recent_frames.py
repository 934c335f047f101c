"""The camera's latest frames, for the page, the process monitor and `capture`, while the loop owns the camera."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from depthgate.models.frame import Frame

MAX_FRAMES = 16  # held for a reader that wants every frame and runs at low priority
READER_GONE_S = 5.0  # after such a reader's last request, only the latest frame is held again


class NumberedFrame(NamedTuple):
    number: int  # counts dropped frames too
    frame: Frame


class RecentFrames:
    def __init__(self) -> None:
        self.listener: Callable[[NumberedFrame], None] | None = None  # called on the loop's thread; must not block
        self._frames: deque[NumberedFrame] = deque(maxlen=MAX_FRAMES)
        self._arrived = threading.Condition()
        self._number = 0
        self._hold_until_s = 0.0

    def put(self, frame: Frame, dropped: int = 0) -> None:
        with self._arrived:
            if time.monotonic() > self._hold_until_s:
                self._frames.clear()
            self._number += 1 + dropped
            numbered = NumberedFrame(self._number, frame)
            self._frames.append(numbered)
            self._arrived.notify_all()
        if self.listener:
            self.listener(numbered)

    def latest(self) -> Frame | None:
        """None before the first frame. Its `exposed_s` tells its age. Do not write to its pixels."""
        with self._arrived:
            return self._frames[-1].frame if self._frames else None

    def next_after(self, number: int, timeout_s: float) -> NumberedFrame | None:
        """The oldest frame still held that came after this one. Waits for it."""

        def find() -> NumberedFrame | None:
            return next((numbered for numbered in self._frames if numbered.number > number), None)

        with self._arrived:
            self._hold_until_s = time.monotonic() + READER_GONE_S
            return self._arrived.wait_for(find, timeout_s)
