"""Modbus TCP, for PLCs without MQTT."""

import asyncio
import logging
import socket
import threading
from functools import lru_cache
from ipaddress import ip_address

from depthgate.models.errors import InputError

from ...inspection.alarms import Alarm
from ...inspection.handshake import Refused
from ...inspection.state import Line
from ..listen import listen
from .registers import CONTROL_AT, CONTROL_WORDS, STATUS_AT, STATUS_WORDS, Registers

try:
    from pymodbus.constants import ExcCodes
    from pymodbus.server import ModbusTcpServer
    from pymodbus.simulator import DataType, SimData, SimDevice
except ImportError:
    raise InputError("modbus: needs its extra; in the checkout, run: pip install '.[modbus]'") from None

log = logging.getLogger(__name__)
BIT_FUNCTIONS = (1, 2, 5, 15)


class ModbusLink:
    """Serves the register map to the listed clients, under any unit id.

    While the port is taken it raises Alarm.MODBUS.
    """

    def __init__(self, line: Line) -> None:
        config = line.config
        assert config.modbus
        remote = [clients for clients in config.modbus.clients if not clients.is_loopback]
        if remote and not config.may_signal_afar:
            raise InputError(f"modbus.clients: a replay or a simulation needs allow_remote_replay to serve {remote[0]}")
        self._line, self._settings, self._registers = line, config.modbus, Registers(line)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="modbus", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)

    def _run(self) -> None:
        if listener := listen(self._settings, self._line.alarms, Alarm.MODBUS, self._closing):
            with listener:
                asyncio.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        blocks = [
            SimData(CONTROL_AT, count=CONTROL_WORDS, datatype=DataType.REGISTERS),
            SimData(STATUS_AT, count=STATUS_WORDS, datatype=DataType.REGISTERS, readonly=True),
        ]
        server = ModbusTcpServer(SimDevice(id=0, simdata=blocks, action=self._access))
        accepting = asyncio.create_task(self._accept(listener, server))
        while not self._closing.is_set():
            await asyncio.sleep(0.2)
        accepting.cancel()
        for connection in list(server.active_connections.values()):
            connection.close()

    async def _accept(self, listener: socket.socket, server: ModbusTcpServer) -> None:
        """Ours and not the library's, so that no byte from an unlisted address is ever read."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        while True:
            try:
                connection, (host, *_) = await loop.sock_accept(listener)
                if any(ip_address(host) in clients for clients in self._settings.clients):
                    _tune(connection)
                    await loop.connect_accepted_socket(server.handle_new_connection, connection)
                else:
                    connection.close()
                    _warn_once(f"{host} is not in modbus.clients")
            except OSError as error:
                _warn_once(str(error))
                await asyncio.sleep(0.1)

    async def _access(
        self, function: int, first: int, address: int, count: int, words: list[int], new: list[int] | list[bool] | None
    ) -> ExcCodes | None:
        """Called before each read or write of `words`, which start at address `first`."""
        if function in BIT_FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        if new:
            control = words[:CONTROL_WORDS]
            control[address - first : address - first + count] = new
            try:
                self._registers.write(*control)
            except Refused as refusal:
                _warn_once(str(refusal))
                return ExcCodes.ILLEGAL_VALUE
        elif address >= STATUS_AT:
            words[STATUS_AT - first : STATUS_AT - first + STATUS_WORDS] = self._registers.read()
        return None


def _tune(connection: socket.socket) -> None:
    """Answer at once, and notice a PLC that lost power without closing its connection."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


@lru_cache(maxsize=64)
def _warn_once(text: str) -> None:
    """A PLC repeats its mistake on every scan."""
    log.warning("modbus: refused: %s", text)
