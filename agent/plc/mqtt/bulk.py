"""Maps, history and process events, on a connection of their own, so that no verdict waits behind them."""

import json
import logging
import queue
import struct
import threading
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Protocol

import cv2

from depthgate.models.maps import map_picture
from depthgate.models.result import Result
from depthgate.models.verdict import Verdict

from ...config import MqttSettings
from ...inspection.events import Answered, Event
from ...inspection.state import Line
from ...record.process import ProcessEvent
from .connection import CONNECT_S, Connection, Message

log = logging.getLogger(__name__)

MAP_SIDE_PX = 224
MAPS_WAITING = 16
BATCH = 100
BATCH_EVERY_S = 0.05  # a faster backlog would overflow the broker's queue for its subscriber
LOOK_EVERY_S = 1.0
SUBSCRIBERS_BACK_S = 3.0  # a broker that returns has no subscribers yet, and MQTT 3.1.1 cannot say so
LAST_WORDS_S = 3.0
ANY_ID = 2**62
PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk


class Backlog(Protocol):
    """The results on record that no broker has confirmed, also those from before a restart."""

    def unsent(self, up_to_id: int, limit: int) -> list[tuple[int, str]]:
        """Id and JSON, oldest first."""

    def mark_sent(self, ids: Sequence[int]) -> None:
        """Never blocks, and may come before the result itself is written."""


def map_png(result: Result) -> bytes:
    """The result's id is in a text chunk with the keyword `id`."""
    anomaly, worst = result.finding.map, result.finding.worst
    assert anomaly
    assert worst
    scale = max(1.0, MAP_SIDE_PX / max(anomaly.values.shape))
    picture = map_picture(cv2.resize(anomaly.values, None, fx=scale, fy=scale), worst.threshold)
    png = cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()
    text = b"tEXtid\0%d" % result.id
    chunk = struct.pack(">I", len(text) - 4) + text + struct.pack(">I", zlib.crc32(text))
    return png[:PNG_HEADER_BYTES] + chunk + png[PNG_HEADER_BYTES:]


class Bulk:
    def __init__(self, line: Line, settings: MqttSettings, root: str, client_id: str, backlog: Backlog) -> None:
        self._events, self._settings, self._root, self._backlog = line.events, settings, root, backlog
        self.connection = Connection(settings, client_id, on_change=self._connection_changed)
        self._look_s, self._was_lost, self._batch = 0.0, False, BATCH
        self._maps = line.events.subscribe("maps", MAPS_WAITING, self._wants_map)
        line.events.on_process = self._send_process
        self._lock = threading.Lock()
        self._held: set[int] = set()  # results that may yet be delivered in time
        self._newest_id = ANY_ID
        self._history_out: set[int] = set()
        self._close_by_s: float | None = None
        self._thread = threading.Thread(target=self._run, name="mqtt-bulk", daemon=True)
        self.connection.start()
        self._thread.start()

    def hold(self, result_id: int) -> None:
        """Keep a result out of history until it is settled."""
        with self._lock:
            self._held.add(result_id)
            self._newest_id = result_id

    def settle(self, result_id: int, delivered: bool) -> None:
        if delivered:
            self._backlog.mark_sent([result_id])
        with self._lock:
            self._held.discard(result_id)

    def close(self) -> None:
        self._events.forget("maps")
        self._events.on_process = None
        self._close_by_s = time.monotonic() + LAST_WORDS_S
        self._thread.join(LAST_WORDS_S)
        self.connection.close()

    def _connection_changed(self, trouble: str | None) -> None:
        if self._was_lost:
            self._look_s = time.monotonic() + SUBSCRIBERS_BACK_S
        self._was_lost = trouble is not None

    def _wants_map(self, event: Event) -> Result | None:
        result, maps = event.result, self._settings.maps
        wanted = maps == "all" or (maps == "rejects" and result.verdict is Verdict.REJECT)
        return (
            result if wanted and isinstance(event, Answered) and result.finding.map and result.finding.worst else None
        )

    def _run(self) -> None:
        while self._close_by_s is None:
            with suppress(queue.Empty):
                self._send_map(self._maps.get(timeout=BATCH_EVERY_S))
            if self.connection.connected and time.monotonic() >= self._look_s and not self._was_lost:
                self._look_s = time.monotonic() + (BATCH_EVERY_S if self._send_history() else LOOK_EVERY_S)
        while not self._maps.empty():
            self._send_map(self._maps.get())
        while self.connection.connected and time.monotonic() < self._close_by_s and self._send_history():
            time.sleep(BATCH_EVERY_S)

    def _send_map(self, result: Result) -> None:
        try:
            sent = self.connection.connected and self.connection.send(Message(self._root + "map", map_png(result)))
        except cv2.error:
            log.exception("the map of result %s cannot be drawn", result.id)
            sent = False
        self._events.count_drop("maps", not sent)

    def _send_process(self, event: ProcessEvent) -> None:
        """One that cannot go now is not sent later: the retained status says how things stand, and the record why."""
        payload = json.dumps({"state": "cleared" if event.ended_at else "raised", **asdict(event)})
        message = Message(self._root + "process", payload, 1, send_by_s=time.monotonic() + CONNECT_S)
        self._events.count_drop("process", not self.connection.send(message))

    def _settled_id(self) -> int:
        with self._lock:
            return min(self._held) - 1 if self._held else self._newest_id

    def _send_history(self) -> bool:
        """False when there is none left, or nobody to take it."""
        if self._history_out:
            return True
        up_to_id = self._settled_id()
        owed = self._backlog.unsent(up_to_id, batch := self._batch)
        if up_to_id == ANY_ID != self._settled_id():  # this run's first result came meanwhile, and may be among them
            return True
        for result_id, text in owed:
            self._history_out.add(result_id)
            limit_s, confirmed = time.monotonic() + CONNECT_S, partial(self._history_confirmed, result_id)
            if not self.connection.send(Message(self._root + "history", text, 1, False, limit_s, confirmed, True)):
                confirmed(False)
        return bool(owed) and batch > 1

    def _history_confirmed(self, result_id: int, taken: bool) -> None:
        self._batch = BATCH if taken else 1  # while nobody listens, one result a second finds out when somebody does
        if taken:
            self._backlog.mark_sent([result_id])
        self._history_out.discard(result_id)
