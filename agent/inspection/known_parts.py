"""A run of known parts through the live station."""

import math
import threading
import time
from typing import Any

from depthgate.models.result import Result

from .handshake import Refused

ABANDONED_S = 10.0  # without a word from whoever began it, parts count as production again


class Trial:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._parts, self._heard_s = 0, -math.inf
        self._results: list[dict[str, Any]] = []

    def begin(self, parts: int) -> None:
        """The next so many results are of known parts. 0 ends the run."""
        with self._lock:
            if parts and self.is_open:
                raise Refused("known parts are being run already")
            self._parts, self._results, self._heard_s = parts, [], time.monotonic()

    def results(self) -> list[dict[str, Any]]:
        with self._lock:
            if len(self._results) < self._parts and not self.is_open:
                raise Refused("the run of known parts was given up")
            self._heard_s = time.monotonic()
            return list(self._results)

    def claims(self, result: Result) -> bool:
        with self._lock:
            if claimed := self.is_open:
                self._results.append(result.to_dict())
            return claimed

    @property
    def is_open(self) -> bool:
        return len(self._results) < self._parts and time.monotonic() - self._heard_s < ABANDONED_S
