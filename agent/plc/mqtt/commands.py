"""Commands as they come over MQTT."""

import json
import time
from typing import Any

from ...inspection.handshake import Refused

MAX_BYTES = 1024
BARE = {"trigger": "part_id", "recipe": "name", "label": "label"}  # what a JSON string alone stands for


def arguments_of(name: str, payload: bytes | bytearray, retained: bool) -> dict[str, Any]:
    """A JSON object, or text: `PART_ID[,SEQ[,LABEL]]` for a trigger, a recipe's number or name, or a label."""
    if retained:
        raise Refused("a retained command is ignored")
    if len(payload) > MAX_BYTES:
        raise Refused(f"longer than {MAX_BYTES} bytes")
    try:
        text = payload.decode("utf-8-sig").strip("\0 \t\r\n")  # a PLC pads its strings
        if text.startswith(("{", "[", '"')):
            return _named(name, json.loads(text))
    except UnicodeError:
        raise Refused("not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"not valid JSON: {error}") from None
    if name == "recipe" and text:
        return {"number" if text.isdecimal() else "name": text}
    if name == "label":
        return {"label": text}
    if name != "trigger":
        return _named(name, text or {})
    if not text or not text.isprintable():
        raise Refused("a trigger needs a printable part id, or {} for none")
    part_id, *more = text.split(",", 2)
    if len(more) == 2:
        return {"part_id": part_id.rstrip(), "seq": more[0].strip() or None, "label": more[1]}
    return {"part_id": part_id.rstrip(), "seq": more[0]} if more else {"part_id": text}


def _named(name: str, value: object) -> dict[str, Any]:
    if isinstance(value, str) and name in BARE:
        return {BARE[name]: value}
    if not isinstance(value, dict):
        raise Refused("expected a JSON object")
    return value


class Allowance:
    """So many a second, and as many at once."""

    def __init__(self, per_second: float) -> None:
        self._per_second = self._left = per_second
        self._counted_s = time.monotonic()

    def take(self) -> bool:
        now_s = time.monotonic()
        self._left = min(self._per_second, self._left + (now_s - self._counted_s) * self._per_second)
        self._counted_s = now_s
        allowed = self._left >= 1
        self._left -= allowed
        return allowed
