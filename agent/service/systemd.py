"""What the station tells systemd, by the protocol of sd_notify(3)."""

import math
import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress

from ..inspection.threads import running

EXTEND_S = 60
MAX_START_S = 3600  # past this a start-up is hung, and systemd may end it
FEEDS_PER_TIMEOUT = 10  # of the watchdog, so that several may be lost
MAX_STATUS = 500  # characters


class Systemd:
    """Does nothing outside systemd, and never blocks or raises.

    The watchdog runs only from `ready()` on, so that comes with or without a camera.
    """

    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        address = environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watchdog_is_ours = environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        timeout_s = float(environ.get("WATCHDOG_USEC", math.inf)) / 1e6 if watchdog_is_ours else math.inf
        self._feed_every_s = timeout_s / FEEDS_PER_TIMEOUT
        self._fed_s = 0.0

    def starting(self, every_s: float = EXTEND_S / 4) -> AbstractContextManager[None]:
        """Keep putting off the start-up time-out, since building an engine can take many minutes."""

        def extend(done: threading.Event) -> None:
            for _ in range(int(MAX_START_S / every_s)):
                self._send(f"EXTEND_TIMEOUT_USEC={EXTEND_S * 1_000_000}")
                if done.wait(every_s):
                    return

        return running("systemd", extend)

    def ready(self) -> None:
        self._send("READY=1")

    def feed_watchdog(self) -> None:
        now_s = time.monotonic()
        if now_s - self._fed_s >= self._feed_every_s:
            self._fed_s = now_s
            self._send("WATCHDOG=1")

    def status(self, text: str) -> None:
        """The line that `systemctl status` shows."""
        self._send("STATUS=" + " ".join(text.split())[:MAX_STATUS])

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
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
                sock.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, self._address)
