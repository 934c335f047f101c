"""A TCP port that may be taken for now."""

import os
import socket
import threading

from ..config.record import ModbusSettings
from ..config.web import WebSettings
from ..inspection.alarms import Alarm, Alarms

RETRY_S = 2.0


def listen(
    settings: ModbusSettings | WebSettings, alarms: Alarms, alarm: Alarm, closing: threading.Event
) -> socket.socket | None:
    """Wait under an alarm until the port is ours; None if `closing` comes first."""
    family = socket.AF_INET if settings.host.version == 4 else socket.AF_INET6
    while not closing.is_set():
        try:
            listener = socket.create_server((str(settings.host), settings.port), family=family)
        except OSError as error:
            alarms.set(alarm, f"cannot listen on {settings.host} port {settings.port}: {os.strerror(error.errno or 0)}")
            closing.wait(RETRY_S)
        else:
            alarms.clear(alarm)
            return listener
    alarms.clear(alarm)  # a reload may be moving the link to another port
    return None
