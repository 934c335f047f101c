"""The register map: the blocks as 16-bit words. PLC programs hold these addresses, so only append."""

import struct
from collections.abc import Sequence
from enum import IntFlag
from pathlib import Path

from depthgate.models.verdict import Verdict

from ...inspection.port import PlcPort
from ..block.commands import CommandReader
from ..block.fields import LABEL_BYTES, MAX_MEASUREMENTS, UNKNOWN, CommandBlock, StatusBlock, label_text
from ..block.status import status_block, with_result

CONTROL_FORMAT = f">HiH{LABEL_BYTES}sii"  # bits, part id, recipe number, label, the PLC's clock, acknowledged id
CONTROL_AT, CONTROL_WORDS = 0, struct.calcsize(CONTROL_FORMAT) // 2
STATUS_AT, STATUS_WORDS = 100, 23 + 2 * MAX_MEASUREMENTS
RESULT_ADDRESSES = frozenset({100, *range(103, 115)})  # a read of any of these shows the result
MAX_SIGNED = 32767
NO_RESULT = -1  # an id that acknowledges nothing
MAX_CLIENTS = 256  # whose last read is remembered
MARKER = "modbus-written"  # in the state folder


class ControlBit(IntFlag):
    TRIGGER = 1
    ACKNOWLEDGE = 2
    SET_LABEL = 4


class StatusBit(IntFlag):
    READY = 1
    BUSY = 2
    RESULT_VALID = 4
    PASS = 8
    REJECT = 16
    FAULT = 32
    TRIGGER_SEEN = 64
    ALARM = 128
    SIMULATED = 256
    SHADOW = 512


class Registers:
    """For one thread. A client is known by its IP address."""

    def __init__(self, port: PlcPort, state_dir: Path) -> None:
        self.commands = CommandReader(port, state_dir / MARKER)
        self._port = port
        self._acknowledge_is_set = False
        self._last_read_ids: dict[str, int] = {}  # by client

    def write(self, client: str, address: int, control: Sequence[int]) -> None:
        """`control` is all control words, as they are after a write that began at `address`. Raises Refused."""
        raw = struct.pack(f">{CONTROL_WORDS}H", *control)
        bits, part_id, recipe_number, label, plc_ms, ack_id = struct.unpack(CONTROL_FORMAT, raw)
        was_set, self._acknowledge_is_set = self._acknowledge_is_set, bool(bits & ControlBit.ACKNOWLEDGE)
        if self._acknowledge_is_set and not was_set:  # a result that came after this client's last read is not meant
            ack_id = self._last_read_ids.get(client) or NO_RESULT
        command = CommandBlock(
            trigger=bool(bits & ControlBit.TRIGGER),
            set_label=bool(bits & ControlBit.SET_LABEL),
            part_id=part_id,
            plc_ms=plc_ms,
            ack_id=ack_id,
            wanted_recipe=recipe_number,
            label=label_text(label),
        )
        self.commands.obey(command, has_trigger=address == CONTROL_AT)

    def read(self, client: str, addresses: range) -> list[int]:
        """All status words, of which the client gets those at `addresses`."""
        signals = self._port.signals()
        status = status_block(self._port, signals, self.commands.trigger_seen)
        if signals.result:
            status = with_result(status, signals.result, is_valid=True)
        if not RESULT_ADDRESSES.isdisjoint(addresses):
            if len(self._last_read_ids) >= MAX_CLIENTS:
                self._last_read_ids.clear()
            self._last_read_ids[client] = status.result_id
        return _status_words(status)


def _status_words(status: StatusBlock) -> list[int]:
    words = [
        _status_bits(status),
        status.heartbeat,
        status.recipe_number,
        status.verdict,
        status.reason,
        *_two_words("i", status.result_part_id),
        *_two_words("i", status.result_id),
        status.result_recipe,
        status.lane,
        min(status.age_ms, MAX_SIGNED),
        _one_word(status.x_mm, scale=10),
        _one_word(status.y_mm, scale=10),
        _one_word(status.score_percent, scale=1),
        status.pass_count,
        status.reject_count,
        status.fault_count,
        *_two_words("i", status.exposed_ms),
        status.measurement_count,
        *_two_words("i", status.measurements_ok),
        *(word for value in status.measurements for word in _two_words("f", value)),
    ]
    return [word & 0xFFFF for word in words]


def _status_bits(status: StatusBlock) -> int:
    is_set = {
        StatusBit.READY: status.ready,
        StatusBit.BUSY: status.busy,
        StatusBit.RESULT_VALID: status.result_valid,
        StatusBit.PASS: status.verdict == Verdict.PASS,
        StatusBit.REJECT: status.verdict == Verdict.REJECT,
        StatusBit.FAULT: status.verdict == Verdict.FAULT,
        StatusBit.TRIGGER_SEEN: status.trigger_seen,
        StatusBit.ALARM: status.alarm,
        StatusBit.SIMULATED: status.simulated,
        StatusBit.SHADOW: status.shadow,
    }
    return sum(bit for bit in is_set if is_set[bit])


def _two_words(kind: str, value: float) -> tuple[int, ...]:
    """A DINT ("i") or a REAL ("f"), with its high word first."""
    return struct.unpack(">HH", struct.pack(f">{kind}", value))


def _one_word(value: float, scale: int) -> int:
    if value == UNKNOWN:
        return int(UNKNOWN)
    return round(max(-MAX_SIGNED, min(MAX_SIGNED, value * scale)))
