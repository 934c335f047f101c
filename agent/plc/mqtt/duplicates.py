"""Detecting a second station with our name, from what it publishes on our `status` topic."""

import json
import time

from paho.mqtt.client import MQTTMessage

STATUS_S = 5.0  # every station sends its status at least this often
GONE_AFTER_S = 3 * STATUS_S
MIN_TAKEOVERS = 3  # a start finds an earlier run's status, and a broker that restarts may bring that back once
MAX_STATUS_BYTES = 1 << 16


class DuplicateDetector:
    def __init__(self, instance: str) -> None:
        self._instance = instance
        self._last_heard_s: dict[str, float] = {}  # by instance; replaced and never changed, as two threads read it
        self._takeovers_s: tuple[float, ...] = ()  # when we last connected and found the status of another

    @property
    def found(self) -> bool:
        since_s = time.monotonic() - GONE_AFTER_S
        return bool(self._still_there()) or sum(at_s > since_s for at_s in self._takeovers_s) == MIN_TAKEOVERS

    def on_status(self, message: MQTTMessage) -> bool:
        """Returns whether to send our own status now: for a newcomer to hear, or to replace a retained `offline`."""
        if len(message.payload) > MAX_STATUS_BYTES:  # no station's
            return False
        try:
            status = json.loads(message.payload)
            instance, state = str(status["instance"]), status["state"]
        except (ValueError, TypeError, KeyError, RecursionError):
            return False
        if message.retain:
            # Two stations with one client id are never connected together, so each sees only what the other left.
            if instance != self._instance:
                self._takeovers_s = (*self._takeovers_s, time.monotonic())[-MIN_TAKEOVERS:]
            return False
        others = self._still_there()
        was_known = others.pop(instance, None) is not None
        if state in ("stopped", "offline"):  # the other's last message, or the will of our own old connection
            self._last_heard_s = others
            return True
        if instance == self._instance:
            return False
        self._last_heard_s = others | {instance: time.monotonic()}
        return not was_known

    def _still_there(self) -> dict[str, float]:
        since_s = time.monotonic() - GONE_AFTER_S
        return {instance: heard_s for instance, heard_s in self._last_heard_s.items() if heard_s > since_s}
