"""The blocks in one data block of a Siemens controller: the status first, and then the command."""

import logging

from ...config.plc.clients import S7Settings
from ..block.fields import CommandBlock, StatusBlock
from ..block.layout import Layout
from ..block.mirror import TIMEOUT_S
from ..driver import missing_extra

try:
    from snap7.client import Client
    from snap7.error import S7ProtocolError
except ImportError:
    raise missing_extra("s7", "s7") from None

LAYOUT = Layout(byte_order=">", flags="Bx", label_length="xB")  # a String begins with its capacity and its length
COMMAND_AT, COMMAND_SIZE = LAYOUT.status_size, LAYOUT.command_size

logging.getLogger("snap7").setLevel(logging.CRITICAL)  # it logs each failed attempt, where the alarm tells once


class DataBlock:
    def __init__(self, settings: S7Settings) -> None:
        self._db = settings.db
        self._client = Client().connect(settings.host, settings.rack, settings.slot, settings.port)
        connection = self._client.connection
        assert connection
        assert connection.socket
        connection.socket.settimeout(TIMEOUT_S)

    def read(self) -> CommandBlock:
        try:
            return LAYOUT.unpack(bytes(self._client.db_read(self._db, COMMAND_AT, COMMAND_SIZE)))
        except S7ProtocolError as error:
            needs = f"{COMMAND_AT + COMMAND_SIZE} bytes, no optimised access, and PUT/GET permitted"
            raise ConnectionError(f"reading DB{self._db}, which needs {needs}: {error}") from None

    def read_heartbeat(self) -> int:
        return int.from_bytes(self._client.db_read(self._db, LAYOUT.values_offset, 4), "big", signed=True)

    def write(self, status: StatusBlock, fields: tuple[str, ...]) -> None:
        offset, raw = LAYOUT.pack(status, fields)
        self._client.db_write(self._db, offset, bytearray(raw))

    def close(self) -> None:
        self._client.disconnect()
