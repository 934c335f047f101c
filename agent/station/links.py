"""Keeps open what the station file asks for: the PLC links and the page. The control socket is always open."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ..config import StationFile
from ..inspection.port import Backlog, Refused
from ..inspection.state import StationState
from ..plc import PROTOCOLS
from ..plc.driver import Link
from ..recipes.requests import ChangeRequests
from ..service.commands import Commands
from ..service.control import ControlSocket
from .port import StationPort

log = logging.getLogger(__name__)

# How long a link may wait for its first connection
START_WAIT_S = 6.0  # enough for MQTT to try both of its versions
RELOAD_WAIT_S = 1.0  # no frames are taken meanwhile


def check_protocols(config: StationFile) -> None:
    """Refuse what would otherwise show only when a link opens."""
    for name, driver in PROTOCOLS.items():
        if config.protocol(name):
            driver.check(config)


class _OpenLink(NamedTuple):
    settings: object  # that it was opened with
    link: Link
    port: StationPort | None = None

    def close(self) -> None:
        self.link.close()
        if self.port:
            self.port.close()


class Links:
    def __init__(self, state: StationState, requests: ChangeRequests, commands: Commands, backlog: Backlog) -> None:
        self._state = state
        self._requests = requests
        self._commands = commands
        self._backlog = backlog
        self._open: dict[str, _OpenLink] = {}

    def match_config(self) -> None:
        """Open, close and reopen links to match the station's config. One with unchanged settings runs on."""
        config = self._state.config
        self._match("control", config.state_dir, self._open_control_socket)
        for name, driver in PROTOCOLS.items():
            sections = [getattr(config, key) for key in (name, *driver.also_reads)]
            self._match(name, sections if config.protocol(name) else None, partial(self._open_protocol, name))
        self._match("web", config.web if config.web.port else None, self._open_web_server)

    def close(self) -> None:
        while self._open:
            _, link = self._open.popitem()
            link.close()

    def _match(self, name: str, settings: object, open_link: Callable[[object], _OpenLink | None]) -> None:
        """`settings` is None for a link that should be closed."""
        if name in self._open and self._open[name].settings != settings:
            self._open.pop(name).close()
        if settings is not None and name not in self._open and (link := open_link(settings)):
            self._open[name] = link

    def _open_protocol(self, name: str, settings: object) -> _OpenLink:
        port = StationPort(name, self._state, self._requests, self._backlog)
        wait_s = START_WAIT_S if self._state.pipeline is None else RELOAD_WAIT_S
        return _OpenLink(settings, PROTOCOLS[name].open(self._state.config, port, wait_s), port)

    def _open_web_server(self, settings: object) -> _OpenLink:
        from ..web.server import WebServer

        return _OpenLink(settings, WebServer(self._state, self._commands))

    def _open_control_socket(self, settings: object) -> _OpenLink | None:
        try:
            return _OpenLink(settings, ControlSocket(self._state.config.state_dir, self._run_command))
        except OSError as error:
            log.warning("`depthgate status` cannot reach this station: %s", error)
            return None

    def _run_command(self, name: str, arguments: dict[str, Any], who: str) -> dict[str, Any]:
        try:
            return {"ok": True, **self._commands.run(name, arguments, who)}
        except Refused as refusal:
            return {"ok": False, "error": str(refusal)}
