"""One session with a USB camera or a stream. No text of OpenCV's or FFmpeg's is shown: it may quote the password."""

import time
from collections.abc import Iterator
from typing import Protocol

import cv2
import numpy as np

from depthgate.calibration.datasets.images import LARGEST_FRAME_PX, TOO_LARGE
from depthgate.calibration.datasets.video import silence_opencv
from depthgate.models.arrays import Array
from depthgate.models.frame import Frame

from ...config.address import CameraAddress
from ...config.camera import CameraSettings
from ..camera import CameraLost
from .device import Device
from .stream import Stream
from .timing import Arrival


class Transport(Protocol):
    """What differs between a USB camera and a stream."""

    def open(self, capture: cv2.VideoCapture) -> None:
        """Raises CameraLost."""

    def exposure_s(self, arrival: Arrival, stamp_s: float) -> float | None:
        """On time.monotonic, early rather than late. None for a frame that waited, and nobody knows how long."""


class Connection:
    def __init__(self, settings: CameraSettings) -> None:
        address = settings.source
        assert isinstance(address, CameraAddress)
        self._origin = str(address)
        self._transport: Transport = Device(address, settings) if address.is_device else Stream(address, settings)
        self._is_stream = not address.is_device
        self._capture = cv2.VideoCapture()
        self._last_picture: Array | None = None

    def start(self) -> None:
        silence_opencv()
        try:
            self._transport.open(self._capture)
        except cv2.error:
            raise CameraLost(f"{self._origin} cannot be opened") from None
        width, height = self._capture.get(cv2.CAP_PROP_FRAME_WIDTH), self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        if width * height > LARGEST_FRAME_PX:
            raise CameraLost(f"the picture of {self._origin} {TOO_LARGE}")

    def next_frame(self, frame_numbers: Iterator[int]) -> Frame | None:
        """None for a frame that waited on the way, or that repeats the last."""
        try:
            was_read, picture = self._capture.read()
        except cv2.error:
            was_read = False
        if not was_read:
            raise CameraLost(f"{self._origin} has stopped sending")
        arrival = Arrival(time.monotonic(), time.thread_time())
        exposed_s = self._transport.exposure_s(arrival, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
        if not self._is_new(picture) or exposed_s is None:
            return None
        colour = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
        name = f"{next(frame_numbers):06}"
        return Frame(colour, name=name, origin=self._origin, exposed_s=exposed_s, is_video=self._is_stream)

    def must_reopen(self, frame: Frame) -> bool:
        return False

    def release(self, reset: bool) -> None:
        self._capture.release()

    def _is_new(self, picture: Array) -> bool:
        """A sensor's noise makes each picture differ from the last. The first cannot be told from a frozen one."""
        last, self._last_picture = self._last_picture, picture
        return last is not None and not np.array_equal(picture, last)
