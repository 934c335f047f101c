"""One streaming session with a RealSense, from start to release.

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
from .depth_unit import UnitSearch, can_set_depth_unit
from .devices import Stream, choose_streams
from .picture import fix_picture, reboot_to_undo_preset, set_depth_mode
from .sdk import Freshness, Geometry, Sdk, depth_unit_mm

log = logging.getLogger(__name__)

POLL_MS = 100
STOP_WAIT_S = 2.0
TRANSFER_FRAMES = 2  # allowed for readout and USB, when the camera's clock is not tied to ours


class Connection:
    def __init__(self, device: Sdk, settings: CameraSettings, unit_search: UnitSearch) -> None:
        self._serial: str = device.get_info(rs.camera_info.serial_number)
        self._device = device
        self._settings = settings.model_copy(update={"depth_unit_mm": settings.depth_unit_mm or unit_search.unit_mm})
        self._colour, self._depth = choose_streams(device, settings)
        self._geometry = Geometry.of(self._colour.profile, self._depth.profile, self._depth.sensor)
        self._unit_search = unit_search
        self._chooses_unit = settings.depth_unit_mm is None and can_set_depth_unit(self._depth)
        self._syncer = rs.syncer()
        self._freshness = Freshness()
        self._open_sensors: list[Sdk] = []
        self._exposure_s = 0.0
        self._awaiting_first_frame = False

    def start(self) -> None:
        reboot_to_undo_preset(self._device, self._serial, self._settings)
        self._build_registration_tables()
        for sensor, profiles in _by_sensor(self._colour, self._depth):
            sensor.open(profiles)
            self._open_sensors.append(sensor)
        set_depth_mode(self._serial, self._colour, self._depth, self._settings)
        self._geometry = replace(self._geometry, depth_unit_mm=depth_unit_mm(self._depth.sensor))
        for sensor in self._open_sensors:
            sensor.start(self._syncer)
        self._exposure_s = max(fix_picture(self._colour, self._depth, self._settings)) / 1e6
        self._awaiting_first_frame = True

    def next_frame(self, frame_numbers: Iterator[int]) -> Frame | None:
        """None if no new pair of colour and depth comes within POLL_MS."""
        arrived, frameset = self._syncer.try_wait_for_frames(POLL_MS)
        if not arrived:
            return None
        colour, depth = frameset.get_color_frame(), frameset.get_depth_frame()
        if not self._freshness.admits(colour, depth):
            return None
        self._awaiting_first_frame = False
        exposed_s = min(readout_s(colour), readout_s(depth)) - self._exposure_s
        frame = self._geometry.frame(colour, depth, next(frame_numbers), f"RealSense {self._serial}")
        return replace(frame, exposed_s=exposed_s, camera_serial=self._serial)

    def must_reopen(self, frame: Frame) -> bool:
        return self._chooses_unit and not self._unit_search.accepts(frame)

    def release(self, reset: bool) -> threading.Thread:
        """The SDK can hang in `stop` once frames have failed to arrive. Then it is left behind, on its own thread."""
        stopping = threading.Thread(target=self._stop, args=[reset], name="realsense stop", daemon=True)
        stopping.start()
        stopping.join(STOP_WAIT_S)
        if stopping.is_alive():
            log.warning("RealSense %s does not stop", self._serial)
        return stopping

    def _stop(self, reset: bool) -> None:
        for sensor in self._open_sensors:
            for step in (sensor.stop, sensor.close):
                with suppress(RuntimeError):  # it has usually been unplugged
                    step()
        if self._awaiting_first_frame and reset:
            with suppress(RuntimeError):  # a camera that starts and gives no frame often needs a reboot
                self._device.hardware_reset()

    def _build_registration_tables(self) -> None:
        """The first registration of depth to colour takes a tenth of a second, which no part should wait for."""
        blank = np.zeros(self._depth.size[::-1], np.uint16)
        Frame(None, blank, self._geometry.lens, rig=self._geometry.rig).depth_mm(Window(0, 0, 1, 1))


def readout_s(frame: Sdk) -> float:
    """On time.monotonic, a moment no later than the start of this frame's readout.

    Each frame is taken by itself, as the clock that stamps them can change in mid-stream.
    """
    now_s, wall_ms = time.monotonic(), time.time() * 1000
    arrived_ms = wall_ms
    if frame.supports_frame_metadata(rs.frame_metadata_value.time_of_arrival):
        arrived_ms = min(wall_ms, frame.get_frame_metadata(rs.frame_metadata_value.time_of_arrival))
    domain = frame.frame_timestamp_domain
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
