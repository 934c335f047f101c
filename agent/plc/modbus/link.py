"""The Modbus TCP server."""

import asyncio
import logging
import socket
import threading
from contextvars import ContextVar
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path

from ...config.plc.modbus import ModbusSettings
from ...inspection.port import PlcPort, Refused
from ..driver import missing_extra
from ..listen import listen
from .registers import CONTROL_AT, CONTROL_WORDS, STATUS_AT, STATUS_WORDS, Registers

try:
    from pymodbus.constants import ExcCodes
    from pymodbus.server import ModbusTcpServer
    from pymodbus.simulator import DataType, SimData, SimDevice
except ImportError:
    raise missing_extra("modbus", "modbus") from None

log = logging.getLogger(__name__)

BIT_FUNCTIONS = (1, 2, 5, 15)  # those for coils and discrete inputs, of which the map has none
POLL_S = 0.2  # for the end of the link, and after a failed accept

# pymodbus does not say who asks, but the callbacks of a connection keep the context in which it was made.
_client: ContextVar[str] = ContextVar("client")


class ModbusLink:
    """Serves the register map to the listed clients, under any unit id."""

    def __init__(self, port: PlcPort, settings: ModbusSettings, state_dir: Path) -> None:
        self._port = port
        self._settings = settings
        self._registers = Registers(port, state_dir)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="modbus", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)

    def _run(self) -> None:
        if listener := listen(self._settings.host, self._settings.port, self._port.report_link, self._closing):
            with listener:
                asyncio.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        blocks = [
            SimData(CONTROL_AT, count=CONTROL_WORDS, datatype=DataType.REGISTERS),
            SimData(STATUS_AT, count=STATUS_WORDS, datatype=DataType.REGISTERS, readonly=True),
        ]
        server = ModbusTcpServer(SimDevice(id=0, simdata=blocks, action=self._before_access))
        accepting = asyncio.create_task(self._accept(listener, server))
        while not self._closing.is_set():
            await asyncio.sleep(POLL_S)
            self._registers.commands.update_alarm()
        accepting.cancel()
        for connection in list(server.active_connections.values()):
            connection.close()

    async def _accept(self, listener: socket.socket, server: ModbusTcpServer) -> None:
        """In place of the library's own accept loop, so that no byte from an unlisted address is ever read."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        while True:
            try:
                connection, (host, *_) = await loop.sock_accept(listener)
                if any(ip_address(host) in network for network in self._settings.clients):
                    _set_socket_options(connection)
                    _client.set(host)
                    await loop.connect_accepted_socket(server.handle_new_connection, connection)
                else:
                    connection.close()
                    _warn_once(f"{host} is not in modbus.clients")
            except OSError as error:
                _warn_once(str(error))
                await asyncio.sleep(POLL_S)

    async def _before_access(
        self,
        function: int,
        first_address: int,
        address: int,
        count: int,
        words: list[int],
        written: list[int] | list[bool] | None,
    ) -> ExcCodes | None:
        """pymodbus calls this before each read or write. `words` are all registers, from `first_address` on."""
        if function in BIT_FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        if written:
            if address + count > CONTROL_AT + CONTROL_WORDS:
                return ExcCodes.ILLEGAL_ADDRESS
            control, start = words[:CONTROL_WORDS], address - first_address
            control[start : start + count] = written
            try:
                self._registers.write(_client.get(), address, control)
            except Refused:
                return ExcCodes.ILLEGAL_VALUE
        elif address >= STATUS_AT:
            start = STATUS_AT - first_address
            words[start : start + STATUS_WORDS] = self._registers.read(_client.get(), range(address, address + count))
        return None


def _set_socket_options(connection: socket.socket) -> None:
    """Answer at once, and notice a PLC that lost power without closing its connection."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


@lru_cache(maxsize=64)
def _warn_once(text: str) -> None:
    """A client that is turned away tries again and again."""
    log.warning("modbus: refused: %s", text)
