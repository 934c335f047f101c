"""How long the broker may have held a command back. A trigger carries no time stamp, so nothing else tells its age."""

import time

from paho.mqtt.client import Client

BURST_S = 0.1  # what a stalled broker held back arrives within this time of its late answer
SLOW_S = 0.05  # an answer that took longer was stalled


class BrokerProbe:
    """Times the answers to an empty unsubscribe, which needs no access rights and which no subscriber sees."""

    def __init__(self) -> None:
        self._sent_s: float | None = None  # while an answer is outstanding
        self._answered_s = 0.0
        self._round_trip_s = 0.0

    def send(self, client: Client, period_s: float) -> None:
        if self._round_trip_s > SLOW_S:  # a quick answer must not replace it before the burst is over
            period_s = max(period_s, BURST_S)
        if self._sent_s is None and time.monotonic() - self._answered_s >= period_s:
            self._sent_s = time.monotonic()
            client.on_unsubscribe = self._on_answer
            client.unsubscribe("depthgate-probe")

    def stalled_s(self) -> float:
        """For how long a message that arrives now may have been held back."""
        now_s, sent_s = time.monotonic(), self._sent_s
        outstanding_s = 0.0 if sent_s is None else now_s - sent_s
        just_answered = now_s - self._answered_s < BURST_S
        return max(outstanding_s, self._round_trip_s) if just_answered else outstanding_s

    def _on_answer(self, *_: object) -> None:
        self._answered_s = time.monotonic()
        self._round_trip_s = 0.0 if self._sent_s is None else self._answered_s - self._sent_s
        self._sent_s = None
