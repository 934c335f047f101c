"""RealSense .bag and .db3 recordings."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pyrealsense2 as rs

from depthgate.calibration.datasets.images import LARGEST_FRAME_PX, TOO_LARGE
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from .sdk import NO_NETWORK, Freshness, Geometry, Sdk, streams_of

POLL_MS = 100
STUCK_S = 20


@dataclass(frozen=True)
class Recording:
    """Every frame, at the reader's own speed. Its frames are numbered from 0, and none is dropped as warm-up."""

    path: Path

    def __iter__(self) -> Iterator[Frame]:
        frame = None
        try:
            with _lower_case_suffix(self.path) as path:
                for frame in self._frames(path):
                    yield frame
        except RuntimeError as error:
            cause = " ".join(str(error).split()).rpartition("Reason: ")[2]
            raise InputError(f"{self.path}: cannot be played: {cause}") from None
        if frame is None:
            raise InputError(f"{self.path}: holds no complete frame")

    def _frames(self, path: Path) -> Iterator[Frame]:
        with _batch_scheduling():
            pipeline, config = rs.pipeline(rs.context(NO_NETWORK)), rs.config()
            config.enable_device_from_file(str(path), repeat_playback=False)
            kinds, geometry = _choose_streams(config.resolve(pipeline).get_device(), config)
            playback = config.resolve(pipeline).get_device().as_playback()  # choosing streams opened the file anew
            playback.set_real_time(False)
            # Unless paused, the first sensor's start sets the file playing, and the second misses its beginning.
            playback.pause()
            pipeline.start(config)
        try:
            playback.resume()
            for number, frameset in enumerate(_fresh_framesets(pipeline, playback, kinds)):
                yield geometry.frame(frameset.get_color_frame(), frameset.get_depth_frame(), number, str(self.path))
        finally:
            pipeline.stop()
            _wait_for_reader(playback)


def _wait_for_reader(playback: Sdk) -> None:
    """Return once the SDK's reading thread is idle. It crashes the process if the player is freed under it.

    `pause` returns when that thread has done all that was queued before. Those steps can queue one more each, such as
    the end of the file, and the second call waits for these.
    """
    playback.pause()
    playback.pause()


@contextmanager
def _batch_scheduling() -> Iterator[None]:
    """Threads that start in this block inherit SCHED_BATCH, so they do not preempt another thread when they wake.

    If the SDK's reader preempts `resume` and fills its queues first, `resume` holds the GIL for 10 s.
    """
    with ExitStack() as stack:
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


@contextmanager
def _lower_case_suffix(path: Path) -> Iterator[Path]:
    """The SDK picks its reader by the suffix, and knows only lower case."""
    if path.suffix.islower():
        yield path
        return
    with TemporaryDirectory() as folder:
        link = Path(folder, path.name.lower())
        link.symlink_to(path.resolve())
        yield link


def _choose_streams(device: Sdk, config: Sdk) -> tuple[list[Sdk], Geometry]:
    """Colour, depth or both; infrared and motion are left in the file."""
    _, colour = next(iter(streams_of(device, rs.stream.color)), (None, None))
    sensor, depth = next(iter(streams_of(device, rs.stream.depth)), (None, None))
    profiles = [profile for profile in (colour, depth) if profile]
    if not profiles:
        raise RuntimeError("it has neither colour nor depth")
    for profile in profiles:
        if profile.width() * profile.height() > LARGEST_FRAME_PX:
            raise RuntimeError(f"its {profile.stream_name()} stream {TOO_LARGE}")
        mode = profile.width(), profile.height(), profile.format(), profile.fps()
        config.enable_stream(profile.stream_type(), profile.stream_index(), *mode)
    return [profile.stream_type() for profile in profiles], Geometry.of(colour, depth, sensor)


def _fresh_framesets(pipeline: Sdk, playback: Sdk, kinds: list[Sdk]) -> Iterator[Sdk]:
    """The framesets that have a new frame of each of these kinds of stream."""
    freshness = Freshness()
    waiting_since_s = time.monotonic()
    while time.monotonic() - waiting_since_s < STUCK_S:
        # Asked first, because the last frames are still on their way when the player stops.
        ended = playback.current_status() == rs.playback_status.stopped
        arrived, frameset = pipeline.try_wait_for_frames(POLL_MS)
        if arrived:
            if freshness.admits(*map(frameset.first_or_default, kinds)):
                yield frameset
            waiting_since_s = time.monotonic()
        elif ended:
            return
    raise RuntimeError(f"no frame came for {STUCK_S} s")
