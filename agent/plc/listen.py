"""Listening on a TCP port that may be taken for now."""

import os
import socket
import threading
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address

from depthgate.models.errors import InputError

RETRY_S = 2.0


def listen(
    host: IPv4Address | IPv6Address, port: int, report: Callable[[str | None], None], closing: threading.Event
) -> socket.socket | None:
    """Try until the port is ours; None if `closing` comes first. `report` gets each failure, and None at the end."""
    listener = None
    while listener is None and not closing.is_set():
        try:
            listener = _bind(host, port)
        except InputError as error:
            report(str(error))
            closing.wait(RETRY_S)
    report(None)
    return listener


def probe_port(host: IPv4Address | IPv6Address, port: int) -> str:
    """Raises InputError unless a server could listen there now."""
    _bind(host, port).close()
    return f"{host} port {port} is free"


def _bind(host: IPv4Address | IPv6Address, port: int) -> socket.socket:
    try:
        return socket.create_server((str(host), port), family=socket.AF_INET if host.version == 4 else socket.AF_INET6)
    except OSError as error:
        raise InputError(f"cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}") from None
