"""A recording, a folder or a simulated belt, played as if it were a camera."""

import atexit
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from .camera import CameraLost, EndOfFrames
from .slot import Slot

CLOSE_WAIT_S = 2.0
RETRY_S = 0.2  # between looks for a source that has gone


class Playback:
    """With `fps`, frames come on time and a slow reader loses some. Without, each waits for the reader.

    The next frame is decoded while the last is inspected. Play starts at the first `read`, so start-up loses nothing.
    """

    live = False

    def __init__(
        self, frames: Iterable[Frame], fps: float | None = None, loop: bool = False, path: Path | None = None
    ) -> None:
        """While the `path` of the frames is missing, the camera is lost. Play goes on when it is back."""
        self.paced = fps is not None
        self._frames = frames
        self._period_s = 1 / fps if fps else 0.0
        self._loop = loop
        self._path = path
        self._slot = Slot()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._play, name="playback", daemon=True)

    @property
    def dropped(self) -> int:
        return self._slot.dropped

    def read(self, timeout_s: float) -> Frame | None:
        if self._thread.ident is None:
            self._thread.start()
            atexit.register(self.close)  # a thread that is inside the SDK when Python exits aborts the process
        frame = self._slot.take(timeout_s)
        if frame and not self.paced:  # the time that it waited to be read must not count against its deadline
            return replace(frame, exposed_s=time.monotonic())
        return frame

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        self._slot.close()
        if self._thread.is_alive():
            self._thread.join(CLOSE_WAIT_S)

    def _play(self) -> None:
        due_s = 0.0
        try:
            for frame in self._in_order():
                if not self.paced:
                    self._slot.wait_until_taken()
                # A source that cannot keep up plays slower; it does not catch up in a burst.
                due_s = max(due_s + self._period_s, time.monotonic())
                if self._closing.wait(due_s - time.monotonic()):
                    break
                self._slot.put(replace(frame, exposed_s=time.monotonic()))
            self._slot.fail(EndOfFrames())
        except Exception as error:
            self._slot.fail(error)

    def _in_order(self) -> Iterator[Frame]:
        while True:
            frame = None
            for frame in self._one_round():
                yield frame
            if frame is None or not self._loop:
                return

    def _one_round(self) -> Iterator[Frame]:
        played = 0
        while not self._closing.is_set():
            try:
                for frame in islice(self._frames, played, None):
                    played += 1
                    yield frame
            except (InputError, OSError):
                if self._path is None or self._path.exists():
                    raise
                self._wait_for(self._path)
            else:
                return

    def _wait_for(self, path: Path) -> None:
        self._slot.fail(CameraLost(f"{path} has been renamed, moved or deleted"))
        while not (path.exists() or self._closing.wait(RETRY_S)):
            pass
