"""How long a verdict takes, and the alarm for when that does not fit the deadline."""

import statistics
import threading
from collections import deque

from ..config import StationFile
from .alarms import Alarm, Alarms
from .handshake import budget_s
from .pipeline import Pipeline

WINDOW = 5  # jobs, of which the median counts, so that one hiccup does not stop the line
SEEDS = WINDOW // 2 + 1  # copies of a first estimate, which make it the median until real jobs outnumber them


class Latency:
    """A verdict's time has two parts: the lead, from the start of its deadline until its job is queued; and the job."""

    def __init__(self, alarms: Alarms) -> None:
        self.total_ms: float | None = None  # None until there is a pipeline
        self.job_s = 0.0
        self.too_slow: str | None = None  # the alarm's text
        self._alarms = alarms
        self._lock = threading.Lock()
        self._leads_s: deque[float] = deque(maxlen=WINDOW)
        self._jobs_s: deque[float] = deque(maxlen=WINDOW)

    def restart(self, config: StationFile, new_pipeline: Pipeline | None, new_source: bool) -> None:
        """Drop the measurements that a swap makes obsolete, and compare what is left with the deadline."""
        with self._lock:
            if new_pipeline:
                self._jobs_s = deque([new_pipeline.job_s] * SEEDS, WINDOW)
            if new_source:
                self._leads_s = deque([expected_lead_s(config)] * SEEDS, WINDOW)
            self._assess(config)

    def add(self, config: StationFile, lead_s: float, job_s: float) -> None:
        with self._lock:
            self._leads_s.append(lead_s)
            self._jobs_s.append(job_s)
            self._assess(config)

    def _assess(self, config: StationFile) -> None:
        self.job_s = statistics.median(self._jobs_s)
        total_s = statistics.median(self._leads_s) + self.job_s
        self.total_ms = round(total_s * 1000, 1)
        if total_s < budget_s(config):
            self.too_slow = None
        else:
            deadline_ms = config.trigger.deadline_ms
            self.too_slow = f"a verdict takes {total_s * 1000:.0f} ms, and trigger.deadline_ms is {deadline_ms:g}"
        self._alarms.update(Alarm.TOO_SLOW, self.too_slow)


def expected_lead_s(config: StationFile) -> float:
    """A trigger waits for the settling time and, if an exposure has just begun, for the next one."""
    if config.trigger.mode != "plc":
        return 0.0
    frame_wait_s = config.camera.frame_period_s if config.camera.paced else 0.0
    return config.trigger.settle_s + frame_wait_s
