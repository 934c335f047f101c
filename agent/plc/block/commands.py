"""Turning what a PLC writes into commands. A PLC writes the same values on every scan, so only changes act."""

import logging
import time
from pathlib import Path

from depthgate.models.recipe import write_whole
from depthgate.models.verdict import Finding, Reason

from ...inspection.alarms import Alarm
from ...inspection.port import ClockRequest, LabelRequest, PlcPort, ProductRequest, Refused, TriggerRequest
from ...inspection.threads import in_background
from .fields import CommandBlock

log = logging.getLogger(__name__)

ALARM_S = 10.0  # after the last refusal; long enough for a person to see it


class CommandReader:
    """For one thread.

    A trigger that is high when it is first seen may have been raised long ago, for a part that has gone. It acts only
    if the link has a `marker` file and that does not exist yet, which means that no PLC has written to it before.
    """

    def __init__(self, port: PlcPort, marker: Path | None = None) -> None:
        self._port = port
        self._unwritten_marker = marker if marker and not marker.exists() else None
        self._trigger: bool | None = False if self._unwritten_marker else None  # None while it is unknown
        self._last = CommandBlock()
        self._refused_s: float | None = None

    @property
    def trigger_seen(self) -> bool:
        return self._trigger is True

    def forget_trigger(self) -> None:
        """For a link that has been away."""
        self._trigger = None

    def obey(self, command: CommandBlock, has_trigger: bool = True) -> None:
        """`has_trigger` is False if the PLC has written only other fields. Raises Refused, after raising the alarm."""
        self._write_marker()
        last, self._last = self._last, command
        is_triggered = has_trigger and self._note_trigger(command.trigger)
        try:
            product_fault = self._select_product(command.wanted_recipe, last.wanted_recipe)
            if command.ack_id:
                self._port.acknowledge(command.ack_id)
            if command.set_label and not last.set_label:
                self._port.set_label(LabelRequest.parse({"label": command.label}))
            if is_triggered:
                self._port.trigger(_trigger_request(command), product_fault)
            elif command.plc_ms not in (0, last.plc_ms):
                self._port.note_clock(ClockRequest(plc_ms=command.plc_ms))
        except Refused as refusal:
            self._raise_alarm(str(refusal))
            raise

    def update_alarm(self) -> None:
        """Call this now and then."""
        if self._refused_s is not None and time.monotonic() - self._refused_s > ALARM_S:
            self._refused_s = None
            self._port.report_alarm(Alarm.PLC_REFUSED, None)

    def _note_trigger(self, is_high: bool) -> bool:
        """Returns whether it has risen."""
        was_high, self._trigger = self._trigger, is_high
        if is_high and was_high is None:
            self._port.count_drop("old_triggers")
        return is_high and was_high is False

    def _select_product(self, number: int, last_number: int) -> Finding | None:
        """Returns the fault for a part of a product that this link may not choose."""
        if not number:
            return None
        status = self._port.status()
        is_serving = status.recipe_number == number
        # A number that the PLC has written before acts again once a person has put another product in its place.
        if number == last_number and (is_serving or Alarm.RECIPE in status.alarms):
            return None
        try:
            self._port.select_product(ProductRequest.parse({"number": number}))
        except Refused as refusal:
            if not is_serving:
                detail = f"the PLC wants recipe {number}, and {status.recipe_number} serves: {refusal}"
                self._raise_alarm(detail)
                return Finding(Reason.NOT_READY, detail)
        return None

    def _raise_alarm(self, detail: str) -> None:
        self._refused_s = time.monotonic()
        self._port.report_alarm(Alarm.PLC_REFUSED, detail)

    def _write_marker(self) -> None:
        marker, self._unwritten_marker = self._unwritten_marker, None
        if marker:
            in_background("plc-marker", lambda: _create(marker))


def _trigger_request(command: CommandBlock) -> TriggerRequest:
    return TriggerRequest.parse(
        {
            "part_id": command.part_id % 2**32,
            "seq": time.monotonic_ns(),  # each edge is a new trigger, never a redelivery
            "label": command.label,
            "plc_ms": command.plc_ms or None,
        }
    )


def _create(marker: Path) -> None:
    try:
        write_whole(marker, b"")
    except OSError as error:
        log.error("%s cannot be written, so a trigger that stays high through a restart will act: %s", marker, error)
