"""Maps, history and process events, on a connection of their own, so that no verdict waits behind them."""

import io
import json
import logging
import queue
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial

import cv2
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from depthgate.models.maps import map_picture
from depthgate.models.result import Result
from depthgate.models.verdict import Verdict

from ...config.plc.mqtt import MqttSettings
from ...inspection.events import ProcessEvent
from ...inspection.port import PlcPort
from ...inspection.threads import YieldingQueue
from .connection import CONNECT_S, Connection, Message

log = logging.getLogger(__name__)

MAP_SIDE_PX = 224
MAX_WAITING_MAPS = 16
BATCH = 100  # results of the history
BATCH_EVERY_S = 0.05  # a faster backlog would overflow the broker's queue for its subscriber
POLL_EVERY_S = 1.0  # for a backlog, when there was none
RESUBSCRIBE_S = 3.0  # a broker that returns has no subscribers yet, and MQTT 3.1.1 cannot say so
MAX_CLOSE_S = 3.0
ANY_ID = 2**62  # until this run's first result, everything on record is history


def map_png(result: Result) -> bytes:
    """The result's id is in a text chunk with the keyword `id`."""
    anomaly_map, worst = result.finding.map, result.finding.worst
    assert anomaly_map
    assert worst
    scale = max(1.0, MAP_SIDE_PX / max(anomaly_map.values.shape))
    picture = map_picture(cv2.resize(anomaly_map.values, None, fx=scale, fy=scale), worst.threshold)
    text = PngInfo()
    text.add_text("id", str(result.id))
    png = io.BytesIO()
    Image.fromarray(picture).save(png, "PNG", pnginfo=text, compress_level=1)
    return png.getvalue()


class BulkSender:
    def __init__(self, port: PlcPort, settings: MqttSettings, root: str, client_id: str) -> None:
        self.connection = Connection(settings, client_id, on_change=self._on_connection_change)
        self._port = port
        self._settings = settings
        self._root = root
        self._maps: queue.Queue[Result] = YieldingQueue(MAX_WAITING_MAPS)
        self._lock = threading.Lock()
        self._held_back: set[int] = set()  # results that may yet be delivered in time
        self._newest_id = ANY_ID
        self._unconfirmed_history: set[int] = set()
        self._batch_size = BATCH
        self._next_history_s = 0.0
        self._connection_lost = False
        self._close_by_s: float | None = None
        self._thread = threading.Thread(target=self._run, name="mqtt-bulk", daemon=True)
        port.on_result("maps", self._on_result)
        port.on_process_event(self._send_process_event)
        self.connection.start()
        self._thread.start()

    def hold_back(self, result_id: int) -> None:
        """Keep a result out of the history while it is on its way as a verdict."""
        with self._lock:
            self._held_back.add(result_id)

    def release(self, result_id: int, delivered: bool) -> None:
        if delivered:
            self._port.backlog.mark_sent([result_id])
        with self._lock:
            self._held_back.discard(result_id)

    def close(self) -> None:
        self._close_by_s = time.monotonic() + MAX_CLOSE_S
        self._thread.join(MAX_CLOSE_S)
        self.connection.close()

    def _on_result(self, result: Result) -> None:
        self._newest_id = result.id
        which = self._settings.maps
        is_wanted = which == "all" or (which == "rejects" and result.verdict is Verdict.REJECT)
        if is_wanted and result.finding.map and result.finding.worst:
            self._maps.put_nowait(result)

    def _on_connection_change(self, trouble: str | None) -> None:
        if self._connection_lost:
            self._next_history_s = time.monotonic() + RESUBSCRIBE_S
        self._connection_lost = trouble is not None

    def _run(self) -> None:
        while self._close_by_s is None:
            with suppress(queue.Empty):
                self._send_map(self._maps.get(timeout=BATCH_EVERY_S))
            if self.connection.connected and time.monotonic() >= self._next_history_s and not self._connection_lost:
                has_more = self._send_history()
                self._next_history_s = time.monotonic() + (BATCH_EVERY_S if has_more else POLL_EVERY_S)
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
        if not sent:
            self._port.count_drop("maps")

    def _send_process_event(self, event: ProcessEvent) -> None:
        """One that cannot go now is not sent later: the retained status says how things stand, and the record why."""
        payload = json.dumps({"state": "cleared" if event.ended_at else "raised", **asdict(event)})
        message = Message(self._root + "process", payload, qos=1, send_by_s=time.monotonic() + CONNECT_S)
        if not self.connection.send(message):
            self._port.count_drop("process")

    def _last_history_id(self) -> int:
        """No result up to this id is still on its way as a verdict."""
        with self._lock:
            return min(self._held_back) - 1 if self._held_back else self._newest_id

    def _send_history(self) -> bool:
        """Send one batch. Returns False when there is nothing left, or nobody to take it."""
        if self._unconfirmed_history:
            return True
        up_to_id, batch_size = self._last_history_id(), self._batch_size
        unsent = self._port.backlog.unsent(up_to_id, batch_size)
        if up_to_id == ANY_ID and self._last_history_id() != ANY_ID:
            return True  # this run's first result came meanwhile, and may be among them
        for result_id, payload in unsent:
            self._unconfirmed_history.add(result_id)
            on_confirmed = partial(self._on_history_confirmed, result_id)
            message = Message(
                self._root + "history",
                payload,
                qos=1,
                send_by_s=time.monotonic() + CONNECT_S,
                on_confirmed=on_confirmed,
                needs_subscriber=True,
            )
            if not self.connection.send(message):
                on_confirmed(False)
        return bool(unsent) and batch_size > 1

    def _on_history_confirmed(self, result_id: int, delivered: bool) -> None:
        # While nobody subscribes, one result a second finds out when somebody does.
        self._batch_size = BATCH if delivered else 1
        if delivered:
            self._port.backlog.mark_sent([result_id])
        self._unconfirmed_history.discard(result_id)
