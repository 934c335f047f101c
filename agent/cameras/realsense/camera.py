"""A live RealSense that keeps reconnecting."""

import atexit
import itertools
import logging
import threading
import time

from depthgate.models.frame import Frame

from ...config.camera import CameraSettings
from ..camera import CameraLost, CameraStuck
from ..slot import Slot
from .connection import STOP_WAIT_S, Connection
from .devices import find

log = logging.getLogger(__name__)

RETRY_S = 0.5
FIRST_FRAME_S = 5.0  # sensors are slow to start
STUCK_S = 20.0


class RealSense:
    """Only its own thread calls the SDK, so `read` and `close` answer whatever the SDK does."""

    live = paced = True

    def __init__(self, settings: CameraSettings) -> None:
        self._settings, self._serial = settings, settings.serial
        self._slot, self._numbers = Slot(), itertools.count()
        self._trouble: str | None = "the camera is starting"
        self._fresh_s = 0.0  # when the last frame came
        self._sound_s = time.monotonic()  # when the SDK last gave a frame, or had returned from every call
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="realsense", daemon=True)
        self._thread.start()
        atexit.register(self.close)  # a thread that is inside the SDK when Python exits aborts the process

    @property
    def dropped(self) -> int:
        return self._slot.dropped

    def read(self, timeout_s: float) -> Frame | None:
        """While the camera is lost this still waits for `timeout_s`, so a loop around it does not spin."""
        frame = self._slot.take(timeout_s)
        if time.monotonic() - self._sound_s > STUCK_S:
            raise CameraStuck(f"the RealSense SDK has hung for over {STUCK_S:g} s")
        if trouble := self._trouble:
            raise CameraLost(trouble)
        if time.monotonic() - self._fresh_s > self._settings.lost_after_s:
            raise CameraLost(self._silence)
        return frame

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        self._thread.join(STOP_WAIT_S + 1)

    @property
    def _silence(self) -> str:
        return f"no new colour and depth for {self._settings.lost_after_s:g} s"

    def _keep_connected(self) -> None:
        stops: list[threading.Thread] = []
        while not self._closing.is_set():
            if not (stops := [stop for stop in stops if stop.is_alive()]):
                self._sound_s = time.monotonic()
            connection = None
            try:
                connection = Connection(find(self._serial), self._settings)
                self._stream(connection)
            except Exception as error:
                self._lose(" ".join(str(error).split()))
            if connection:
                stops.append(connection.release(reset=not self._closing.is_set()))
            self._closing.wait(RETRY_S)

    def _stream(self, connection: Connection) -> None:
        connection.start()
        warm_up, give_up_s = self._settings.warm_up_frames, time.monotonic() + FIRST_FRAME_S
        while not self._closing.is_set():
            if frame := connection.wait(self._numbers):
                self._sound_s = time.monotonic()
                give_up_s = self._sound_s + self._settings.lost_after_s
                if (warm_up := warm_up - 1) < 0:
                    self._deliver(frame, connection.serial)
            elif time.monotonic() > give_up_s:
                raise CameraLost(self._silence)

    def _deliver(self, frame: Frame, serial: str) -> None:
        if self._trouble:
            log.info("RealSense %s is streaming at %dx%d", serial, *frame.size)
        # From now on only this camera will do: another that is plugged in looks at another belt.
        self._serial, self._fresh_s, self._trouble = serial, time.monotonic(), None
        self._slot.put(frame)

    def _lose(self, why: str) -> None:
        if why != self._trouble:
            log.warning("Camera lost: %s", why)
        self._trouble = why
        self._slot.take(0)
