"""The blocks as two arrays of DINT in a Logix controller, which copies them to and from its own data types."""

import struct
from typing import Any

from ...config.plc.clients import EthernetIpSettings
from ..block.fields import CommandBlock, StatusBlock
from ..block.layout import Layout
from ..block.mirror import TIMEOUT_S
from ..driver import missing_extra

try:
    from pylogix import PLC
    from pylogix.lgx_comm import Connection
except ImportError:
    raise missing_extra("ethernet_ip", "ethernet-ip") from None

LAYOUT = Layout(byte_order="<", flags="B3x", label_length="i")
DINT_BYTES = 4
DINT_TYPE = 0xC4  # CIP's number for it
HEADER_BYTES = 24  # of an EtherNet/IP packet; the length of the rest is in bytes 2 and 3


class _Connection(Connection):  # type: ignore[misc]
    """pylogix loops for ever when a connection ends in the middle of a packet."""

    def receive_data(self) -> bytes:
        header = self._receive(HEADER_BYTES)
        return header + self._receive(int.from_bytes(header[2:4], "little"))

    def _receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            more = self.Socket.recv(size - len(data))
            if not more:
                raise ConnectionError("the PLC closed the connection")
            data += more
        return data


class Tags:
    def __init__(self, settings: EthernetIpSettings) -> None:
        self._settings = settings
        self._plc = PLC(settings.host, settings.slot, TIMEOUT_S, port=settings.port)
        self._plc.conn = _Connection(self._plc)
        try:
            self._read(settings.status_tag, LAYOUT.status_size)  # so that nothing is written to a tag of another type
        except BaseException:
            self.close()
            raise

    def read(self) -> CommandBlock:
        return LAYOUT.unpack(self._read(self._settings.command_tag, LAYOUT.command_size))

    def read_heartbeat(self) -> int:
        raw = self._read(self._settings.status_tag, LAYOUT.values_offset + DINT_BYTES)
        return int.from_bytes(raw[LAYOUT.values_offset :], "little", signed=True)

    def write(self, status: StatusBlock, fields: tuple[str, ...]) -> None:
        offset, raw = LAYOUT.pack(status, fields)
        words = struct.unpack(f"<{len(raw) // DINT_BYTES}i", raw)
        tag = f"{self._settings.status_tag}[{offset // DINT_BYTES}]"
        _require_success(self._plc.Write(tag, words), f"writing {tag}")

    def close(self) -> None:
        self._plc.Close()

    def _read(self, tag: str, size: int) -> bytes:
        count = size // DINT_BYTES
        response = self._plc.Read(f"{tag}[0]", count)
        _require_success(response, f"reading {tag} as DINT[{count}]")
        if self._plc.KnownTags[tag][0] != DINT_TYPE or len(response.Value) != count:
            raise TypeError(f"{tag} is not a DINT[{count}]")
        return struct.pack(f"<{count}i", *response.Value)


def _require_success(response: Any, action: str) -> None:
    if response.Status != "Success":
        raise ConnectionError(f"{action}: {response.Status}")
