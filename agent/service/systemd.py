"""What the station tells systemd, by the protocol of sd_notify(3)."""

import math
import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress

from ..inspection.threads import alongside

EXTEND_S = 60
LONGEST_START_S = 3600  # past this a start-up is hung, and systemd may end it


class Systemd:
    """Does nothing outside systemd, and never blocks or raises.

    The watchdog runs only from `ready()` on, so that comes with or without a camera.
    """

    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        address = environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watched = environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        # A feed each tenth of the time-out, so that several may be lost.
        self._feed_every_s = float(environ.get("WATCHDOG_USEC", math.inf)) / 1e7 if watched else math.inf
        self._fed_s = 0.0

    def starting(self, every_s: float = EXTEND_S / 4) -> AbstractContextManager[None]:
        """Keep putting off the start-up time-out, since building an engine can take many minutes."""

        def extend(done: threading.Event) -> None:
            for _ in range(int(LONGEST_START_S / every_s)):
                self._send(f"EXTEND_TIMEOUT_USEC={EXTEND_S * 1_000_000}")
                if done.wait(every_s):
                    return

        return alongside("systemd", extend)

    def ready(self) -> None:
        self._send("READY=1")

    def feed(self) -> None:
        now_s = time.monotonic()
        if now_s - self._fed_s >= self._feed_every_s:
            self._fed_s = now_s
            self._send("WATCHDOG=1")

    def status(self, text: str) -> None:
        """The line that `systemctl status` shows."""
        self._send("STATUS=" + " ".join(text.split())[:500])

    @contextmanager
    def reloading(self) -> Iterator[None]:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            with self.starting():  # a reload has the start-up's time-out
                yield
        finally:
            self.ready()

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def _send(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
                link.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, self._address)
