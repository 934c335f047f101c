"""The web server, on a thread of the station."""

import logging
import threading
from functools import partial
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from ..inspection.alarms import Alarm
from ..inspection.state import StationState
from ..plc.listen import listen
from ..service.commands import Commands
from .app import make_app
from .live import LISTENER
from .setup.guide import Guide

POLL_S = 0.25  # for the end of the server
LIMITS: dict[str, Any] = {
    "threads": 10,  # most only wait for a gap between parts
    "max_request_body_size": 1 << 16,
    "max_request_header_size": 1 << 15,
    "channel_timeout": 30,
    "cleanup_interval": 5,
    "clear_untrusted_proxy_headers": False,  # AccessControl decides whose X-Forwarded-For to believe
}


class WebServer:
    """Waitress reads and writes without blocking, so a stalled client holds no thread.

    While the port is taken it raises Alarm.WEB.
    """

    def __init__(self, state: StationState, commands: Commands) -> None:
        self._state = state
        self._settings = state.config.web
        self._guide = Guide(state, commands)
        self._app = make_app(state, commands, self._guide)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="web", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)
        self._guide.cancel()
        self._state.events.stop_listening(LISTENER)

    def _serve(self) -> None:
        report = partial(self._state.alarms.update, Alarm.WEB)
        listener = listen(self._settings.host, self._settings.port, report, self._closing)
        if listener is None:
            return
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # viewers queue behind a verdict by design
        channels: dict[int, Any] = {}
        server = create_server(self._app, channels, sockets=[listener], ident="depthgate", **LIMITS)
        while not self._closing.is_set():
            wasyncore.loop(timeout=POLL_S, use_poll=True, map=channels, count=1)
        server.task_dispatcher.shutdown(timeout=1)
        wasyncore.close_all(channels)
