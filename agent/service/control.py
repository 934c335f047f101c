"""The Unix socket by which the command line reaches a running station: one line of JSON each way."""

import json
import os
import pwd
import socket
import socketserver
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from depthgate.models.errors import InputError

from ..config.plain_yaml import read_yaml

FILE = "control.sock"  # in the state folder
MAX_BYTES = 65536
TIMEOUT_S = 5.0
POLL_S = 0.1  # for the end of the server
BYTES = "bytes"  # the key in a reply for the raw data that follows its line of JSON
PEER_CREDENTIALS = struct.Struct("iII")  # process, user and group

Handler = Callable[[str, dict[str, Any], str], dict[str, Any]]  # from a command's name, arguments and asker


class NotRunning(InputError):
    """No station keeps its state there now."""


def audit_name(uid: int) -> str:
    """How the audit trail names a user of the command line."""
    try:
        return f"{pwd.getpwuid(uid).pw_name} (control)"
    except KeyError:
        return f"user {uid} (control)"


def state_dir_of(station_file: Path) -> Path:
    """Reads only that key: it is quicker, and reaches a station that has refused an edit to its file."""
    keys = read_yaml(station_file)
    state_dir = keys.get("state_dir", "state") if isinstance(keys, dict) else None
    if not isinstance(state_dir, str):
        raise InputError(f"{station_file}: expected a station file, whose state_dir is a folder")
    return station_file.absolute().parent / Path(state_dir).expanduser()


def ask(state_dir: Path, name: str, /, **arguments: Any) -> dict[str, Any]:
    """Send a command to the station that keeps its state there, and return its reply. A refusal is an InputError."""
    try:
        with _address(state_dir) as address, socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(TIMEOUT_S)
            sock.connect(address)
            sock.sendall(json.dumps([name, arguments]).encode() + b"\n")
            with sock.makefile("rb") as answer:
                reply: dict[str, Any] = json.loads(answer.readline())
                reply[BYTES] = answer.read()
    except (FileNotFoundError, ConnectionRefusedError):
        raise NotRunning(f"{state_dir}: no station is running here") from None
    except PermissionError:
        raise InputError(f"{state_dir}: only the station's own user and group may reach it") from None
    except (OSError, ValueError):
        raise InputError(f"{state_dir}: the station does not answer") from None
    if not reply["ok"]:
        raise InputError(reply["error"])
    return reply


class ControlSocket:
    """Only the holder of the state folder's lock may open it, since it takes over any socket that is there."""

    def __init__(self, state_dir: Path, handler: Handler) -> None:
        class Connection(socketserver.StreamRequestHandler):
            timeout = TIMEOUT_S

            def handle(self) -> None:
                with suppress(OSError):
                    reply = _reply(handler, self.rfile.readline(MAX_BYTES), _caller(self.request))
                    raw_data = reply.pop(BYTES, ())
                    for piece in (json.dumps(reply).encode() + b"\n", *raw_data):
                        self.request.sendall(piece)

        self._state_dir = state_dir
        self._connection = Connection
        (state_dir / FILE).unlink(missing_ok=True)
        self._server = self._listen()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="control", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(TIMEOUT_S)
        self._server.server_close()
        with suppress(OSError):
            (self._state_dir / FILE).unlink()

    def _listen(self) -> socketserver.ThreadingUnixStreamServer:
        with _address(self._state_dir) as address:
            server = socketserver.ThreadingUnixStreamServer(address, self._connection)
        (self._state_dir / FILE).chmod(0o660)
        server.daemon_threads = True
        server.timeout = POLL_S
        return server

    def _serve(self) -> None:
        while not self._closing.is_set():
            self._server.handle_request()
            with suppress(OSError):
                if not (self._state_dir / FILE).exists():  # it was deleted, perhaps with the whole state folder
                    deleted, self._server = self._server, self._listen()
                    deleted.server_close()


@contextmanager
def _address(state_dir: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so it is reached through a descriptor of its folder."""
    folder = os.open(state_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{FILE}"
    finally:
        os.close(folder)


def _caller(sock: socket.socket) -> str:
    """Who is asking, according to the kernel."""
    _, uid, _ = PEER_CREDENTIALS.unpack(sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, PEER_CREDENTIALS.size))
    return audit_name(uid)


def _reply(handler: Handler, request: bytes, who: str) -> dict[str, Any]:
    try:
        name, arguments = json.loads(request)
        name, arguments = str(name), dict(arguments)
    except (ValueError, TypeError, RecursionError):
        return {"ok": False, "error": "expected [name, arguments] as one line of JSON"}
    return handler(name, arguments, who)
