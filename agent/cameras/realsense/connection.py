"""One spell of streaming from a RealSense.

It drives the sensors and a syncer, not `rs.pipeline`: that blocks for 15 s with the GIL held when the camera leaves
just before `start`, and fills the place of a stalled stream with its last frame.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyrealsense2 as rs

from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame

from ...config.camera import CameraSettings
from .devices import Stream, choose_streams, fix_picture
from .sdk import Freshness, Geometry, Sdk

log = logging.getLogger(__name__)

POLL_MS = 100
STOP_WAIT_S = 2.0
TRANSFER_FRAMES = 2  # allowed for readout and USB, when the camera's clock is not tied to ours


class Connection:
    def __init__(self, device: Sdk, settings: CameraSettings) -> None:
        self.serial: str = device.get_info(rs.camera_info.serial_number)
        self._device, self._settings = device, settings
        self._colour, self._depth = choose_streams(device, settings)
        self._geometry = Geometry.of(self._colour.profile, self._depth.profile, self._depth.sensor)
        self._syncer, self._fresh = rs.syncer(), Freshness()
        self._opened: list[Sdk] = []
        self._exposure_s = 0.0
        self._mute = False  # it started, and has not given a frame

    def start(self) -> None:
        self._table_registration()
        for sensor, profiles in _by_sensor(self._colour, self._depth):
            sensor.open(profiles)
            self._opened.append(sensor)
            sensor.start(self._syncer)
        self._exposure_s = fix_picture(self._colour, self._depth, self._settings)
        self._mute = True

    def wait(self, numbers: Iterator[int]) -> Frame | None:
        arrived, frames = self._syncer.try_wait_for_frames(POLL_MS)
        if not arrived or not self._fresh.admits(colour := frames.get_color_frame(), depth := frames.get_depth_frame()):
            return None
        self._mute = False
        exposed_s = min(readout_s(colour), readout_s(depth)) - self._exposure_s
        frame = self._geometry.frame(colour, depth, next(numbers), f"RealSense {self.serial}")
        return replace(frame, exposed_s=exposed_s)

    def release(self, reset: bool) -> threading.Thread:
        """The SDK can hang in `stop` once frames have failed to arrive. Then it is left behind, on its own thread."""
        stopping = threading.Thread(target=self._stop, args=[reset], name="realsense stop", daemon=True)
        stopping.start()
        stopping.join(STOP_WAIT_S)
        if stopping.is_alive():
            log.warning("RealSense %s does not stop", self.serial)
        return stopping

    def _stop(self, reset: bool) -> None:
        for step in (step for sensor in self._opened for step in (sensor.stop, sensor.close)):
            with suppress(RuntimeError):  # it has usually been unplugged
                step()
        if self._mute and reset:
            with suppress(RuntimeError):  # a camera that starts and stays mute often needs a reboot
                self._device.hardware_reset()

    def _table_registration(self) -> None:
        """Takes a tenth of a second, once, which the first part should not have to wait for."""
        blank = np.zeros(self._depth.size[::-1], np.uint16)
        Frame(None, blank, self._geometry.lens, rig=self._geometry.rig).depth_mm(Window(0, 0, 1, 1))


def readout_s(frame: Sdk) -> float:
    """On time.monotonic, a moment no later than the start of this frame's readout.

    Each frame is taken by itself, as the clock that stamps them can change in mid-stream.
    """
    now_s, wall_ms = time.monotonic(), time.time() * 1000
    domain, arrival = frame.frame_timestamp_domain, rs.frame_metadata_value.time_of_arrival
    arrived_ms = min(wall_ms, frame.get_frame_metadata(arrival) if frame.supports_frame_metadata(arrival) else wall_ms)
    if domain == rs.timestamp_domain.global_time and frame.timestamp <= arrived_ms:
        return float(now_s - (wall_ms - frame.timestamp) / 1000)
    if domain == rs.timestamp_domain.system_time:
        arrived_ms = min(arrived_ms, frame.timestamp)
    return float(now_s - (wall_ms - arrived_ms) / 1000 - TRANSFER_FRAMES / frame.profile.fps())


def _by_sensor(colour: Stream, depth: Stream) -> list[tuple[Sdk, list[Sdk]]]:
    """A sensor opens once, with all of its streams."""
    if colour.on_depth_sensor:
        return [(depth.sensor, [depth.profile, colour.profile])]
    return [(depth.sensor, [depth.profile]), (colour.sensor, [colour.profile])]
