"""Telling a stream's fresh frames from those that waited in a buffer on the way."""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

SETTLE_S = 0.5  # after the first frame, in which what piled up during the connection's start is read away
HISTORY = 150  # frames, over which the stream's usual period is measured
STEADY_FRAMES = 6  # must come at about that period before one counts as fresh
MIN_PACE = 0.7  # of that period; frames that come faster are a backlog being read
STALL_PERIODS, MIN_STALL_S = 3, 0.15  # a longer gap is a stall, and the frames after it may be old
MAX_BUSY_SHARE = 0.9  # a reader that never waits for a frame is falling behind
CLOCK_DRIFT = 1e-3  # by which the camera's clock may run slower than ours; ten times a poor crystal's


class Arrival(NamedTuple):
    at_s: float
    busy_s: float  # processor time of the reading thread so far


class Arrivals:
    """Judges by when frames come. That is all there is to go by in Motion JPEG over HTTP, which has no timestamps."""

    def __init__(self) -> None:
        self._arrivals: deque[Arrival] = deque(maxlen=HISTORY)
        self._first_s = math.inf

    def is_fresh(self, arrival: Arrival) -> bool:
        self._arrivals.append(arrival)
        self._first_s = min(self._first_s, arrival.at_s)
        if arrival.at_s - self._first_s < SETTLE_S or len(self._arrivals) <= STEADY_FRAMES:
            return False
        period_s = (arrival.at_s - self._arrivals[0].at_s) / (len(self._arrivals) - 1)
        recent = list(self._arrivals)[-STEADY_FRAMES - 1 :]
        gaps_s = [later.at_s - earlier.at_s for earlier, later in pairwise(recent)]
        has_stalled = max(gaps_s) > max(STALL_PERIODS * period_s, MIN_STALL_S)
        is_catching_up = sum(gaps_s) < MIN_PACE * STEADY_FRAMES * period_s
        never_waits = arrival.busy_s - recent[0].busy_s > MAX_BUSY_SHARE * sum(gaps_s)
        return not (has_stalled or is_catching_up or never_waits)


class StreamClock:
    """Follows a stream's timestamps. Its clock is not ours, so only a change in the delay can be seen."""

    def __init__(self) -> None:
        self._least_offset_s = math.inf
        self._last_arrival_s = 0.0

    def lag_s(self, arrival_s: float, stamp_s: float) -> float:
        """How much longer this frame was under way than the quickest so far."""
        drift_s = CLOCK_DRIFT * (arrival_s - self._last_arrival_s)
        self._last_arrival_s = arrival_s
        offset_s = arrival_s - stamp_s
        self._least_offset_s = min(self._least_offset_s + drift_s, offset_s)
        return offset_s - self._least_offset_s
