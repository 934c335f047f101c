"""How long the broker may have held a command back. A trigger carries no clock, so this is all that dates it."""

import time

from paho.mqtt.client import Client

BURST_S = 0.1  # what a broker held back comes just before or after its late answer


class Probe:
    """Times the answers to an empty unsubscribe, which needs no access rights and which no subscriber sees."""

    def __init__(self) -> None:
        self._sent_s: float | None = None
        self._took_s = self._answered_s = 0.0

    def send(self, client: Client, every_s: float) -> None:
        if self._sent_s is None and time.monotonic() - self._answered_s >= max(
            every_s, BURST_S * (self._took_s > 0.05)
        ):
            self._sent_s = time.monotonic()
            client.on_unsubscribe = self._answered
            client.unsubscribe("depthgate-probe")

    def stalled_s(self) -> float:
        now_s, sent_s = time.monotonic(), self._sent_s
        return max(now_s - (sent_s or now_s), self._took_s * (now_s - self._answered_s < BURST_S))

    def _answered(self, *_: object) -> None:
        self._answered_s = time.monotonic()
        self._took_s, self._sent_s = self._answered_s - (self._sent_s or self._answered_s), None
