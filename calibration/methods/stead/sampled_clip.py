"""A clip as the watch sees it."""

from collections.abc import Iterator

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.methods.stead.check import Settings
from depthgate.models.methods.stead.stream import LONGEST_STEP, Pace

from .clips import Clip


class SampledClip:
    """Gives a picture for each step, with the number of its frame. After that `frames` is the clip's length."""

    def __init__(self, clip: Clip, settings: Settings) -> None:
        self.clip, self.fps, self.frames = clip, clip.fps(settings.fps), 0
        self._settings = settings
        if self.fps * settings.step_s * LONGEST_STEP < 1:
            rate = f"{self.fps:g} frames a second, and the watch takes {1 / settings.step_s:.3g}"
            raise InputError(f"{clip.path}: has only {rate}")

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        settings, pace, taken = self._settings, Pace(self._settings), 0
        for number, frame in enumerate(self.clip.frames()):
            if why := settings.mismatch(frame):
                raise InputError(f"{frame.origin}: {why}")
            self.frames = number + 1
            if pace.takes(number / self.fps):
                taken += 1
                yield number, settings.picture_of(settings.seen(frame))
        if taken < 2:
            raise InputError(f"{self.clip.path}: has only {self.frames} frames, too few to show any motion")
