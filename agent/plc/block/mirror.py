"""A link on which the station is the client: it polls the command block in the PLC, and writes the status block."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Protocol

from ...config.plc.clients import ClientSettings
from ...inspection.alarms import Alarm
from ...inspection.port import PlcPort, Refused
from .commands import CommandReader
from .fields import CommandBlock, StatusBlock
from .writer import StatusWriter

TIMEOUT_S = 2.0  # for the PLC's answer to one request
RETRY_S = 0.5
IDLE_POLL_S = 0.02  # while neither a trigger nor an acknowledgement is expected
MAX_CLOSE_S = 3.0
READ_BACK_S = 1.0  # between two looks for another station that writes the same block
DUPLICATE_GONE_S = 5.0


class PlcMemory(Protocol):
    """The two blocks in a PLC, over one connection. After any exception, the connection is closed and made anew."""

    def read(self) -> CommandBlock: ...

    def read_heartbeat(self) -> int:
        """From the status block."""

    def write(self, status: StatusBlock, fields: tuple[str, ...]) -> None:
        """Returns once the PLC has confirmed it."""

    def close(self) -> None: ...


def describe(error: Exception, settings: ClientSettings) -> str:
    return f"{settings.address_text}: {str(error) or type(error).__name__}"


class Mirror:
    def __init__(self, port: PlcPort, name: str, settings: ClientSettings, connect: Callable[[], PlcMemory]) -> None:
        self.first_attempt_over = threading.Event()
        self._port = port
        self._name = name
        self._settings = settings
        self._connect = connect
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._commands = CommandReader(port)
        self._writer = StatusWriter(port, name, self._wake.set)
        self._written_heartbeat: int | None = None  # over this connection; None also in shadow mode
        self._read_s = 0.0  # when the command block last came
        self._read_back_s = 0.0
        self._duplicate_until_s = 0.0
        self._thread = threading.Thread(target=self._stay_connected, name=name, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join(MAX_CLOSE_S)

    def _stay_connected(self) -> None:
        while not self._closing.is_set():
            try:
                with closing(self._connect()) as memory:
                    if not self._closing.is_set():  # by now, another link may have taken this one's place
                        self._serve(memory)
            except Exception as error:  # whatever the library raised, this thread must live to reconnect
                self._port.report_link(describe(error, self._settings))
                self.first_attempt_over.set()
                self._closing.wait(RETRY_S)

    def _serve(self, memory: PlcMemory) -> None:
        self._commands.forget_trigger()
        self._start_writing_again()
        self._obey(memory)
        self._write(memory)
        self._port.report_link(None)
        self.first_attempt_over.set()
        while not self._closing.is_set():
            has_result = self._wake.wait(self._pause_s())
            self._wake.clear()
            if has_result:  # it goes out without waiting for a read
                self._write(memory)
            self._obey(memory)
            self._write(memory)
        self._write(memory)
        if self._written_heartbeat is not None:
            memory.write(*self._writer.last_write())

    def _obey(self, memory: PlcMemory) -> None:
        command = memory.read()
        last_read_s, self._read_s = self._read_s, time.monotonic()
        stalled_ms = (self._read_s - last_read_s) * 1000 - self._settings.poll_ms
        if stalled_ms > self._port.status().deadline_ms / 2:  # a trigger that rose meanwhile may be as old
            self._commands.forget_trigger()
        with suppress(Refused):  # the alarm tells of it
            self._commands.obey(command)
        self._commands.update_alarm()

    def _write(self, memory: PlcMemory) -> None:
        """In shadow mode the block may be another station's, so it is written only to take back what this one said."""
        is_shadow = self._port.status().shadow
        if is_shadow and self._written_heartbeat is None:
            return
        self._look_for_duplicate(memory)
        for status, fields in self._writer.writes(self._commands.trigger_seen):
            memory.write(status, fields)
            if "heartbeat" in fields:
                self._written_heartbeat = status.heartbeat
        if is_shadow:
            self._start_writing_again()
            self._port.report_alarm(Alarm.DUPLICATE_STATION, None)

    def _start_writing_again(self) -> None:
        self._writer.start_again()
        self._written_heartbeat = None

    def _look_for_duplicate(self, memory: PlcMemory) -> None:
        """Just before a refresh, when another station has had the longest to write. A PLC may clear the block to 0."""
        now_s = time.monotonic()
        if self._written_heartbeat is None or not self._writer.refresh_is_due or now_s < self._read_back_s:
            return
        self._read_back_s = now_s + READ_BACK_S
        if memory.read_heartbeat() not in (0, self._written_heartbeat):
            self._duplicate_until_s = now_s + DUPLICATE_GONE_S
        detail = f"{self._name}: something else writes the status block in {self._settings.address_text}"
        self._port.report_alarm(Alarm.DUPLICATE_STATION, detail if now_s < self._duplicate_until_s else None)

    def _pause_s(self) -> float:
        poll_s = self._settings.poll_ms / 1000
        takes_triggers = self._port.is_trigger_source and self._port.status().mode == "plc"
        # While a part is judged, polling would take the processor from it, and its result could wait behind a read.
        awaits_trigger = takes_triggers and not self._port.signals().busy
        return poll_s if awaits_trigger or self._writer.awaits_plc else max(poll_s, IDLE_POLL_S)
