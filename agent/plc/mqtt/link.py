"""The station on MQTT: verdicts, status and heartbeat out, and commands in."""

import json
import secrets
import threading
import time
from dataclasses import asdict, replace
from functools import partial

from paho.mqtt.client import MQTTMessage

from depthgate.models.result import Result
from depthgate.models.verdict import Verdict

from ...config.plc.mqtt import MqttSettings
from ...inspection.alarms import Alarm
from ...inspection.port import PlcPort
from ...inspection.status import Status
from .bulk import BulkSender
from .commands import CommandHandler
from .connection import CONNECT_S, Connection, Message
from .duplicates import STATUS_S, DuplicateDetector

TICK_S = 0.05
HEARTBEAT_S = 0.5
COUNTS_S = 1.0  # a change of state goes out at once; a change of counts waits this long
PROBES_PER_DEADLINE = 4  # so that a broker that stalls for half a deadline is noticed
MAX_PROBE_PERIOD_S = 1.0


class MqttLink:
    def __init__(self, port: PlcPort, settings: MqttSettings) -> None:
        self._port = port
        self._settings = settings
        station = port.status().station
        self._root = f"{settings.prefix}/{station}/"
        # With the name alone as their id, two stations of one name would keep throwing each other off the broker.
        self._instance = secrets.token_hex(4)
        client_id = settings.client_id or f"depthgate-{station}-{self._instance}"

        offline = json.dumps({"station": station, "state": "offline", "instance": self._instance})
        will = Message(self._root + "status", offline, qos=1, retain=True)
        # The station subscribes to its own `status` topic, to detect a second station with the same name.
        topics = [self._root + "cmd/+", self._root + "status"]
        trial_topic = self._root + "probe" if settings.qos == 2 else None
        self._connection = Connection(
            settings, client_id, will, topics, self._on_message, self._on_connection_change, trial_topic
        )
        self._commands = CommandHandler(port, self._connection, self._root + "cmd/reply")
        self._duplicates = DuplicateDetector(self._instance)
        self._bulk = BulkSender(port, settings, self._root, f"{client_id}-bulk")

        self._status_due = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._report, name="mqtt-status", daemon=True)
        port.on_verdict(self._send_verdict)
        self._connection.start()
        self._thread.start()

    def wait_for_broker(self, timeout_s: float) -> None:
        """Wait until the first attempt to connect has ended, so that the first parts are not lost to it."""
        give_up_s = time.monotonic() + timeout_s
        for connection in (self._connection, self._bulk.connection):
            connection.first_attempt_over.wait(give_up_s - time.monotonic())

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._connection.drain()
        self._bulk.close()
        self._send_status(state="stopped")  # also on a reload, which may leave this topic for good
        self._send_ready(replace(self._port.status(), state="stopped"))
        self._connection.close()

    # On the verdict's thread

    def _send_verdict(self, result: Result, send_by_s: float) -> None:
        """The shortest message goes first. A result that the broker does not confirm in time goes to `history`."""
        message = partial(Message, qos=self._settings.qos, send_by_s=send_by_s)
        reject = "0" if result.verdict is Verdict.PASS else "1"
        on_confirmed = partial(self._on_result_confirmed, result.id)
        self._bulk.hold_back(result.id)
        sent = (
            self._connection.send(message(self._root + "verdict", result.to_csv()))
            and self._connection.send(message(self._root + "reject", reject))
            and self._connection.send(message(self._root + "result", result.to_json(), on_confirmed=on_confirmed))
        )
        if not sent:
            on_confirmed(False)

    # On the connection's thread

    def _on_result_confirmed(self, result_id: int, delivered: bool) -> None:
        if not delivered:
            self._port.count_drop("mqtt")
        self._bulk.release(result_id, delivered)

    def _on_connection_change(self, trouble: str | None) -> None:
        self._port.report_link(trouble and f"{self._settings.address_text}: {trouble}")
        if trouble is None:
            self._status_due.set()

    def _on_message(self, message: MQTTMessage) -> None:
        topic = message.topic.removeprefix(self._root)
        if topic == "status":
            if self._duplicates.on_status(message):
                self._status_due.set()
        elif topic != "cmd/reply":
            self._commands.handle(topic.removeprefix("cmd/"), message)

    # On the status thread

    def _report(self) -> None:
        sent_status, status_sent_s = self._port.status(), 0.0
        sent_heartbeat, heartbeat_sent_s = 0, 0.0
        ready_sent_s = 0.0
        while not self._closing.wait(TICK_S):
            self._update_alarms()
            status, now_s = self._port.status(), time.monotonic()
            if status.state != sent_status.state or now_s - ready_sent_s >= HEARTBEAT_S:
                self._send_ready(status)
                ready_sent_s = now_s
            if self._status_due.is_set() or now_s - status_sent_s >= _status_delay_s(sent_status, status):
                self._status_due.clear()
                self._send_status()
                sent_status, status_sent_s = status, now_s
            if not status.shadow and status.heartbeat != sent_heartbeat and now_s - heartbeat_sent_s >= HEARTBEAT_S:
                self._connection.send(Message(self._root + "heartbeat", str(status.heartbeat)))
                sent_heartbeat, heartbeat_sent_s = status.heartbeat, now_s
            if status.mode == "plc":
                period_s = status.deadline_ms / 1000 / PROBES_PER_DEADLINE
                self._connection.probe_broker(min(period_s, MAX_PROBE_PERIOD_S))

    def _update_alarms(self) -> None:
        duplicate = "another station on this broker has the same name" if self._duplicates.found else None
        self._port.report_alarm(Alarm.DUPLICATE_STATION, duplicate)
        topics = ", ".join(sorted(self._connection.refused_topics | self._bulk.connection.refused_topics))
        self._port.report_alarm(Alarm.BROKER_REFUSES, f"the broker denies access to {topics}" if topics else None)

    def _send_ready(self, status: Status) -> None:
        """What a gate needs of the status, in at most 18 bytes."""
        if not status.shadow:
            fields = int(status.state == "ready"), status.heartbeat % 2**31, status.recipe_number
            self._connection.send(Message(self._root + "ready", ",".join(map(str, fields))))

    def _send_status(self, **overrides: str) -> None:
        payload = json.dumps({**asdict(self._port.status()), "instance": self._instance, **overrides})
        send_by_s = time.monotonic() + CONNECT_S  # this limit also reveals a frozen broker while no parts come
        self._connection.send(Message(self._root + "status", payload, qos=1, retain=True, send_by_s=send_by_s))


def _status_delay_s(sent: Status, now: Status) -> float:
    """How long after the last status the next is due."""

    def essentials(status: Status) -> tuple[object, ...]:
        return status.state, set(status.alarms), status.recipe, status.recipe_sha, status.shadow

    if essentials(now) != essentials(sent):
        return 0.0
    return COUNTS_S if now.counts != sent.counts else STATUS_S
