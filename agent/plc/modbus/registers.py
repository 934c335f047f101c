"""The register map: the handshake as 16-bit words. PLC programs hold these addresses, so only append."""

import itertools
import math
import struct
from datetime import datetime, timezone
from enum import IntFlag

from depthgate.models.result import Result
from depthgate.models.verdict import Verdict

from ...inspection.state import Line
from ...service import commands

CONTROL_AT, CONTROL_WORDS = 0, 20  # control bits, part id high, part id low, recipe number, 16 of label
STATUS_AT, STATUS_WORDS = 100, 18
RESULT_WORDS = 12
UNKNOWN = 0x8000  # -32768


class Control(IntFlag):
    TRIGGER = 1
    ACKNOWLEDGE = 2
    SET_LABEL = 4


class Status(IntFlag):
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


VERDICT_BITS = {Verdict.PASS: Status.PASS, Verdict.REJECT: Status.REJECT, Verdict.FAULT: Status.FAULT}


class Registers:
    """For one thread."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._control = self._recipe = 0
        self._shown: Result | None = None
        self._edges = itertools.count()

    def write(self, bits: int, part_high: int, part_low: int, recipe: int, *text: int) -> None:
        """Only a rising edge or a new number acts, since a PLC writes the same words on every scan. Raises Refused."""
        rising = bits & ~self._control
        if recipe and recipe != self._recipe:  # before the trigger, whose part is of that product
            commands.run(self._line, "modbus", "recipe", {"number": recipe})
        self._recipe = recipe
        # A result that came after the PLC's last read is not the one that it acknowledges.
        if rising & Control.ACKNOWLEDGE and self._line.handshake.signals().result is self._shown:
            commands.run(self._line, "modbus", "acknowledge", {})
        label = struct.pack(f">{len(text)}H", *text).partition(b"\0")[0].decode(errors="replace")
        if rising & Control.SET_LABEL:
            commands.run(self._line, "modbus", "label", {"label": label})
        if rising & Control.TRIGGER:
            trigger = {"part_id": str(part_high << 16 | part_low), "seq": next(self._edges), "label": label}
            commands.run(self._line, "modbus", "trigger", trigger)
        self._control = bits

    def read(self) -> list[int]:
        """The whole status block, of one moment."""
        line = self._line
        signals, counts = line.handshake.signals(), line.handshake.counts()
        result = self._shown = None if line.config.shadow else signals.result
        bits = (
            Status.READY * signals.ready
            | Status.BUSY * signals.busy
            | (Status.RESULT_VALID | VERDICT_BITS[result.verdict] if result else 0)
            | Status.TRIGGER_SEEN * bool(self._control & Control.TRIGGER)
            | Status.ALARM * bool(line.alarms.active())
            | Status.SIMULATED * (not line.config.camera.live)
            | Status.SHADOW * line.config.shadow
        )
        words = [bits, signals.heartbeat, line.serving.number, *_result_words(result)]
        return [word & 0xFFFF for word in (*words, counts["pass"], counts["reject"], counts["fault"])]


def _result_words(result: Result | None) -> list[int]:
    if result is None:
        return [0] * RESULT_WORDS
    part = int(result.part_id) if result.part_id and result.part_id.isdecimal() else 0
    part *= part < 2**32  # one that came by another link may not fit, and must not pass for another part's
    worst = result.finding.worst
    age_ms = (datetime.now(timezone.utc) - result.captured_at).total_seconds() * 1000
    return [
        *(result.verdict, result.reason, part >> 16, part, result.id >> 16, result.id, result.recipe_number),
        *(result.lane, _signed(max(age_ms, result.age_ms), 1)),
        *(_signed(result.finding.x_mm, 10), _signed(result.finding.y_mm, 10)),
        _signed(worst.share if worst else None, 100),
    ]


def _signed(value: float | None, scale: int) -> int:
    return UNKNOWN if value is None or math.isnan(value) else round(max(-32767, min(32767, value * scale)))
