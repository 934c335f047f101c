"""The register map: the handshake as 16-bit words. PLC programs hold these addresses, so only append."""

import itertools
import math
import struct
from collections.abc import Sequence
from datetime import datetime, timezone
from enum import IntFlag

from depthgate.models.result import Result
from depthgate.models.verdict import Verdict

from ...inspection.alarms import Alarm
from ...inspection.port import LabelRequest, PlcPort, ProductRequest, TriggerRequest

CONTROL_AT, CONTROL_WORDS = 0, 20  # control bits, part id high, part id low, recipe number, 16 of label
STATUS_AT, STATUS_WORDS = 100, 18
RESULT_WORDS = 12
MAX_SIGNED = 32767
UNKNOWN = 0x8000  # -32768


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
    """For one thread."""

    def __init__(self, port: PlcPort) -> None:
        self._port = port
        self._control_bits = 0
        self._recipe_number = 0
        self._last_read: Result | None = None
        self._trigger_edges = itertools.count()

    def write(self, bits: int, part_high: int, part_low: int, recipe_number: int, *label_words: int) -> None:
        """Only a rising edge or another product acts, as a PLC writes the same words on every scan. Raises Refused."""
        rising = bits & ~self._control_bits
        if recipe_number and self._must_select(recipe_number):  # before the trigger, whose part is of that product
            self._port.select_product(ProductRequest.parse({"number": recipe_number}))
        self._recipe_number = recipe_number
        # A result that came after the PLC's last read is not the one that it acknowledges.
        if rising & ControlBit.ACKNOWLEDGE and self._port.signals().result is self._last_read:
            self._port.acknowledge()
        label = _text(label_words)
        if rising & ControlBit.SET_LABEL:
            self._port.set_label(LabelRequest.parse({"label": label}))
        if rising & ControlBit.TRIGGER:
            arguments = {"part_id": str(part_high << 16 | part_low), "seq": next(self._trigger_edges), "label": label}
            self._port.trigger(TriggerRequest.parse(arguments))
        self._control_bits = bits

    def _must_select(self, recipe_number: int) -> bool:
        """A number that the PLC has written before acts again once a person has put another product in its place."""
        if recipe_number != self._recipe_number:
            return True
        status = self._port.status()
        is_awaited = Alarm.RECIPE in status.alarms
        return status.recipe_number != recipe_number and not is_awaited

    def read(self) -> list[int]:
        """The whole status block."""
        signals, status = self._port.signals(), self._port.status()
        result = self._last_read = signals.result
        verdict = result.verdict if result else None
        is_set = {
            StatusBit.READY: signals.ready,
            StatusBit.BUSY: signals.busy,
            StatusBit.RESULT_VALID: result is not None,
            StatusBit.PASS: verdict is Verdict.PASS,
            StatusBit.REJECT: verdict is Verdict.REJECT,
            StatusBit.FAULT: verdict is Verdict.FAULT,
            StatusBit.TRIGGER_SEEN: bool(self._control_bits & ControlBit.TRIGGER),
            StatusBit.ALARM: bool(status.alarms),
            StatusBit.SIMULATED: status.simulated,
            StatusBit.SHADOW: status.shadow,
        }
        words = [
            sum(bit for bit in is_set if is_set[bit]),
            signals.heartbeat,
            status.recipe_number,
            *_result_words(result),
            status.counts["pass"],
            status.counts["reject"],
            status.counts["fault"],
        ]
        return [word & 0xFFFF for word in words]


def _text(words: Sequence[int]) -> str:
    """Two characters to a word, up to the first zero byte."""
    text, _, _ = struct.pack(f">{len(words)}H", *words).partition(b"\0")
    return text.decode(errors="replace")


def _result_words(result: Result | None) -> list[int]:
    """The caller cuts each to 16 bits, which leaves the low word of a long number."""
    if result is None:
        return [0] * RESULT_WORDS
    part_number = _part_number(result.part_id)
    age_ms = (datetime.now(timezone.utc) - result.captured_at).total_seconds() * 1000
    worst = result.finding.worst
    return [
        result.verdict,
        result.reason,
        part_number >> 16,
        part_number,
        result.id >> 16,
        result.id,
        result.recipe_number,
        result.lane,
        _signed(max(age_ms, result.age_ms), scale=1),
        _signed(result.finding.x_mm, scale=10),
        _signed(result.finding.y_mm, scale=10),
        _signed(worst.share if worst else None, scale=100),
    ]


def _part_number(part_id: str | None) -> int:
    """0 for an id that came by another link and does not fit: cut short, it could pass for another part's."""
    return int(part_id) if part_id and part_id.isdecimal() and int(part_id) < 2**32 else 0


def _signed(value: float | None, scale: int) -> int:
    if value is None or math.isnan(value):
        return UNKNOWN
    return round(max(-MAX_SIGNED, min(MAX_SIGNED, value * scale)))
