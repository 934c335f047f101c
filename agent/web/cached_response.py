"""An answer that is made once for all viewers."""

import json
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from ..inspection.events import GIVE_WAY_S
from ..inspection.state import Line

GAP_WAIT_S = 0.3


class SharedAnswer:
    """JSON that is made only when asked for, at most once in `every_s`. It is made and sent just after a verdict."""

    def __init__(self, line: Line, make: Callable[[], Any], every_s: float) -> None:
        self._line, self._make, self._every_s = line, make, every_s
        self._lock = threading.Lock()
        self._made_s, self._json = -math.inf, b""

    def json(self) -> bytes:
        if self._line.handshake.gap_begins(GAP_WAIT_S):
            time.sleep(GIVE_WAY_S)
        with self._lock:
            if time.monotonic() - self._made_s >= self._every_s:
                self._made_s, self._json = time.monotonic(), json.dumps(self._make(), separators=(",", ":")).encode()
            return self._json
