"""Sources of frames, and the one table of them. A source loads its libraries only when it is picked."""

from collections.abc import Callable
from typing import NamedTuple

from ..config.camera import CameraSettings
from . import files, opencv, realsense, simulated
from .camera import Camera, CameraLost, CameraStuck, EndOfFrames
from .files import frames_of, samples_at

__all__ = [
    "Camera",
    "CameraLost",
    "CameraStuck",
    "EndOfFrames",
    "check_camera",
    "frames_of",
    "open_camera",
    "samples_at",
]


class Source(NamedTuple):
    open: Callable[[CameraSettings], Camera]
    check: Callable[[CameraSettings], None] | None = None  # raises what `open` would, without touching a device


SOURCES = {  # by `CameraSettings.kind`
    "realsense": Source(realsense.open_camera, realsense.check),
    "opencv": Source(opencv.open_camera),
    "file": Source(files.open_camera, files.check),
    "simulated": Source(simulated.open_camera),
}


def open_camera(settings: CameraSettings) -> Camera:
    """Returns at once, even with no camera plugged in."""
    return SOURCES[settings.kind].open(settings)


def check_camera(settings: CameraSettings) -> None:
    """Raise InputError if `open_camera` would. It is safe to call while the camera is in use."""
    if check := SOURCES[settings.kind].check:
        check(settings)
