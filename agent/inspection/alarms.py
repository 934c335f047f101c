"""What is wrong with the station now."""

import logging
import threading
from enum import Enum

from ..config.plc import PROTOCOL_NAMES

log = logging.getLogger(__name__)


class Alarm(str, Enum):
    """Besides these, each PLC protocol has an alarm for its link: see `link_alarm`."""

    CAMERA = "camera"  # lost, or its frames are stale
    PICTURE = "picture"  # dark, no depth, moved
    TOO_SLOW = "too_slow"  # the measured latency does not fit the deadline
    INSPECTOR_STUCK = "inspector_stuck"
    DUPLICATE_STATION = "duplicate_station"
    BROKER_REFUSES = "broker_refuses"  # its access rules deny us a topic
    PLC_REFUSED = "plc_refused"  # the PLC gives a command that the station file does not allow to its link
    WEB = "web"
    DISK = "disk"
    CONFIG = "config"  # a change to the station file, or to a recipe file that it names, was refused
    RECIPE = "recipe"  # the product that the PLC asked for does not serve yet
    NO_RECIPE = "no_recipe"  # the station has never been set up
    PROCESS = "process"  # the recipe's watch sees the line move wrongly
    WATCH = "watch"  # the recipe's watch cannot score these frames
    TRAVEL = "travel"  # parts do not travel along the recipe's x
    PARTS_TOUCHING = "parts_touching"  # they come nose to tail, so none can be inspected
    # Drift
    SCORES_RISING = "scores_rising"
    BRIGHTNESS = "brightness"
    COLOUR = "colour"
    LESS_DEPTH = "less_depth"
    BELT_MOVED = "belt_moved"
    REJECTS_IN_A_ROW = "rejects_in_a_row"
    REJECT_RATE = "reject_rate"

    def __str__(self) -> str:
        return str(self.value)


def link_alarm(protocol: str) -> str:
    """The name of the alarm for a protocol that cannot connect or listen."""
    return "broker" if protocol == "mqtt" else protocol


ALARM_NAMES = (*map(str, Alarm), *map(link_alarm, PROTOCOL_NAMES))

# With any other alarm the station still inspects, and so stays ready.
BLOCKING = frozenset(
    {
        Alarm.CAMERA,
        Alarm.PICTURE,
        Alarm.TOO_SLOW,
        Alarm.INSPECTOR_STUCK,
        Alarm.DUPLICATE_STATION,
        Alarm.RECIPE,
        Alarm.NO_RECIPE,
    }
)


class Alarms:
    """The active alarms, by name. Only a change is logged, so these methods may be called on every frame."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active: dict[str, str] = {}

    def set(self, alarm: str, detail: str) -> None:
        with self._lock:
            is_new = alarm not in self._active
            self._active[str(alarm)] = detail
        if is_new:
            log.warning("alarm %s: %s", alarm, detail)

    def clear(self, alarm: str) -> None:
        with self._lock:
            was_active = self._active.pop(alarm, None) is not None
        if was_active:
            log.info("alarm %s is over", alarm)

    def update(self, alarm: str, detail: str | None) -> None:
        """Set the alarm, or clear it if `detail` is None."""
        if detail is None:
            self.clear(alarm)
        else:
            self.set(alarm, detail)

    def set_again(self, alarm: str, detail: str) -> None:
        """Set the alarm, and log this cause even if it is active already."""
        with self._lock:
            self._active[str(alarm)] = detail
        log.warning("alarm %s: %s", alarm, detail)

    def active(self) -> dict[str, str]:
        with self._lock:
            return dict(self._active)

    @property
    def blocking(self) -> bool:
        return not BLOCKING.isdisjoint(self.active())
