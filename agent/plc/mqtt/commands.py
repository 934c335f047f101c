"""The commands that come on `cmd/<name>`, and their replies."""

import difflib
import json
import time
from concurrent.futures import Future
from dataclasses import asdict
from functools import partial
from typing import Any

from paho.mqtt.client import MQTTMessage

from ...inspection.port import (
    PADDING,
    ChangeOutcome,
    ClockRequest,
    LabelRequest,
    PlcPort,
    ProductRequest,
    Refused,
    TriggerRequest,
)
from .connection import Connection, Message

COMMANDS = ("trigger", "clock", "label", "acknowledge", "status", "recipe")
MAX_BYTES = 1024
MAX_NAME = 64  # characters of a command's name that a reply repeats
COMMANDS_A_SECOND = 100
REPLIES_A_SECOND = 1000
MAIN_ARGUMENT = {"trigger": "part_id", "recipe": "name", "label": "label"}  # what a JSON string alone stands for
TAG_VALUE_KEYS = ("value", "trigger", "v")  # under which gateways publish a tag
MISSPELT = 0.7  # how alike an unknown key and a known one must be; `part` and `part_id` have 0.73

Reply = dict[str, Any]


class CommandHandler:
    def __init__(self, port: PlcPort, connection: Connection, reply_topic: str) -> None:
        self._port = port
        self._connection = connection
        self._reply_topic = reply_topic
        self._command_limit = RateLimit(COMMANDS_A_SECOND)
        self._reply_limit = RateLimit(REPLIES_A_SECOND)

    def handle(self, name: str, message: MQTTMessage) -> None:
        echo: Reply = {"command": name[:MAX_NAME]}  # by which the sender knows its reply
        try:
            arguments = parse_arguments(name, message.payload, message.retain)
            echo |= {key: arguments[key] for key in ("part_id", "seq") if isinstance(arguments.get(key), str | int)}
            if name == "trigger" and is_falling_edge(arguments):
                return
            self._admit(name)
            self._run(name, arguments, echo)
        except Refused as refusal:
            self._reply(echo | {"ok": False, "error": str(refusal)})

    def _admit(self, name: str) -> None:
        if name == "trigger":
            stalled_s = self._connection.probe.stalled_s()
            if stalled_s > self._port.status().deadline_ms / 1000 / 2:
                raise Refused(f"the broker stood still for {stalled_s:.1f} s, so this trigger may be as old")
            signals = self._port.signals()
            if signals.ready and not signals.busy:  # a flood must not shut out the trigger that can be served
                return
        if name != "recipe" and not self._command_limit.take():  # nor a change of product
            raise Refused(f"more than {COMMANDS_A_SECOND} commands a second")

    def _run(self, name: str, arguments: dict[str, Any], echo: Reply) -> None:
        if name == "trigger":
            self._port.trigger(trigger_request(arguments))  # its verdict is the reply
        elif name == "clock":
            self._port.note_clock(ClockRequest.parse(arguments))
        elif name == "label":
            reply = self._port.set_label(LabelRequest.parse(arguments))
            self._reply(echo | {"ok": True, **reply._asdict()})
        elif name == "acknowledge":
            self._port.acknowledge()
            self._reply(echo | {"ok": True})
        elif name == "status":
            self._reply(echo | {"ok": True, "status": asdict(self._port.status())})
        elif name == "recipe":
            change = self._port.select_product(ProductRequest.parse(arguments))
            change.add_done_callback(partial(self._reply_to_change, echo))
        else:
            raise Refused(f"unknown command; there are {', '.join(COMMANDS)}")

    def _reply_to_change(self, echo: Reply, change: Future[ChangeOutcome]) -> None:
        outcome = change.result()
        self._reply(echo | {"ok": not outcome.error, **outcome.to_dict()})

    def _reply(self, reply: Reply) -> None:
        sent = self._reply_limit.take() and self._connection.send(Message(self._reply_topic, json.dumps(reply)))
        if not sent:
            self._port.count_drop("replies")


def parse_arguments(name: str, payload: bytes | bytearray, retained: bool) -> dict[str, Any]:
    """A JSON object, or text: a trigger's fields, a reading of the clock, a recipe's number or name, or a label."""
    if retained:
        raise Refused("a retained command is ignored")
    if len(payload) > MAX_BYTES:
        raise Refused(f"longer than {MAX_BYTES} bytes")
    try:
        text = payload.decode("utf-8-sig").strip(PADDING)
    except UnicodeError:
        raise Refused("not UTF-8 text") from None
    if text.startswith(("{", "[", '"')):
        return _from_json(name, text)
    if name == "trigger":
        return _trigger_from_text(text)
    if name == "label":
        return {"label": text}
    if name == "clock":
        return {"plc_ms": text}
    if not text:
        return {}
    if name == "recipe":
        return {"number" if text.isdecimal() else "name": text}
    raise Refused("expected a JSON object")


def is_falling_edge(arguments: dict[str, Any]) -> bool:
    """A gateway publishes a tag whenever it changes, as `false` or as `{"value": false}`."""
    value = next((arguments[key] for key in arguments if key.lower() in TAG_VALUE_KEYS), None)
    return value is False or value == "false" or (value == 0 and "part_id" not in arguments)


def trigger_request(arguments: dict[str, Any]) -> TriggerRequest:
    """Keys that a gateway adds are ignored. One that seems to be a misspelling of ours is still refused."""
    known = TriggerRequest.model_fields
    absent = [key for key in known if key not in arguments]
    kept = [key for key in arguments if key in known or difflib.get_close_matches(key.lower(), absent, cutoff=MISSPELT)]
    return TriggerRequest.parse({key: arguments[key] for key in kept})


def _from_json(name: str, text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refused(f"not valid JSON: {error}") from None
    if isinstance(value, str) and name in MAIN_ARGUMENT:
        return {MAIN_ARGUMENT[name]: value}
    if not isinstance(value, dict):
        raise Refused("expected a JSON object")
    return value


def _trigger_from_text(text: str) -> dict[str, Any]:
    """`PART_ID[,SEQ[@PLC_MS][,LABEL]]`, or a tag's `true` or `false`."""
    if text.lower() in ("true", "false"):
        return {"value": text.lower()}
    if not text or not text.isprintable():
        raise Refused("a trigger needs a printable part id, or {} for none")
    fields = text.split(",", 2)
    part_id = fields[0].rstrip()
    if len(fields) == 1:
        return {"part_id": part_id}
    seq, has_stamp, plc_ms = fields[1].partition("@")
    arguments: dict[str, Any] = {"part_id": part_id, "seq": seq.strip() or None}
    if has_stamp:
        arguments["plc_ms"] = plc_ms
    if len(fields) == 3:
        arguments["label"] = fields[2]
    return arguments


class RateLimit:
    """A token bucket: so many a second, and as many at once."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._tokens = per_second
        self._filled_s = time.monotonic()

    def take(self) -> bool:
        now_s = time.monotonic()
        self._tokens = min(self._per_second, self._tokens + (now_s - self._filled_s) * self._per_second)
        self._filled_s = now_s
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True
