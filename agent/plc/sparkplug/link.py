"""The station as a Sparkplug B edge node, for SCADA."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from ...config import MqttSettings
from ...inspection.alarms import Alarm
from ...inspection.events import Answered, Event
from ...inspection.handshake import Refused
from ...inspection.state import Line
from ...service import commands
from ..mqtt.connection import Connection, Message
from .payload import Datatype, Value, encode, written

Metrics = dict[str, tuple[Datatype, Value]]
TICK_S = 0.1
HEARTBEAT_S = 1.0
MAX_COMMAND_BYTES = 4096
REBIRTH, TRIGGER, ACKNOWLEDGE = "Node Control/Rebirth", "Control/Trigger", "Control/Acknowledge"
RESULT_FIELDS = {
    "Id": (Datatype.INT64, "id"),
    "Part Id": (Datatype.STRING, "part_id"),
    "Lane": (Datatype.INT64, "lane"),
    "Verdict": (Datatype.STRING, "verdict"),
    "Reason": (Datatype.STRING, "reason"),
    "Reason Number": (Datatype.INT64, "reason_number"),
    "Score": (Datatype.DOUBLE, "score"),
    "Threshold": (Datatype.DOUBLE, "threshold"),
    "X mm": (Datatype.DOUBLE, "x_mm"),
    "Y mm": (Datatype.DOUBLE, "y_mm"),
    "Age ms": (Datatype.DOUBLE, "age_ms"),
}


class _Session(Connection):
    """Each CONNECT packet takes the next bdSeq, and its will is the death that carries it."""

    def __init__(self, settings: MqttSettings, client_id: str, topic: Callable[[str], str], **callbacks: Any) -> None:
        super().__init__(settings, client_id, subscriptions=[topic("NCMD")], **callbacks)
        self.bd_seq = -1
        self._topic = topic

    def death(self, bd_seq: int) -> Message:
        return Message(self._topic("NDEATH"), encode({"bdSeq": (Datatype.INT64, bd_seq)}, _now_ms(), None), qos=1)

    def _new_client(self) -> Client:
        client, bd_seq = super()._new_client(), (self.bd_seq + 1) % 256
        death, tune_socket = self.death(bd_seq), client.on_socket_open
        client.will_set(death.topic, death.payload, death.qos)

        def opened(*arguments: Any) -> None:  # an attempt that reaches no broker sends no CONNECT
            self.bd_seq = bd_seq
            if tune_socket:
                tune_socket(*arguments)

        client.on_socket_open = opened
        return client


class SparkplugLink:
    """Births and deaths, and each metric when it changes."""

    def __init__(self, line: Line) -> None:
        config = line.config
        assert config.sparkplug
        assert config.mqtt
        self._line, self._broker = line, config.mqtt
        self._group, self._node = config.sparkplug.group, config.sparkplug.node or config.station
        self._lock = threading.RLock()  # keeps `seq` in the order of sending
        self._online = False
        self._told: Metrics | None = None  # None until the birth is out
        self._seq = self._heartbeat = 0
        self._heartbeat_s = 0.0
        self._result: dict[str, Any] = {}
        self._refusal = ""
        # A fixed id: after a restart the broker then publishes the old death before the new birth.
        client_id = f"depthgate-sparkplug-{self._group}-{self._node}"
        self._session = _Session(config.mqtt, client_id, self._topic, on_message=self._obey, on_change=self._changed)
        self._answers = line.events.subscribe("sparkplug", 256, _without_frame)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._report, name="sparkplug", daemon=True)
        self._session.start()
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)
        with self._lock:
            self._publish()
            self._online = False
            self._session.send(self._session.death(self._session.bd_seq % 256))  # DISCONNECT discards the will
        self._session.close()
        self._line.events.forget("sparkplug")
        self._line.alarms.clear(Alarm.SPARKPLUG)

    def _topic(self, kind: str) -> str:
        return f"spBv1.0/{self._group}/{kind}/{self._node}"

    def _changed(self, trouble: str | None) -> None:
        with self._lock:
            self._online, self._told = trouble is None and not self._closing.is_set(), None
            self._publish()
        if trouble:
            self._line.alarms.set(Alarm.SPARKPLUG, "{}:{}: {}".format(*self._broker.address, trouble))
        else:
            self._line.alarms.clear(Alarm.SPARKPLUG)

    def _report(self) -> None:
        while not (self._closing.is_set() and self._answers.empty()):
            with suppress(queue.Empty):
                self._publish_result(self._answers.get(timeout=TICK_S))
            self._publish()

    def _publish_result(self, answer: Answered) -> None:
        if self._line.config.shadow:
            return
        with self._lock:
            before, self._result = self._result, answer.result.to_dict()
            if time.monotonic() > answer.send_by_s or not self._publish():
                self._result = before  # or a later message would carry it past its deadline
                self._line.events.count_drop("sparkplug")

    def _publish(self) -> bool:
        """The birth if that is due, else what has changed."""
        with self._lock:
            if not self._online:
                return False
            now = self._metrics()
            if self._told is None:
                kind, seq, metrics = "NBIRTH", 0, {"bdSeq": (Datatype.INT64, self._session.bd_seq), **now}
            else:
                kind, seq = "NDATA", (self._seq + 1) % 256
                metrics = {name: metric for name, metric in now.items() if metric != self._told[name]}
            if not metrics:
                return True
            if sent := self._session.send(Message(self._topic(kind), encode(metrics, _now_ms(), seq))):
                self._told, self._seq = now, seq
            return sent

    def _metrics(self) -> Metrics:
        status, signals = self._line.status(), self._line.handshake.signals()
        if time.monotonic() - self._heartbeat_s >= HEARTBEAT_S:
            self._heartbeat, self._heartbeat_s = signals.heartbeat, time.monotonic()
        return {
            REBIRTH: (Datatype.BOOLEAN, False),
            TRIGGER: (Datatype.STRING, ""),
            ACKNOWLEDGE: (Datatype.BOOLEAN, False),
            "Control/Refusal": (Datatype.STRING, self._refusal),
            "Station/State": (Datatype.STRING, status.state),
            "Station/Ready": (Datatype.BOOLEAN, signals.ready),
            "Station/Busy": (Datatype.BOOLEAN, signals.busy),
            "Station/Heartbeat": (Datatype.INT64, self._heartbeat),
            "Station/Simulated": (Datatype.BOOLEAN, status.simulated),
            "Recipe/Name": (Datatype.STRING, status.recipe),
            "Recipe/Number": (Datatype.INT64, status.recipe_number),
            **{f"Counts/{name.title()}": (Datatype.INT64, count) for name, count in status.counts.items()},
            **{f"Alarms/{alarm.value}": (Datatype.BOOLEAN, alarm.value in status.alarms) for alarm in Alarm},
            "Result/Valid": (Datatype.BOOLEAN, bool(signals.result and signals.result.id == self._result.get("id"))),
            **{f"Result/{name}": (kind, self._result.get(key)) for name, (kind, key) in RESULT_FIELDS.items()},
        }

    def _obey(self, message: MQTTMessage) -> None:
        try:
            if message.retain or len(message.payload) > MAX_COMMAND_BYTES:
                raise Refused(f"a command that is retained or over {MAX_COMMAND_BYTES} bytes is ignored")
            writes = written(bytes(message.payload))
            if writes.get(REBIRTH) is True:
                with self._lock:
                    self._told = None
                    self._publish()
            if writes.get(ACKNOWLEDGE) is True:
                commands.run(self._line, "sparkplug", "acknowledge", {})
            if TRIGGER in writes:
                commands.run(self._line, "sparkplug", "trigger", {"part_id": writes[TRIGGER]})
            self._refusal = ""
        except (Refused, ValueError) as refusal:
            self._refusal = str(refusal)


def _without_frame(event: Event) -> Answered | None:
    return Answered(event.result, None, event.send_by_s) if isinstance(event, Answered) else None


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
