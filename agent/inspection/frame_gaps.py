"""How many frames are missing before each one that arrives, by their numbers and their stamps."""

import math
import re

from depthgate.models.frame import Frame

from ..cameras import Camera

MAX_NUMBER_STEP = 10  # between files in a row; numbers that are farther apart are times or ids, and not a count
MAX_JITTER = 0.75  # of a period; a frame that is later than this has had one lost before it
MAX_MISSING = 300  # frames; by then nothing that was in view is left, so a longer gap is no different
LAST_NUMBER = re.compile(r"(\d{1,18})\D*$")


class FrameGaps:
    """A frame may be replaced before it is read, lost on USB or in the SDK, or missing from a numbered folder."""

    def __init__(self, camera: Camera, period_s: float, in_motion: bool) -> None:
        """`in_motion` says that the frames are one view over time. Else a folder's numbers are only names."""
        self._camera = camera
        self._period_s = period_s
        self._in_motion = in_motion
        self._dropped_so_far = camera.dropped
        self._last_number: int | None = None
        self._last_exposure_s: float | None = None
        self._number_step = math.inf  # the smallest so far: a folder may hold every second frame

    def missing_before(self, frame: Frame, accounted_for: float = 0) -> int:
        """Call it once for each frame. `accounted_for` frame periods have already been counted as time without any."""
        replaced = self._camera.dropped - self._dropped_so_far
        self._dropped_so_far += replaced
        periods = max(self._periods_by_number(frame), self._periods_by_stamp(frame))
        missing = round(periods - accounted_for) - 1  # the last period is this frame's own
        return max(replaced, min(missing, MAX_MISSING))

    def _periods_by_number(self, frame: Frame) -> float:
        last, number = self._last_number, _number_of(frame)
        self._last_number = number
        if last is None or number is None or number <= last:  # a counter may restart, and a folder loop
            return 1
        self._number_step = min(self._number_step, number - last)
        is_count = self._number_step <= MAX_NUMBER_STEP and (self._camera.live or self._in_motion)
        return (number - last) / self._number_step if is_count else 1

    def _periods_by_stamp(self, frame: Frame) -> float:
        """For a camera whose frames are numbered only as they arrive. A replay's stamps say when it was played."""
        last_s, self._last_exposure_s = self._last_exposure_s, frame.exposed_s
        if last_s is None or not (self._camera.live and self._in_motion):
            return 1
        periods = (frame.exposed_s - last_s) / self._period_s
        return math.ceil(periods - MAX_JITTER)


def _number_of(frame: Frame) -> int | None:
    if frame.number is not None:
        return frame.number
    digits = LAST_NUMBER.search(frame.name)
    return int(digits[1]) if digits else None
