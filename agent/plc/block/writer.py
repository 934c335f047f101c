"""The order of writes for a link that pushes the status block, so that no result is seen half written or late."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from depthgate.models.result import Result

from ...inspection.held import MAX_HELD, Held
from ...inspection.port import PlcPort
from ...inspection.status import Signals
from .fields import STATUS_FLAGS, STATUS_VALUES, StatusBlock
from .status import status_block, with_result

REFRESH_S = 0.2  # everything is written this often, for the heartbeat and for a PLC that has cleared its memory


class Write(NamedTuple):
    status: StatusBlock
    fields: tuple[str, ...]  # either flags or values; a link may write the others of that kind too


class StatusWriter:
    """For one thread. A result is valid until it is acknowledged or its deadline comes; then only its values stay."""

    def __init__(self, port: PlcPort, name: str, wake: Callable[[], object]) -> None:
        """`wake` is called with each new result, on the verdict's thread. Late results are counted under `name`."""
        self._port = port
        self._name = name
        self._wake = wake
        self._watched: deque[Held] = deque(maxlen=MAX_HELD)  # for a link that only watches, and shows each in turn
        self._shown: Held | None = None
        self._spent: Result | None = None  # must not become valid again
        self._written: StatusBlock | None = None  # None while the PLC's copy is unknown
        self._refreshed_s = 0.0
        port.on_verdict(self._on_verdict)

    @property
    def awaits_plc(self) -> bool:
        """Whether a result is valid that the PLC should acknowledge."""
        return self._port.is_trigger_source and self._written is not None and self._written.result_valid

    @property
    def refresh_is_due(self) -> bool:
        return self._written is None or time.monotonic() - self._refreshed_s > REFRESH_S

    def start_again(self) -> None:
        """For a new connection. The PLC may have taken the last result before it restarted, so that one is over."""
        self._written = None
        self._spent = self._shown.result if self._shown else None

    def writes(self, trigger_seen: bool) -> Iterator[Write]:
        """What is due now. The caller finishes each write before it takes the next."""
        yield from self._writes_for_one_result(trigger_seen)
        while self._watched:
            yield from self._writes_for_one_result(trigger_seen)

    def last_write(self) -> Write:
        """For a link that closes."""
        return Write(replace(self._written or StatusBlock(), ready=False, busy=False), STATUS_FLAGS)

    def _writes_for_one_result(self, trigger_seen: bool) -> Iterator[Write]:
        signals, held = self._next_result()
        is_new = held is not None and not self._is_shown(held)
        self._shown = held or self._shown
        status = status_block(self._port, signals, trigger_seen)
        if self._shown:
            status = with_result(status, self._shown.result, is_valid=held is not None)
        not_valid = replace(status, result_valid=False)

        is_refresh = self.refresh_is_due
        if is_refresh:
            self._refreshed_s = time.monotonic()
        if self._written is None or (is_new and self._written.result_valid):
            yield from self._write(not_valid, STATUS_FLAGS, also_unchanged=is_refresh)
        if is_new or is_refresh:
            yield from self._write(status, STATUS_VALUES, also_unchanged=is_refresh)
        if held and time.monotonic() > held.send_by_s:  # the values took too long
            status = not_valid
            if is_new:
                self._port.count_drop(self._name)
        yield from self._write(status, STATUS_FLAGS, also_unchanged=is_refresh)

    def _write(self, status: StatusBlock, fields: tuple[str, ...], also_unchanged: bool) -> Iterator[Write]:
        written = self._written or StatusBlock()
        due = tuple(field for field in fields if also_unchanged or getattr(status, field) != getattr(written, field))
        if due:
            self._written = replace(written, **{field: getattr(status, field) for field in due})
            yield Write(status, due)

    def _next_result(self) -> tuple[Signals, Held | None]:
        """The result that is to be valid, if any."""
        if self._port.is_trigger_source:
            self._watched.clear()
            while (signals := self._port.signals()).result:
                held = Held(signals.result, signals.send_by_s)
                if self._admit(held):
                    return signals, held
                self._port.acknowledge(held.result.id)
            return signals, None
        watched = self._watched.popleft() if self._watched else self._shown
        return self._port.signals(), watched if watched and self._admit(watched) else None

    def _admit(self, held: Held) -> bool:
        """Whether a result may be valid now. One that never could be is counted."""
        if time.monotonic() <= held.send_by_s:
            return held.result is not self._spent
        if not self._is_shown(held):
            self._port.count_drop(self._name)
        return False

    def _is_shown(self, held: Held) -> bool:
        return self._shown is not None and held.result is self._shown.result

    def _on_verdict(self, result: Result, send_by_s: float) -> None:
        if not (self._port.is_trigger_source or result.finding.nest):  # a nest's pass is not its fixture's
            self._watched.append(Held(result, send_by_s))
        self._wake()
