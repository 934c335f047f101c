"""The limit on wrong passwords, for the page and for the OPC UA server."""

import time
from collections import deque
from typing import NamedTuple

WITHIN_S = 60.0
MAX_FOR_NAME = 5  # from one client
MAX_BY_CLIENT = 10
MAX_IN_ALL = 30  # on the page, each check takes 32 MB and a tenth of a second from the line


class _Attempt(NamedTuple):
    at_s: float
    client: str
    user: str


class WrongPasswords:
    """The recent ones. A client is whatever tells callers apart, such as an address. For one thread at a time."""

    def __init__(self) -> None:
        self._attempts: deque[_Attempt] = deque(maxlen=MAX_IN_ALL)

    def add(self, client: str, user: str) -> None:
        self._attempts.append(_Attempt(time.monotonic(), client, user))

    def too_many_from(self, client: str, user: str) -> bool:
        return self.too_many_for_name(client, user) or len(self._names_tried_by(client)) >= MAX_BY_CLIENT

    def too_many_for_name(self, client: str, user: str) -> bool:
        return self._names_tried_by(client).count(user) >= MAX_FOR_NAME

    def too_many_in_all(self) -> bool:
        return len(self._recent()) >= MAX_IN_ALL

    def _names_tried_by(self, client: str) -> list[str]:
        return [attempt.user for attempt in self._recent() if attempt.client == client]

    def _recent(self) -> list[_Attempt]:
        now_s = time.monotonic()
        return [attempt for attempt in self._attempts if now_s - attempt.at_s < WITHIN_S]
