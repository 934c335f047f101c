"""Keeping the page's requests from taking the processor from a verdict."""

import json
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from ..inspection.handshake import Handshake
from ..inspection.threads import YIELD_S

VERDICT_WAIT_S = 0.05  # about one inspection
GAP_WAIT_S = 0.3  # about one part's turn on a fast belt


def let_verdict_go_first(handshake: Handshake) -> None:
    """If a part is being judged, wait a moment for its verdict."""
    handshake.wait_until_idle(VERDICT_WAIT_S)


class CachedResponse:
    """JSON that all viewers share. It is made on request, at most once in `max_age_s`, and just after a verdict."""

    def __init__(self, handshake: Handshake, make: Callable[[], Any], max_age_s: float) -> None:
        self._handshake = handshake
        self._make = make
        self._max_age_s = max_age_s
        self._lock = threading.Lock()
        self._made_s = -math.inf
        self._json = b""

    def json(self) -> bytes:
        if self._handshake.wait_for_gap(GAP_WAIT_S):
            time.sleep(YIELD_S)
        with self._lock:
            now_s = time.monotonic()
            if now_s - self._made_s >= self._max_age_s:
                self._json = json.dumps(self._make(), separators=(",", ":")).encode()
                self._made_s = now_s
            return self._json
