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

NAME = "control.sock"
MAX_BYTES = 65536
TIMEOUT_S = 5.0

BYTES = "bytes"  # in a reply: what follows its line of JSON

Obey = Callable[[str, dict[str, Any], str], dict[str, Any]]  # a command's name, arguments and asker, to its reply


class NotRunning(InputError):
    """No station keeps its state there now."""


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"user {uid}"


@contextmanager
def _address(state_dir: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so it is reached through a descriptor of its folder."""
    folder = os.open(state_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{NAME}"
    finally:
        os.close(folder)


def state_dir_of(station_file: Path) -> Path:
    """Reads only that key: it is quicker, and reaches a station that has refused an edit to its file."""
    keys = read_yaml(station_file)
    state_dir = keys.get("state_dir", "state") if isinstance(keys, dict) else None
    if not isinstance(state_dir, str):
        raise InputError(f"{station_file}: expected a station file, whose state_dir is a folder")
    return station_file.absolute().parent / Path(state_dir).expanduser()


def ask(state_dir: Path, name: str, /, **arguments: Any) -> dict[str, Any]:
    """The reply of the station that keeps its state there."""
    try:
        with _address(state_dir) as address, socket.socket(socket.AF_UNIX) as link:
            link.settimeout(TIMEOUT_S)
            link.connect(address)
            link.sendall(json.dumps([name, arguments]).encode() + b"\n")
            with link.makefile("rb") as answer:
                reply: dict[str, Any] = json.loads(answer.readline()) | {BYTES: answer.read()}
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

    def __init__(self, state_dir: Path, obey: Obey) -> None:
        class Caller(socketserver.StreamRequestHandler):
            timeout = TIMEOUT_S

            def handle(self) -> None:
                with suppress(OSError):
                    reply = _reply(obey, self.rfile.readline(MAX_BYTES), _caller(self.request))
                    following = reply.pop(BYTES, ())
                    for piece in (json.dumps(reply).encode() + b"\n", *following):
                        self.request.sendall(piece)

        self._path = state_dir / NAME
        self._path.unlink(missing_ok=True)
        with _address(state_dir) as address:
            self._server = socketserver.ThreadingUnixStreamServer(address, Caller)
        self._path.chmod(0o660)
        self._server.daemon_threads = True
        threading.Thread(target=self._server.serve_forever, args=(0.1,), name="control", daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        with suppress(OSError):
            self._path.unlink()


def _caller(link: socket.socket) -> str:
    """The kernel's word for who is asking."""
    _, uid, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII")))
    return user_name(uid)


def _reply(obey: Obey, request: bytes, who: str) -> dict[str, Any]:
    try:
        name, arguments = json.loads(request)
        name, arguments = str(name), dict(arguments)
    except (ValueError, TypeError, RecursionError):
        return {"ok": False, "error": "expected [name, arguments] as one line of JSON"}
    return obey(name, arguments, who)
