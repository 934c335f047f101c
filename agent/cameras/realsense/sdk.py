"""From the RealSense SDK's objects to ours, for cameras and recordings alike."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import cv2
import numpy as np
import pyrealsense2 as rs

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Lens
from depthgate.models.camera.registration import Rig
from depthgate.models.frame import Frame

Sdk = Any  # pyrealsense2 has no types, and every error of its own is a RuntimeError

NO_NETWORK = '{"inherit": false, "dds": {"enabled": false}}'  # keeps discovery of Ethernet cameras off
TO_RGB = {
    rs.format.bgr8: cv2.COLOR_BGR2RGB,
    rs.format.rgba8: cv2.COLOR_RGBA2RGB,
    rs.format.bgra8: cv2.COLOR_BGRA2RGB,
    rs.format.yuyv: cv2.COLOR_YUV2RGB_YUYV,
    rs.format.uyvy: cv2.COLOR_YUV2RGB_UYVY,
    rs.format.y8: cv2.COLOR_GRAY2RGB,
}


@cache
def context() -> Sdk:
    """The one context through which this process sees cameras."""
    return rs.context(NO_NETWORK)


def streams_of(device: Sdk, kind: Sdk) -> list[tuple[Sdk, Sdk]]:
    """Each (sensor, video profile) of this kind. A D405 has its colour on the depth sensor."""
    pairs = ((sensor, profile) for sensor in device.sensors for profile in sensor.profiles)
    return [(sensor, profile.as_video_stream_profile()) for sensor, profile in pairs if profile.stream_type() == kind]


def depth_unit_mm(sensor: Sdk) -> float:
    """Rounded, because the SDK holds it as a float32, which makes 0.1 mm into 0.099999997."""
    return float(f"{sensor.get_option(rs.option.depth_units) * 1000:.6g}")


@dataclass(frozen=True)
class Geometry:
    lens: Lens
    depth_unit_mm: float = 1.0
    rig: Rig | None = None

    @classmethod
    def of(cls, colour: Sdk | None, depth: Sdk | None, depth_sensor: Sdk | None) -> "Geometry":
        """From the profiles of the two streams, of which one may be absent."""
        if depth is None or depth_sensor is None:
            return cls(_lens(colour))
        unit_mm = depth_unit_mm(depth_sensor)
        if colour is None:
            return cls(_lens(depth), unit_mm)
        mount = depth.get_extrinsics_to(colour)
        rotation = np.reshape(mount.rotation, (3, 3)).T  # the SDK lists it column by column
        rig = Rig(_lens(depth), tuple(rotation.ravel().tolist()), tuple(1000 * m for m in mount.translation))
        return cls(_lens(colour), unit_mm, None if rig == Rig(_lens(colour)) else rig)

    def frame(self, colour: Sdk, depth: Sdk, number: int, origin: str) -> Frame:
        """With copies of the pixels: a stream starves when about 15 of its buffers are held."""
        raw = np.array(depth.get_data()) if depth else None
        rgb = _rgb(colour) if colour else None
        skew_s = _skew_s(colour, depth) if colour and depth else 0.0
        frame = Frame(rgb, raw, self.lens, self.depth_unit_mm, f"{number:06}", origin, rig=self.rig, skew_s=skew_s)
        return replace(frame, number=(depth or colour).frame_number)


class Freshness:
    """When one stream stalls, the SDK can pair its last frame with new ones of the other, again and again."""

    def __init__(self) -> None:
        self._last: list[tuple[int, float]] = []

    def admits(self, *frames: Sdk) -> bool:
        """Whether every frame is present, and newer than its stream's frame in the last set that was admitted."""
        if not all(frames):
            return False
        stamps = [(frame.frame_number, frame.timestamp) for frame in frames]
        for (number, time_ms), (last_number, last_ms) in zip(stamps, self._last, strict=False):
            counter_restarted = number < last_number and time_ms > last_ms
            if number <= last_number and not counter_restarted:
                return False
        self._last = stamps
        return True


def _skew_s(colour: Sdk, depth: Sdk) -> float:
    """How much later colour was exposed than depth. 0 unless both stamps come from the same clock of the camera."""
    clocks = {colour.frame_timestamp_domain, depth.frame_timestamp_domain}
    comparable = len(clocks) == 1 and rs.timestamp_domain.system_time not in clocks
    return float(colour.timestamp - depth.timestamp) / 1000 if comparable else 0.0


def _lens(profile: Sdk) -> Lens:
    given = profile.as_video_stream_profile().intrinsics
    # The SDK's three kinds of Brown-Conrady all project alike, to a small part of a pixel.
    if given.model in (rs.distortion.ftheta, rs.distortion.kannala_brandt4):
        raise RuntimeError(f"its lens model, {given.model.name}, is not supported")
    if not (given.fx > 0 and given.fy > 0):
        raise RuntimeError(f"its {profile.stream_name()} stream has no intrinsics")
    distortion = () if given.model == rs.distortion.none else tuple(given.coeffs)
    return Lens(profile.width(), profile.height(), given.fx, given.fy, given.ppx, given.ppy, distortion)


def _rgb(colour: Sdk) -> Array:
    pixels, layout = np.array(colour.get_data()), colour.profile.format()
    if layout == rs.format.rgb8:
        return pixels
    if layout not in TO_RGB:
        raise RuntimeError(f"its colour format, {layout.name}, is not supported")
    return cv2.cvtColor(pixels.view(np.uint8).reshape(colour.height, colour.width, -1), TO_RGB[layout])
