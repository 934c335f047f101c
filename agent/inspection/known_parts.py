"""The station's side of `depthgate verify`: the next so many results are of known parts."""

import math
import threading
import time
from typing import Any

from depthgate.models.result import Result

from .port import Refused

ABANDONED_S = 10.0  # if whoever began the run stops asking for its results, parts count as production again


class KnownPartsRun:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._parts = 0
        self._last_asked_s = -math.inf
        self._results: list[dict[str, Any]] = []

    @property
    def is_open(self) -> bool:
        return len(self._results) < self._parts and time.monotonic() - self._last_asked_s < ABANDONED_S

    def begin(self, parts: int) -> None:
        """0 parts ends the run."""
        with self._lock:
            if parts and self.is_open:
                raise Refused("known parts are being run already")
            self._parts = parts
            self._results = []
            self._last_asked_s = time.monotonic()

    def results(self) -> list[dict[str, Any]]:
        with self._lock:
            if len(self._results) < self._parts and not self.is_open:
                raise Refused("the run of known parts was given up")
            self._last_asked_s = time.monotonic()
            return list(self._results)

    def take(self, result: Result) -> bool:
        """Add a result to the run. False if no run is open."""
        with self._lock:
            if not self.is_open:
                return False
            self._results.append(result.to_dict())
            return True
