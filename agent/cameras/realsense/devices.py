"""Finding a RealSense, and choosing its mode."""

from dataclasses import dataclass

import pyrealsense2 as rs

from ...config.camera import DEFAULT_FPS, CameraSettings
from ..camera import CameraLost
from .sdk import Sdk, context, streams_of

DEFAULT_SIZE = (848, 480)  # where the D400's depth is at its best


def find_device(serial: str | None) -> Sdk:
    devices = {_info(device, rs.camera_info.serial_number): device for device in _devices()}
    if not devices:
        raise CameraLost("no RealSense is attached")
    if serial is None and len(devices) > 1:
        raise CameraLost(f"several RealSense cameras are attached; set camera.serial to one of {', '.join(devices)}")
    if serial is not None and serial not in devices:
        raise CameraLost(f"RealSense {serial} is not attached; found {', '.join(devices)}")
    return devices[serial or next(iter(devices))]


@dataclass(frozen=True)
class Stream:
    sensor: Sdk
    profile: Sdk

    @property
    def size(self) -> tuple[int, int]:
        return self.profile.width(), self.profile.height()

    @property
    def on_depth_sensor(self) -> bool:
        return bool(self.sensor.supports(rs.option.depth_units))


def choose_streams(device: Sdk, settings: CameraSettings) -> tuple[Stream, Stream]:
    """Colour at the size asked for, and the depth mode nearest to it."""
    fps = int(settings.fps or DEFAULT_FPS)
    size = (settings.width, settings.height) if settings.width and settings.height else None
    colours = _modes(device, rs.stream.color, rs.format.rgb8, fps)
    depths = _modes(device, rs.stream.depth, rs.format.z16, fps)
    if not colours or not depths or (size and size not in colours):
        offered = ", ".join(f"{width}x{height}" for width, height in colours if depths) or "nothing"
        usb = _info(device, rs.camera_info.usb_type_descriptor) or "unknown"
        raise CameraLost(f"the camera lacks this mode; at {fps} fps on USB {usb} it offers {offered}")
    colour = _nearest(colours, size or DEFAULT_SIZE)
    return colour, _nearest(depths, colour.size)


def _modes(device: Sdk, kind: Sdk, pixel_format: Sdk, fps: int) -> dict[tuple[int, int], Stream]:
    """The streams of this kind, format and rate, by their size."""
    modes = {}
    for sensor, profile in streams_of(device, kind):
        if profile.format() == pixel_format and profile.fps() == fps:
            stream = Stream(sensor, profile)
            modes[stream.size] = stream
    return modes


def _nearest(modes: dict[tuple[int, int], Stream], size: tuple[int, int]) -> Stream:
    """A difference in height counts twice, as pictures are about half as high as they are wide."""
    width, height = size
    return modes[min(modes, key=lambda mode: abs(mode[0] - width) + 2 * abs(mode[1] - height))]


def _devices() -> list[Sdk]:
    """Those that open. One that is rebooting, or is not ours to use, must not hide the others."""
    devices, failure = [], None
    try:
        listed = context().query_devices()
    except RuntimeError as error:
        raise CameraLost(f"cannot look for cameras: {error}") from None
    for index in range(len(listed)):
        try:
            devices.append(listed[index])
        except RuntimeError as error:
            failure = error
    if failure and not devices:
        raise CameraLost(f"a RealSense is attached but does not open; are the udev rules installed? {failure}")
    return devices


def _info(device: Sdk, key: Sdk) -> str:
    return str(device.get_info(key)) if device.supports(key) else ""
