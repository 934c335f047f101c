"""The station on MQTT: verdicts, status and heartbeat out, commands in."""

import json
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from paho.mqtt.client import MQTTMessage

from depthgate.models.verdict import Verdict

from ...config import MqttSettings
from ...inspection.alarms import Alarm
from ...inspection.events import Answered, Event
from ...inspection.handshake import Refused
from ...inspection.state import Line, Status
from ...service import commands
from .bulk import Backlog, Bulk
from .commands import Allowance, arguments_of
from .connection import CONNECT_S, Connection, Message

TICK_S = 0.05
HEARTBEAT_S = 0.5
COUNTS_S = 1.0  # a change of state goes out at once; a change of counts waits this long
STATUS_S = 5.0  # also with no change, so that a namesake hears of us
NAMESAKE_GONE_S = 3 * STATUS_S
COMMANDS_A_SECOND = 100
LARGEST_STATUS = 1 << 16


def _headline(status: Status) -> tuple[object, ...]:
    return status.state, set(status.alarms), status.recipe, status.recipe_sha, status.shadow


class MqttLink:
    def __init__(self, line: Line, settings: MqttSettings, backlog: Backlog) -> None:
        self._line, self._settings = line, settings
        self._root = f"{settings.prefix}/{line.config.station}/"
        # Were it the name alone, two stations with one name would keep throwing each other off the broker.
        self._instance = secrets.token_hex(4)
        client_id = f"depthgate-{line.config.station}-{self._instance}"
        offline = json.dumps({"station": line.config.station, "state": "offline", "instance": self._instance})
        will = Message(self._root + "status", offline, qos=1, retain=True)
        topics = [self._root + "cmd/+", self._root + "status"]
        self._connection = Connection(settings, client_id, will, topics, self._receive, self._connection_changed)
        self._bulk = Bulk(line, settings, self._root, f"{client_id}-bulk", backlog)
        self._commands, self._replies = Allowance(COMMANDS_A_SECOND), Allowance(10 * COMMANDS_A_SECOND)
        self._namesakes: dict[str, float] = {}  # instance: when it was last heard
        self._status_due = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._report, name="mqtt-status", daemon=True)
        line.events.listen("mqtt", self._signal, first=True)
        self._connection.start()
        self._thread.start()

    def wait_for_broker(self, timeout_s: float) -> None:
        """Until the first attempt to connect has ended, so that the first parts are not lost to it."""
        give_up_s = time.monotonic() + timeout_s
        for connection in (self._connection, self._bulk.connection):
            connection.tried.wait(give_up_s - time.monotonic())

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._connection.drained(1.0)
        self._bulk.close()
        self._send_status(state="stopped")  # also on a reload, which may leave this topic for good
        self._connection.close()
        self._line.events.forget("mqtt")
        self._line.alarms.clear(Alarm.BROKER)
        self._line.alarms.clear(Alarm.BROKER_REFUSES)
        self._line.alarms.clear(Alarm.DUPLICATE_STATION)

    def _signal(self, event: Event) -> None:
        if not isinstance(event, Answered):
            return
        result = event.result
        if self._line.config.shadow:
            self._bulk.hold(result.id)
            self._bulk.settle(result.id, False)  # which leaves it to the history topic
            return

        def send(topic: str, payload: str, **more: Any) -> bool:
            message = Message(self._root + topic, payload, self._settings.qos, send_by_s=event.send_by_s, **more)
            return self._connection.send(message)

        def settle(taken: bool) -> None:
            if not taken:
                self._line.events.count_drop("mqtt")
            self._bulk.settle(result.id, taken)

        self._bulk.hold(result.id)
        if not (
            send("verdict", result.to_csv())
            and send("reject", "0" if result.verdict is Verdict.PASS else "1")
            and send("result", result.to_json(), confirmed=settle)
        ):
            settle(False)

    def _connection_changed(self, trouble: str | None) -> None:
        if trouble is None:
            self._line.alarms.clear(Alarm.BROKER)
            self._status_due.set()
        else:
            self._line.alarms.set(Alarm.BROKER, "{}:{}: {}".format(*self._settings.address, trouble))

    def _receive(self, message: MQTTMessage) -> None:
        topic = message.topic.removeprefix(self._root)
        if topic == "status":
            self._hear_status(message)
        elif topic != "cmd/reply":
            self._obey(topic.removeprefix("cmd/"), message)

    def _obey(self, name: str, message: MQTTMessage) -> None:
        reply: dict[str, Any] = {"command": name[:64]}
        try:
            arguments = arguments_of(name, message.payload, message.retain)
            reply |= {key: arguments[key] for key in ("part_id", "seq") if isinstance(arguments.get(key), str | int)}
            stalled_s = self._connection.probe.stalled_s()
            if name == "trigger" and stalled_s > self._line.handshake.deadline_s / 2:
                raise Refused(f"the broker stood still for {stalled_s:.1f} s, so this trigger may be as old")
            # A flood must not shut out the trigger that finds the station free, nor a change of product.
            urgent = name == "recipe" or (name == "trigger" and not self._cannot_take_trigger())
            if not urgent and not self._commands.take():
                raise Refused(f"more than {COMMANDS_A_SECOND} commands a second")
            if (answer := commands.run(self._line, "mqtt", name, arguments)) is None:
                return None
            if "change" in answer:
                outcome = self._line.changes.get(answer["change"]["id"]).outcome
                return outcome.add_done_callback(lambda _: self._reply_to_change(reply, outcome.result()))
            reply |= {"ok": True, **answer}
        except Refused as refusal:
            reply |= {"ok": False, "error": str(refusal)}
        return self._reply(reply)

    def _reply_to_change(self, reply: dict[str, Any], outcome: dict[str, Any]) -> None:
        told = {key: value for key, value in outcome.items() if key != "state"}
        self._reply(reply | {"ok": outcome["state"] == "done"} | told)

    def _reply(self, reply: dict[str, Any]) -> None:
        if not (self._replies.take() and self._connection.send(Message(self._root + "cmd/reply", json.dumps(reply)))):
            self._line.events.count_drop("replies")

    def _cannot_take_trigger(self) -> bool:
        signals = self._line.handshake.signals()
        return signals.busy or not signals.ready

    def _hear_status(self, message: MQTTMessage) -> None:
        if message.retain or len(message.payload) > LARGEST_STATUS:  # left by an earlier run, or no station's
            return
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            status = json.loads(message.payload)
            instance, gone = str(status["instance"]), status["state"] in ("stopped", "offline")
            if gone:  # our old connection's will, or a namesake's last word, is now what the broker retains
                self._namesakes = {key: at_s for key, at_s in self._namesakes.items() if key != instance}
                self._status_due.set()
            elif instance != self._instance:
                if instance not in self._namesakes:
                    self._status_due.set()
                self._namesakes = {**self._live_namesakes(), instance: time.monotonic()}

    def _live_namesakes(self) -> dict[str, float]:
        return {key: at_s for key, at_s in self._namesakes.items() if time.monotonic() - at_s < NAMESAKE_GONE_S}

    def _report(self) -> None:
        told, told_s, beat, beat_s = self._line.status(), 0.0, 0, 0.0
        while not self._closing.wait(TICK_S):
            if self._live_namesakes():
                self._line.alarms.set(Alarm.DUPLICATE_STATION, "another station on this broker has the same name")
            else:
                self._line.alarms.clear(Alarm.DUPLICATE_STATION)
            if refused := self._connection.refused | self._bulk.connection.refused:
                self._line.alarms.set(Alarm.BROKER_REFUSES, f"the broker denies access to {', '.join(sorted(refused))}")
            else:
                self._line.alarms.clear(Alarm.BROKER_REFUSES)
            status, now_s = self._line.status(), time.monotonic()
            changed = _headline(status) != _headline(told)
            wait_s = COUNTS_S if status.counts != told.counts else STATUS_S
            if changed or self._status_due.is_set() or now_s - told_s >= wait_s:
                self._status_due.clear()
                self._send_status()
                told, told_s = status, now_s
            if not status.shadow and status.heartbeat != beat and now_s - beat_s >= HEARTBEAT_S:
                beat, beat_s = status.heartbeat, now_s
                self._connection.send(Message(self._root + "heartbeat", str(beat)))
            if status.mode == "plc":
                self._connection.ask_after_broker(every_s=min(status.deadline_ms / 4000, 1))

    def _send_status(self, **changed: str) -> None:
        status = json.dumps({**asdict(self._line.status()), "instance": self._instance, **changed})
        # Its time limit also finds out a frozen broker while no parts come.
        limit_s = time.monotonic() + CONNECT_S
        self._connection.send(Message(self._root + "status", status, qos=1, retain=True, send_by_s=limit_s))
