"""The PLC's millisecond clock, as far as the station can know it from the readings that the PLC sends."""

import math

MAX_DRIFT = 0.001  # of one clock against the other; ten times that of a cheap crystal
JITTER_S = 0.02  # a reading that is delayed by less than this confirms the offset
ADOPT_AFTER_S = 5.0  # when every reading has been late for so long, the PLC's clock has lost that time
JUMP_S = 10.0  # a reading that seems later than this comes from a clock that has been restarted


def as_dint(number: int) -> int:
    """The low 32 bits, signed."""
    return (number + 2**31) % 2**32 - 2**31


class PlcClock:
    """A reading arrives after it was taken, so the quickest one gives a time that the PLC's clock has surely reached.

    A delay that all readings share cannot be seen here. The PLC sees it in the round trip.
    """

    def __init__(self) -> None:
        self._quickest: tuple[int, float] | None = None  # a reading in ms, and when it arrived on the station's clock
        self._late_since_s: float | None = None

    def note(self, plc_ms: int, now_s: float) -> float:
        """Take in a reading. Returns by how many seconds it was slower than the quickest."""
        expected_ms = self.earliest_ms(now_s)
        delay_s = 0.0 if expected_ms is None else as_dint(expected_ms - plc_ms) / 1000
        if delay_s < JITTER_S:
            self._late_since_s = None
        elif self._late_since_s is None:
            self._late_since_s = now_s
        stays_late = self._late_since_s is not None and now_s - self._late_since_s > ADOPT_AFTER_S
        if expected_ms is None or delay_s < 0 or delay_s > JUMP_S or stays_late:
            self._quickest, self._late_since_s = (plc_ms, now_s), None
        return max(delay_s, 0.0)

    def earliest_ms(self, at_s: float) -> int | None:
        """The least that the PLC's clock can have read at this moment. None until the PLC has sent a reading."""
        if self._quickest is None:
            return None
        plc_ms, arrived_s = self._quickest
        since_s = at_s - arrived_s
        return as_dint(plc_ms + math.floor((since_s - abs(since_s) * MAX_DRIFT) * 1000))
