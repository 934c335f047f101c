"""The web server, as a link of the station."""

import logging
import threading
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from ..inspection.alarms import Alarm
from ..inspection.state import Line
from ..plc.listen import listen
from .app import make_app

LIMITS: dict[str, Any] = {
    "threads": 10,  # most only wait: for a gap between parts, or for the model to explain one
    "max_request_body_size": 1 << 16,
    "max_request_header_size": 1 << 15,
    "channel_timeout": 30,
    "cleanup_interval": 5,
}


class WebServer:
    """Waitress reads and writes without blocking, so a stalled client holds no thread.

    While the port is taken it raises Alarm.WEB.
    """

    def __init__(self, line: Line) -> None:
        self._line, self._app = line, make_app(line)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="web", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)
        self._line.events.forget("page")

    def _serve(self) -> None:
        if not (listener := listen(self._line.config.web, self._line.alarms, Alarm.WEB, self._closing)):
            return
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # viewers queue behind a verdict by design
        channels: dict[int, Any] = {}
        server = create_server(self._app, channels, sockets=[listener], ident="depthgate", **LIMITS)
        while not self._closing.is_set():
            wasyncore.loop(timeout=0.25, use_poll=True, map=channels, count=1)
        server.task_dispatcher.shutdown(timeout=1)
        wasyncore.close_all(channels)
