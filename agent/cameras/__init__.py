"""Sources of frames. Each loads its libraries only when it is picked."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from ..config.camera import CameraSettings
from .camera import Camera, CameraLost, CameraStuck, EndOfFrames
from .playback import Playback

if TYPE_CHECKING:
    from depthgate.calibration.samples import Samples

__all__ = [
    "Camera",
    "CameraLost",
    "CameraStuck",
    "EndOfFrames",
    "frames_of",
    "is_recording",
    "load_sdk",
    "open_camera",
    "samples_at",
]


def open_camera(settings: CameraSettings) -> Camera:
    """Returns at once, even with no camera plugged in."""
    if not isinstance(settings.source, Path):
        return SOURCES[settings.source](settings)
    return Playback(frames_of(settings.source), settings.fps, settings.loop)


def frames_of(path: Path) -> Iterable[Frame]:
    """Every frame of a recording, a video, a frames folder or one image. It can be gone through more than once."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if is_recording(path):
        load_sdk()
        from .realsense.recording import Recording

        return Recording(path)
    from depthgate.calibration.datasets import read_frames
    from depthgate.calibration.datasets.video import VIDEO_SUFFIXES, Video

    return Video(path) if path.suffix.lower() in VIDEO_SUFFIXES and path.is_file() else read_frames(path)


def samples_at(path: Path) -> "Samples":
    """To calibrate on. A folder is read as it is used, but a recording or a video has to be held in memory."""
    from depthgate.calibration.datasets import read_samples
    from depthgate.calibration.samples import Samples

    if not path.is_file():
        return read_samples(path)
    frames: list[Frame] = []
    room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    for frame in frames_of(path):
        if (room := room - sum(one.nbytes for one in (frame.colour, frame.depth) if one is not None)) < 0:
            advice = "name it as camera.source and run `depthgate capture`, which keeps one frame a part"
            raise InputError(f"{path}: {len(frames)} of its frames fill half of the memory; {advice}")
        frames.append(frame)
    return Samples(frames)


def is_recording(path: Path) -> bool:
    return path.suffix.lower() in (".bag", ".db3") and not path.is_dir()


def load_sdk() -> None:
    try:
        import pyrealsense2  # noqa: F401
    except ImportError as error:
        raise InputError(f"the RealSense SDK does not load; it needs the package libusb-1.0-0: {error}") from None


def _realsense(settings: CameraSettings) -> Camera:
    load_sdk()
    from .realsense.camera import RealSense

    return RealSense(settings)


def _simulated(settings: CameraSettings) -> Camera:
    from ..simulator.cells import CellFrames
    from ..simulator.conveyor import Conveyor

    frames = Conveyor(settings) if settings.simulated.cell == "belt" else CellFrames(settings)
    return Playback(frames, settings.fps, settings.loop)


SOURCES: dict[str, Callable[[CameraSettings], Camera]] = {"realsense": _realsense, "simulated": _simulated}
