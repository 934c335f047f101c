"""Reading and writing video files."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from .images import LARGEST_FRAME_PX, TOO_LARGE

VIDEO_SUFFIXES = {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts", ".ts"}
MAX_FPS = 1000  # a file that claims more has no real rate
MIN_READABLE_SHARE = 0.9  # of the frames that an AVI's header counts; other formats only estimate their length
_LOGGING: Any = getattr(cv2.utils, "logging", cv2)  # in OpenCV 4.11, the last for numpy 1, it is at the top


def silence_opencv() -> None:
    """Its log and FFmpeg's would add lines to a refusal, and quote a stream's address with its password."""
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # AV_LOG_QUIET
    _LOGGING.setLogLevel(0)


@dataclass(frozen=True)
class Video:
    """The frames of a video file, decoded anew each time that they are iterated."""

    path: Path

    def fps(self) -> float | None:
        """None if the file does not say."""
        rate = self._open().get(cv2.CAP_PROP_FPS)
        return rate if 0 < rate < MAX_FPS else None

    def __iter__(self) -> Iterator[Frame]:
        capture = self._open()
        expected = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        for count in itertools.count():
            was_read, picture = capture.read()
            if not was_read:
                break
            colour = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
            yield Frame(colour, name=str(count), origin=str(self.path), is_video=True)
        if self.path.suffix.lower() == ".avi" and count < MIN_READABLE_SHARE * expected:
            raise InputError(f"{self.path}: is cut short or damaged: {count} of its {expected:.0f} frames can be read")

    def _open(self) -> cv2.VideoCapture:
        """By file descriptor, because FFmpeg reads patterns and protocols into a name, and OpenCV needs it as text."""
        silence_opencv()
        with self.path.open("rb") as file:
            capture = cv2.VideoCapture(f"/proc/self/fd/{file.fileno()}", cv2.CAP_FFMPEG)
        if not capture.isOpened():
            raise InputError(f"{self.path}: is not a video that can be read")
        if capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > LARGEST_FRAME_PX:
            raise InputError(f"{self.path}: {TOO_LARGE}")
        return capture


def write_video(path: Path, pictures: Iterable[Array], fps: float) -> None:
    """RGB pictures as Motion JPEG, which is quick to write and which any player opens."""
    silence_opencv()
    pictures = iter(pictures)
    first = next(pictures)
    height, width = first.shape[:2]
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path.absolute()), cv2.VideoWriter.fourcc(*"MJPG"), fps, (width, height))
    if not writer.isOpened():
        raise OSError(f"{path}: a video cannot be written there")
    for picture in itertools.chain([first], pictures):
        writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    writer.release()
