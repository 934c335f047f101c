"""A live camera that keeps reconnecting, whatever its driver."""

import atexit
import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from depthgate.models.frame import Frame

from ..config.camera import CameraSettings
from .camera import CameraLost, CameraStuck
from .slot import Slot

log = logging.getLogger(__name__)

RETRY_S = 0.5
FIRST_FRAME_S = 5.0  # sensors are slow to start
STUCK_S = 20.0  # longer than the 15 s for which the RealSense SDK may block and still recover
CLOSE_WAIT_S = 3.0


class Connection(Protocol):
    """One streaming session. The text of whatever it raises is shown as the cause of the loss."""

    def start(self) -> None: ...

    def next_frame(self, frame_numbers: Iterator[int]) -> Frame | None:
        """None if no fresh frame comes soon."""

    def must_reopen(self, frame: Frame) -> bool:
        """Whether this frame shows that the camera has to be opened again, with other settings."""

    def release(self, reset: bool) -> threading.Thread | None:
        """Returns the thread of a call to the driver, if that may not have returned yet."""


class Driver(NamedTuple):
    thread_name: str
    name: str  # for messages, as is `gives`
    gives: str
    connect: Callable[[str | None], Connection]  # to the camera with this serial number, if one is given


class LiveCamera:
    """Only its own thread calls the driver, so `read` and `close` return whatever the driver does."""

    live = True
    paced = True

    def __init__(self, settings: CameraSettings, driver: Driver) -> None:
        self._settings = settings
        self._driver = driver
        self._serial = settings.serial
        self._slot = Slot()
        self._frame_numbers = itertools.count()
        self._lost_because: str | None = "the camera is starting"
        self._last_frame_s = 0.0
        self._driver_alive_s = time.monotonic()  # when it last gave a frame, or had returned from every call
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name=driver.thread_name, daemon=True)
        self._thread.start()
        atexit.register(self.close)  # a thread that is inside the driver when Python exits aborts the process

    @property
    def dropped(self) -> int:
        return self._slot.dropped

    def read(self, timeout_s: float) -> Frame | None:
        """While the camera is lost this still waits for `timeout_s`, so a loop around it does not spin."""
        frame = self._slot.take(timeout_s)
        if time.monotonic() - self._driver_alive_s > STUCK_S:
            raise CameraStuck(f"{self._driver.name} has hung for over {STUCK_S:g} s")
        if why := self._lost_because:
            raise CameraLost(why)
        if time.monotonic() - self._last_frame_s > self._settings.lost_after_s:
            raise self._no_frames()
        return frame

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closing.set()
        self._thread.join(CLOSE_WAIT_S)

    def _no_frames(self) -> CameraLost:
        return CameraLost(f"no new {self._driver.gives} for {self._settings.lost_after_s:g} s")

    def _keep_connected(self) -> None:
        stopping: list[threading.Thread] = []  # one for each old connection whose `stop` has not returned
        while not self._closing.is_set():
            stopping = [thread for thread in stopping if thread.is_alive()]
            if not stopping:
                self._driver_alive_s = time.monotonic()
            connection = None
            try:
                connection = self._driver.connect(self._serial)
                self._stream(connection)
            except Exception as error:
                self._note_loss(" ".join(str(error).split()))
            if connection and (thread := connection.release(reset=not self._closing.is_set())):
                stopping.append(thread)
            self._closing.wait(RETRY_S)

    def _stream(self, connection: Connection) -> None:
        """Returns when the camera closes, or has to be opened again with other settings."""
        connection.start()
        frames_to_skip = self._settings.warm_up_frames
        give_up_s = time.monotonic() + FIRST_FRAME_S
        while not self._closing.is_set():
            frame = connection.next_frame(self._frame_numbers)
            if frame is None:
                if time.monotonic() > give_up_s:
                    raise self._no_frames()
                continue
            self._driver_alive_s = time.monotonic()
            give_up_s = self._driver_alive_s + self._settings.lost_after_s
            if frames_to_skip:
                frames_to_skip -= 1
            elif connection.must_reopen(frame):
                return
            else:
                self._deliver(frame)

    def _deliver(self, frame: Frame) -> None:
        if self._lost_because:
            log.info("%s is streaming at %dx%d", frame.origin, *frame.size)
        # From now on only this camera will do: another that is plugged in looks at another belt.
        self._serial = frame.camera_serial
        self._last_frame_s = time.monotonic()
        self._lost_because = None
        self._slot.put(frame)

    def _note_loss(self, why: str) -> None:
        if why != self._lost_because:
            log.warning("Camera lost: %s", why)
        self._lost_because = why
        self._slot.take(0)  # a frame that was left unread is stale now
