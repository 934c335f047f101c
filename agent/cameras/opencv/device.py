"""A USB camera, through Video4Linux."""

from pathlib import Path

import cv2

from ...config.address import CameraAddress
from ...config.camera import DEFAULT_FPS, CameraSettings
from ..camera import CameraLost
from .timing import Arrival, Arrivals

LATENCY_PERIODS = 3  # exposure, readout and USB, for a device that stamps no frames
MAX_STAMP_AGE_S = 10.0  # an older timestamp is on another clock
MANUAL_EXPOSURE = 1  # V4L2_EXPOSURE_MANUAL
EXPOSURE_UNIT_US = 100  # of V4L2_CID_EXPOSURE_ABSOLUTE


class Device:
    def __init__(self, address: CameraAddress, settings: CameraSettings) -> None:
        self._path = Path(str(address))
        self._settings = settings
        self._fps = settings.fps or DEFAULT_FPS
        self._arrivals = Arrivals()

    def open(self, capture: cv2.VideoCapture) -> None:
        if not self._path.exists():
            raise CameraLost(f"no camera is attached as {self._path}")
        if not capture.open(str(self._path), cv2.CAP_V4L2):
            advice = "close other programs that use it, and check that the station's user is in the group video"
            raise CameraLost(f"{self._path} cannot be opened; {advice}")
        self._set_mode(capture)
        if round(capture.get(cv2.CAP_PROP_FPS)) < round(self._fps):  # USB 2 is too slow for large pictures uncompressed
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            self._set_mode(capture)
        self._fix_picture(capture)

    def exposure_s(self, arrival: Arrival, stamp_s: float) -> float | None:
        """V4L2 stamps a frame as its readout begins, on time.monotonic. Its exposure is at most a frame long."""
        if 0 <= arrival.at_s - stamp_s < MAX_STAMP_AGE_S:
            exposed_s = stamp_s - 1 / self._fps
        elif self._arrivals.is_fresh(arrival):
            exposed_s = arrival.at_s - LATENCY_PERIODS / self._fps
        else:
            return None
        return min(exposed_s, arrival.at_s - (self._settings.latency_ms or 0) / 1000)

    def _set_mode(self, capture: cv2.VideoCapture) -> None:
        """The driver takes the nearest mode that it has. A size that is not the recipe's is a fault of each frame."""
        if self._settings.width and self._settings.height:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._settings.width)
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._settings.height)
        capture.set(cv2.CAP_PROP_FPS, self._fps)

    def _fix_picture(self, capture: cv2.VideoCapture) -> None:
        settings = self._settings
        was_taken = {}
        if settings.exposure_us is not None:
            capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, MANUAL_EXPOSURE)
            steps = max(round(settings.exposure_us / EXPOSURE_UNIT_US), 1)
            was_taken["exposure_us"] = capture.set(cv2.CAP_PROP_EXPOSURE, steps)
        if settings.gain is not None:
            was_taken["gain"] = capture.set(cv2.CAP_PROP_GAIN, settings.gain)
        if settings.white_balance_k is not None:
            capture.set(cv2.CAP_PROP_AUTO_WB, 0)
            was_taken["white_balance_k"] = capture.set(cv2.CAP_PROP_WB_TEMPERATURE, settings.white_balance_k)
        if refused := [key for key, taken in was_taken.items() if not taken]:
            raise CameraLost(f"{self._path} does not take this camera.{refused[0]}")
