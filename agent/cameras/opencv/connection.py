"""One session with a USB camera or a stream. No text of OpenCV's or FFmpeg's is shown: it may quote the password."""

import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from depthgate.calibration.datasets.images import LARGEST_FRAME_PX, TOO_LARGE
from depthgate.calibration.datasets.video import silence_opencv
from depthgate.models.arrays import Array
from depthgate.models.frame import Frame

from ...config.address import CameraAddress
from ...config.camera import DEFAULT_FPS, CameraSettings
from ..camera import CameraLost
from .timing import Arrival, Arrivals, StreamClock

OPEN_WAIT_S = 10.0  # FFmpeg reads some frames before it returns, and may first wait for a key frame
MIN_READ_WAIT_S = 2.0
STREAM_LATENCY_MS = 200  # from exposure to arrival, unless the station file says; usual for an IP camera
DEVICE_LATENCY_PERIODS = 3  # exposure, readout and USB, for a device that stamps no frames
MAX_STAMP_AGE_S = 10.0  # a device's timestamp that is older is on another clock
# H.264 and its like may code a still scene as no change at all, until the next key frame.
CODECS_OF_CHANGES = ("h264", "avc1", "hevc", "hvc1", "hev1", "h265", "mp4v", "fmp4", "vp80", "vp90", "av01")
MAX_UNCHANGED_S = 10.0
V4L2_MANUAL_EXPOSURE = 1
V4L2_EXPOSURE_UNIT_US = 100


class Connection:
    def __init__(self, settings: CameraSettings) -> None:
        assert isinstance(settings.source, CameraAddress)
        self._settings = settings
        self._address = settings.source
        self._capture = cv2.VideoCapture()
        self._arrivals = Arrivals()
        self._clock = StreamClock()
        self._max_unchanged_s = 0.0
        self._last_picture: Array | None = None
        self._changed_s = 0.0

    def start(self) -> None:
        silence_opencv()
        try:
            if self._address.is_device:
                self._open_device()
            else:
                self._open_stream()
        except cv2.error:
            raise CameraLost(f"{self._address} cannot be opened") from None
        if (
            self._capture.get(cv2.CAP_PROP_FRAME_WIDTH) * self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
            > LARGEST_FRAME_PX
        ):
            raise CameraLost(f"the picture of {self._address} {TOO_LARGE}")

    def next_frame(self, frame_numbers: Iterator[int]) -> Frame | None:
        """None for a frame that waited on the way, or that repeats the last."""
        try:
            was_read, picture = self._capture.read()
        except cv2.error:
            was_read = False
        if not was_read:
            raise CameraLost(f"{self._address} has stopped sending")
        arrival = Arrival(time.monotonic(), time.thread_time())
        stamp_s = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        exposed_s = (
            self._device_exposure_s(arrival, stamp_s)
            if self._address.is_device
            else self._stream_exposure_s(arrival, stamp_s)
        )
        if self._is_frozen(picture, arrival.at_s) or exposed_s is None:
            return None
        colour = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
        return Frame(colour, name=f"{next(frame_numbers):06}", origin=str(self._address), exposed_s=exposed_s)

    def release(self, reset: bool) -> None:
        self._capture.release()

    def _open_stream(self) -> None:
        read_wait_s = max(self._settings.lost_after_s, MIN_READ_WAIT_S)
        parameters = [
            *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, round(OPEN_WAIT_S * 1000)),
            *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(read_wait_s * 1000)),
            *(cv2.CAP_PROP_N_THREADS, 1),  # each further thread of the decoder holds a frame back
        ]
        if not self._capture.open(self._address.with_password, cv2.CAP_FFMPEG, parameters):
            raise CameraLost(
                f"{self._address} cannot be opened; check the network, the path, the user and the password"
            )
        if self._capture.get(cv2.CAP_PROP_FRAME_COUNT) > 0:
            raise CameraLost(f"{self._address} plays a recording or a single picture, and is not a live stream")
        codec = int(self._capture.get(cv2.CAP_PROP_FOURCC)).to_bytes(8, "little", signed=True)[:4]
        if codec.decode("latin-1").lower() in CODECS_OF_CHANGES:
            self._max_unchanged_s = MAX_UNCHANGED_S

    def _open_device(self) -> None:
        settings, capture = self._settings, self._capture
        if not Path(str(self._address)).exists():
            raise CameraLost(f"no camera is attached as {self._address}")
        if not capture.open(str(self._address), cv2.CAP_V4L2):
            advice = "close other programs that use it, and check that the station's user is in the group video"
            raise CameraLost(f"{self._address} cannot be opened; {advice}")
        self._set_mode()
        if (
            0 < capture.get(cv2.CAP_PROP_FPS) < (settings.fps or DEFAULT_FPS) - 1
        ):  # USB 2 is too slow for it uncompressed
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            self._set_mode()
        if settings.exposure_us is not None:
            capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, V4L2_MANUAL_EXPOSURE)
            self._set("exposure_us", cv2.CAP_PROP_EXPOSURE, max(round(settings.exposure_us / V4L2_EXPOSURE_UNIT_US), 1))
        if settings.gain is not None:
            self._set("gain", cv2.CAP_PROP_GAIN, settings.gain)
        if settings.white_balance_k is not None:
            capture.set(cv2.CAP_PROP_AUTO_WB, 0)
            self._set("white_balance_k", cv2.CAP_PROP_WB_TEMPERATURE, settings.white_balance_k)

    def _set_mode(self) -> None:
        """The driver takes the nearest mode that it has. A size that is not the recipe's is a fault of each frame."""
        if self._settings.width and self._settings.height:
            self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._settings.width)
            self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._settings.height)
        self._capture.set(cv2.CAP_PROP_FPS, self._settings.fps or DEFAULT_FPS)

    def _set(self, key: str, control: int, value: float) -> None:
        if not self._capture.set(control, value):
            raise CameraLost(f"{self._address} does not take this camera.{key}")

    def _device_exposure_s(self, arrival: Arrival, stamp_s: float) -> float | None:
        """V4L2 stamps the start of a frame's readout, on time.monotonic. Its exposure is at most a frame long."""
        settings = self._settings
        if 0 <= arrival.at_s - stamp_s < MAX_STAMP_AGE_S:
            exposed_s = stamp_s - settings.frame_period_s
        elif self._arrivals.is_fresh(arrival):
            exposed_s = arrival.at_s - DEVICE_LATENCY_PERIODS * settings.frame_period_s
        else:
            return None
        return min(exposed_s, arrival.at_s - (settings.latency_ms or 0) / 1000)

    def _stream_exposure_s(self, arrival: Arrival, stamp_s: float) -> float | None:
        lag_s = self._clock.lag_s(arrival.at_s, stamp_s) if self._address.has_timestamps else 0.0
        if not self._arrivals.is_fresh(arrival) or lag_s > self._settings.lost_after_s:
            return None
        latency_ms = STREAM_LATENCY_MS if self._settings.latency_ms is None else self._settings.latency_ms
        return arrival.at_s - lag_s - latency_ms / 1000

    def _is_frozen(self, picture: Array, now_s: float) -> bool:
        """A sensor's noise makes each picture differ from the last. The first cannot be told, and so is dropped."""
        last, self._last_picture = self._last_picture, picture
        if last is None:
            return True
        if not np.array_equal(picture, last):
            self._changed_s = now_s
        return now_s - self._changed_s > self._max_unchanged_s
