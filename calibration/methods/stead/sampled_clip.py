"""A clip as the watch sees it."""

from collections.abc import Iterator

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.methods.stead.check import Settings
from depthgate.models.methods.stead.stream import MAX_GAP_STEPS, FrameSampler

from .clips import Clip


class SampledClip:
    """Iterates a picture for each step, with the number of its frame. Afterwards `frames` is the clip's length."""

    def __init__(self, clip: Clip, settings: Settings) -> None:
        self._clip, self._settings = clip, settings
        self.fps = clip.fps(settings.fps)
        self.frames = 0
        if self.fps * settings.step_s * MAX_GAP_STEPS < 1:
            rate = f"{self.fps:g} frames a second, and the watch takes {1 / settings.step_s:.3g}"
            raise InputError(f"{clip.path}: has only {rate}")

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        settings = self._settings
        sampler = FrameSampler(settings)
        taken = 0
        for number, frame in enumerate(self._clip.frames()):
            if why := settings.mismatch(frame):
                raise InputError(f"{frame.origin}: {why}")
            self.frames = number + 1
            if sampler.takes(number / self.fps):
                taken += 1
                yield number, settings.picture_of(settings.seen(frame))
        if taken < 2:
            raise InputError(f"{self._clip.path}: has only {self.frames} frames, too few to show any motion")
