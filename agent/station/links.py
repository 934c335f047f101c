"""Which links a station file asks for, and keeping those open."""

import fcntl
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from depthgate.models.errors import InputError

from ..config import StationFile
from ..config.plc.mqtt import on_this_machine
from ..inspection.handshake import Refused
from ..inspection.state import Line, Link
from ..plc.mqtt.bulk import Backlog
from ..plc.mqtt.connection import CONNECT_S, tls_context
from ..plc.mqtt.link import MqttLink
from ..service import commands
from ..service.control import ControlSocket

log = logging.getLogger(__name__)


def check_broker(config: StationFile) -> None:
    """Refuse what would otherwise show only when connecting."""
    if (mqtt := config.mqtt) is None:
        return
    if not (config.may_signal_afar or on_this_machine(mqtt.host)):
        raise InputError(f"mqtt.host: a replay or a simulation needs allow_remote_replay to signal to {mqtt.host}")
    mqtt.secret()
    if mqtt.tls:
        tls_context(mqtt.tls)


@contextmanager
def sole_use(state_dir: Path) -> Iterator[None]:
    """Two stations with one record would give out the same ids. A folder that cannot be made is the record's alarm."""
    with suppress(OSError):
        state_dir.mkdir(parents=True, exist_ok=True)
    if not os.access(state_dir, os.R_OK):
        yield
        return
    folder = os.open(state_dir, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{state_dir}: another station is running here; give each its own state_dir") from None
        yield
    finally:
        os.close(folder)


class Links:
    def __init__(self, line: Line, backlog: Backlog) -> None:
        self._line, self._backlog = line, backlog
        self._open: dict[str, tuple[object, Link]] = {}  # by name: what it was opened with, and the link

    def match_config(self) -> None:
        """Open the links that the line's config asks for. One whose settings are unchanged is left running."""
        config = self._line.config
        may_signal = config.may_signal_afar
        wanted: dict[str, tuple[object, Callable[[], Link | None]]] = {
            "control": (config.state_dir, self._control),
            "mqtt": (config.mqtt, self._mqtt),
            "modbus": (config.modbus and (config.modbus, may_signal), self._modbus),
            "sparkplug": (config.sparkplug and (config.sparkplug, config.mqtt), self._sparkplug),
            "web": (config.web.port and config.web, self._web),
        }
        for name, (settings, open_link) in wanted.items():
            if name in self._open and self._open[name][0] != settings:
                self._open.pop(name)[1].close()
            if settings and name not in self._open and (link := open_link()):
                self._open[name] = settings, link

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][1].close()

    def _control(self) -> Link | None:
        try:
            return ControlSocket(self._line.config.state_dir, self._obey)
        except OSError as error:
            log.warning("`depthgate status` cannot reach this station: %s", error)
            return None

    def _obey(self, name: str, arguments: dict[str, Any], who: str) -> dict[str, Any]:
        try:
            return {"ok": True, **(commands.run(self._line, "control", name, arguments, who) or {})}
        except Refused as refusal:
            return {"ok": False, "error": str(refusal)}

    def _mqtt(self) -> Link:
        assert self._line.config.mqtt
        link = MqttLink(self._line, self._line.config.mqtt, self._backlog)
        link.wait_for_broker(2 * CONNECT_S if self._line.phase == "starting" else 1.0)  # a reload holds up the loop
        return link

    def _modbus(self) -> Link:
        from ..plc.modbus.link import ModbusLink

        return ModbusLink(self._line)

    def _sparkplug(self) -> Link:
        from ..plc.sparkplug.link import SparkplugLink

        return SparkplugLink(self._line)

    def _web(self) -> Link:
        from ..web.server import WebServer

        return WebServer(self._line)
