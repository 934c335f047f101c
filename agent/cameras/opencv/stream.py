"""An IP camera, over RTSP or HTTP."""

import cv2

from ...config.address import CameraAddress
from ...config.camera import CameraSettings
from ..camera import CameraLost
from .timing import Arrival, Arrivals, StreamClock

OPEN_WAIT_S = 10.0  # FFmpeg reads some frames before it returns, and may first wait for a key frame
MIN_READ_WAIT_S = 2.0
DEFAULT_LATENCY_MS = 200  # from exposure to arrival, which no stream tells


class Stream:
    def __init__(self, address: CameraAddress, settings: CameraSettings) -> None:
        self._address = address
        self._lost_after_s = settings.lost_after_s
        self._latency_s = (DEFAULT_LATENCY_MS if settings.latency_ms is None else settings.latency_ms) / 1000
        self._arrivals = Arrivals()
        self._clock = StreamClock()

    def open(self, capture: cv2.VideoCapture) -> None:
        parameters = {
            cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: round(OPEN_WAIT_S * 1000),
            cv2.CAP_PROP_READ_TIMEOUT_MSEC: round(max(self._lost_after_s, MIN_READ_WAIT_S) * 1000),
            cv2.CAP_PROP_N_THREADS: 1,  # each further thread of the decoder holds a frame back
        }
        as_list = [number for pair in parameters.items() for number in pair]
        if not capture.open(self._address.with_password, cv2.CAP_FFMPEG, as_list):
            advice = "check the network, the path, the user and the password"
            raise CameraLost(f"{self._address} cannot be opened; {advice}")
        if capture.get(cv2.CAP_PROP_FRAME_COUNT) > 0:
            raise CameraLost(f"{self._address} plays a recording or a single picture, and is not a live stream")

    def exposure_s(self, arrival: Arrival, stamp_s: float) -> float | None:
        lag_s = self._clock.lag_s(arrival.at_s, stamp_s) if self._address.has_timestamps else 0.0
        if not self._arrivals.is_fresh(arrival) or lag_s > self._lost_after_s:
            return None
        return arrival.at_s - lag_s - self._latency_s
