"""Frames from disk: a recording, a video, a frames folder or one image."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from ..config.camera import CameraSettings
from .camera import Camera
from .playback import Playback
from .realsense import load_sdk

if TYPE_CHECKING:
    from depthgate.calibration.samples import Samples

log = logging.getLogger(__name__)


def check(settings: CameraSettings) -> None:
    frames_of(Path(str(settings.source)))


def open_camera(settings: CameraSettings) -> Camera:
    path = Path(str(settings.source))
    with suppress(InputError):  # a damaged first frame is the player's to report
        for line in frames_found(path):
            log.info("%s", line)
    return Playback(frames_of(path), settings.fps, settings.loop, path)


def frames_found(path: Path) -> list[str]:
    """What a folder of frames holds, in words. Nothing for a file."""
    from depthgate.calibration.datasets.inventory import frames_inventory

    return frames_inventory(path).in_words() if path.is_dir() else []


def samples_found(path: Path) -> list[str]:
    """What a folder holds to calibrate on, in words. Nothing for a file."""
    from depthgate.calibration.datasets.trees import samples_inventory

    return samples_inventory(path).in_words() if path.is_dir() else []


def cases_found(path: Path) -> list[str]:
    """What a folder holds to test on, in words. Nothing for a file."""
    from depthgate.calibration.datasets.trees import cases_inventory

    return cases_inventory(path).in_words() if path.is_dir() else []


def frames_of(path: Path) -> Iterable[Frame]:
    """Every frame at this path. The result can be iterated more than once."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if is_recording(path):
        load_sdk()
        from .realsense.recording import Recording

        return Recording(path)
    from depthgate.calibration.datasets import read_frames
    from depthgate.calibration.datasets.video import VIDEO_SUFFIXES, Video

    is_video = path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()
    return Video(path) if is_video else read_frames(path)


def samples_at(path: Path) -> "Samples":
    """Frames to calibrate on. A folder is read as it is used, but a recording or a video has to be held in memory."""
    from depthgate.calibration.datasets import read_samples
    from depthgate.calibration.samples import Samples

    if not path.is_file():
        return read_samples(path)
    frames: list[Frame] = []
    room_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    for frame in frames_of(path):
        room_bytes -= frame.size_bytes
        if room_bytes < 0:
            advice = "name it as camera.source and run `depthgate capture`, which keeps one frame a part"
            raise InputError(f"{path}: {len(frames)} of its frames fill half of the memory; {advice}")
        frames.append(frame)
    return Samples(frames)


def is_recording(path: Path) -> bool:
    return path.suffix.lower() in (".bag", ".db3") and not path.is_dir()
