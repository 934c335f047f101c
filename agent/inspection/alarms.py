"""What is wrong with the station now."""

import logging
import threading
from enum import Enum

log = logging.getLogger(__name__)


class Alarm(str, Enum):
    CAMERA = "camera"  # lost, or its frames are stale
    PICTURE = "picture"  # dark, no depth, moved
    TOO_SLOW = "too_slow"  # the measured latency does not fit the deadline
    INSPECTOR_STUCK = "inspector_stuck"
    DUPLICATE_STATION = "duplicate_station"
    BROKER = "broker"
    BROKER_REFUSES = "broker_refuses"  # its access rules shut us out of a topic
    SPARKPLUG = "sparkplug"
    MODBUS = "modbus"
    WEB = "web"
    DISK = "disk"
    CONFIG = "config"  # a reload was refused
    RECIPE = "recipe"  # the product that the PLC asked for does not serve yet
    PROCESS = "process"  # the watch sees the line move wrongly
    WATCH = "watch"  # the recipe has a watch, which cannot score these frames
    # Drift
    SCORES_RISING = "scores_rising"
    BRIGHTNESS = "brightness"
    COLOUR = "colour"
    LESS_DEPTH = "less_depth"
    BELT_MOVED = "belt_moved"
    REJECTS_IN_A_ROW = "rejects_in_a_row"


# With any other alarm the station still inspects, and so stays ready.
BLOCKING = frozenset(
    {Alarm.CAMERA, Alarm.PICTURE, Alarm.TOO_SLOW, Alarm.INSPECTOR_STUCK, Alarm.DUPLICATE_STATION, Alarm.RECIPE}
)


class Alarms:
    """Only a change is logged, so `set` and `clear` may be called on every frame."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active: dict[Alarm, str] = {}

    def set(self, alarm: Alarm, detail: str) -> None:
        with self._lock:
            new = alarm not in self._active
            self._active[alarm] = detail
        if new:
            log.warning("alarm %s: %s", alarm.value, detail)

    def clear(self, alarm: Alarm) -> None:
        with self._lock:
            was = self._active.pop(alarm, None)
        if was is not None:
            log.info("alarm %s is over", alarm.value)

    def active(self) -> dict[Alarm, str]:
        with self._lock:
            return dict(self._active)

    @property
    def blocking(self) -> bool:
        return not BLOCKING.isdisjoint(self.active())
