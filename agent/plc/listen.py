"""Listening on a TCP port that may be taken for now."""

import os
import socket
import threading
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address

RETRY_S = 2.0


def listen(
    host: IPv4Address | IPv6Address, port: int, report: Callable[[str | None], None], closing: threading.Event
) -> socket.socket | None:
    """Try until the port is ours; None if `closing` comes first. `report` gets each failure, and None at the end."""
    family = socket.AF_INET if host.version == 4 else socket.AF_INET6
    listener = None
    while listener is None and not closing.is_set():
        try:
            listener = socket.create_server((str(host), port), family=family)
        except OSError as error:
            report(f"cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}")
            closing.wait(RETRY_S)
    report(None)
    return listener
