"""The station as a Sparkplug B edge node."""

import queue
import threading
import time
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import MQTTMessage

from depthgate.models.result import Result

from ...config.plc.mqtt import MqttSettings
from ...config.plc.sparkplug import SparkplugSettings
from ...inspection.alarms import ALARM_NAMES
from ...inspection.port import PlcPort, Refused, TriggerRequest
from ...inspection.threads import YieldingQueue
from ..mqtt.connection import Message
from .payload import SEQ_WRAP, Datatype, Value, decode_writes, encode
from .session import Session

Metrics = dict[str, tuple[Datatype, Value]]

TICK_S = 0.1
HEARTBEAT_S = 1.0
MAX_WAITING = 256  # results
MAX_COMMAND_BYTES = 4096

REBIRTH = "Node Control/Rebirth"
TRIGGER = "Control/Trigger"
ACKNOWLEDGE = "Control/Acknowledge"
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


class SparkplugLink:
    """Sends births and deaths, and each metric when it changes."""

    def __init__(self, port: PlcPort, settings: SparkplugSettings, broker: MqttSettings, state_dir: Path) -> None:
        self._port = port
        self._broker = broker
        self._group = settings.group
        self._node = settings.node or port.status().station
        self._lock = threading.RLock()  # keeps `seq` in the order of sending
        self._online = False
        self._published: Metrics | None = None  # None until the birth is out
        self._seq = 0
        self._heartbeat = 0
        self._heartbeat_s = 0.0
        self._result: Result | None = None
        self._refusal = ""
        # A fixed id: after a restart the broker then publishes the old death before the new birth.
        client_id = f"depthgate-sparkplug-{self._group}-{self._node}"
        if broker.client_id:
            client_id = f"{broker.client_id}-sparkplug"
        self._session = Session(broker, client_id, self._topic, state_dir, self._on_command, self._on_connection_change)
        self._verdicts: queue.Queue[tuple[Result, float]] = YieldingQueue(MAX_WAITING)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._report, name="sparkplug", daemon=True)
        port.on_verdict(lambda result, send_by_s: self._verdicts.put_nowait((result, send_by_s)))
        self._session.start()
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)
        with self._lock:
            self._publish()
            self._online = False
            self._session.send(self._session.death())
        self._session.close()

    def _topic(self, kind: str) -> str:
        return f"spBv1.0/{self._group}/{kind}/{self._node}"

    def _on_connection_change(self, trouble: str | None) -> None:
        with self._lock:
            self._online = trouble is None and not self._closing.is_set()
            self._publish_birth()
        self._port.report_link(trouble and f"{self._broker.address_text}: {trouble}")

    def _on_command(self, message: MQTTMessage) -> None:
        try:
            if message.retain or len(message.payload) > MAX_COMMAND_BYTES:
                raise Refused(f"a command that is retained or over {MAX_COMMAND_BYTES} bytes is ignored")
            writes = decode_writes(bytes(message.payload))
            if writes.get(REBIRTH) is True:
                self._publish_birth()
            if writes.get(ACKNOWLEDGE) is True:
                self._port.acknowledge()
            if TRIGGER in writes:
                self._port.trigger(TriggerRequest.parse({"part_id": writes[TRIGGER]}))
            self._refusal = ""
        except (Refused, ValueError) as refusal:
            self._refusal = str(refusal)

    def _report(self) -> None:
        while not (self._closing.is_set() and self._verdicts.empty()):
            with suppress(queue.Empty):
                self._publish_result(*self._verdicts.get(timeout=TICK_S))
            self._publish()

    def _publish_result(self, result: Result, send_by_s: float) -> None:
        with self._lock:
            previous, self._result = self._result, result
            if time.monotonic() > send_by_s or not self._publish():
                self._result = previous  # or a later message would carry it past its deadline
                self._port.count_drop("sparkplug")

    def _publish_birth(self) -> None:
        with self._lock:
            self._published = None
            self._publish()

    def _publish(self) -> bool:
        """Send the birth if that is due, or else what has changed. False if it could not be sent."""
        with self._lock:
            if not self._online:
                return False
            of_result = self._result_metrics()
            current = self._station_metrics() | of_result
            # A host takes only the metrics that the birth named, and another recipe has other measurements.
            if self._published is None or current.keys() != self._published.keys():
                kind, seq = "NBIRTH", 0
                metrics = {"bdSeq": (Datatype.INT64, self._session.bd_seq), **current}
            else:
                kind, seq = "NDATA", (self._seq + 1) % SEQ_WRAP
                metrics = {name: metric for name, metric in current.items() if metric != self._published[name]}
            if not metrics:
                return True
            taken_at = dict.fromkeys(of_result, self._result.captured_at) if self._result else {}
            if not self._session.send(Message(self._topic(kind), encode(metrics, seq, taken_at))):
                return False
            self._published, self._seq = current, seq
            return True

    def _station_metrics(self) -> Metrics:
        status, signals = self._port.status(), self._port.signals()
        if time.monotonic() - self._heartbeat_s >= HEARTBEAT_S:
            self._heartbeat, self._heartbeat_s = signals.heartbeat, time.monotonic()
        result_is_valid = self._result is not None and signals.result is self._result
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
            **{f"Alarms/{name}": (Datatype.BOOLEAN, name in status.alarms) for name in ALARM_NAMES},
            "Result/Valid": (Datatype.BOOLEAN, result_is_valid),
        }

    def _result_metrics(self) -> Metrics:
        """Those that were measured at the last result's exposure."""
        fields = self._result.to_dict() if self._result else {}
        metrics: Metrics = {f"Result/{name}": (kind, fields.get(key)) for name, (kind, key) in RESULT_FIELDS.items()}
        for name in self._port.measurement_names():
            measurement = fields.get("measurements", {}).get(name, {})
            metrics[f"Measurements/{name}/Value"] = (Datatype.DOUBLE, measurement.get("value"))
            metrics[f"Measurements/{name}/Ok"] = (Datatype.BOOLEAN, measurement.get("ok"))
        return metrics
