"""Checking passwords, and remembering who has given one."""

import hmac
import secrets
import threading
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from werkzeug.exceptions import TooManyRequests
from werkzeug.security import check_password_hash

from .users import read_users

MAY_CHANGE_S = 15 * 60  # after the login or the last change, since a panel is left unattended
MAY_VIEW_S = 12 * 3600  # after the last request
MAX_SESSIONS = 100
WRONG_WITHIN_S = 60.0
MAX_WRONG_BY_ADDRESS = 5
MAX_WRONG = 20  # from all addresses; each check takes 32 MB and a tenth of a second from the line


@dataclass
class Session:
    user: str
    hashed: str  # a new password ends the session
    seen_s: float
    changed_s: float

    @property
    def may_change(self) -> bool:
        return time.monotonic() - self.changed_s < MAY_CHANGE_S


class Logins:
    """For any thread. Sessions end with the station."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._sessions: dict[str, Session] = {}
        self._wrong: deque[tuple[float, str]] = deque(maxlen=MAX_WRONG)  # when, and from where
        self._key = secrets.token_bytes(32)
        # By hash: a quick digest of the login that matched it, so that a scraper does not cost a scrypt each time.
        self._verified: dict[str, bytes] = {}
        self._lock = threading.Lock()

    @property
    def has_users(self) -> bool:
        return bool(read_users(self._state_dir))

    def check(self, user: str, password: str, address: str) -> Session | None:
        """A session for the right password, and None for a wrong one."""
        users, now_s = read_users(self._state_dir), time.monotonic()
        # An unknown name is checked against another's hash, so that it takes as long as a known one.
        hashed = users.get(user) or next(iter(users.values()), "")
        digest = hmac.digest(self._key, ascii((user, password)).encode(), "sha256")
        with self._lock:
            wrong_from = [origin for at_s, origin in self._wrong if now_s - at_s < WRONG_WITHIN_S]
            if wrong_from.count(address) >= MAX_WRONG_BY_ADDRESS or len(wrong_from) >= MAX_WRONG:
                raise TooManyRequests("Too many wrong passwords. Wait a minute.")
            verified_before = hmac.compare_digest(self._verified.get(hashed, b""), digest)
            if not (verified_before or (check_password_hash(hashed, password) and user in users)):
                self._wrong.append((now_s, address))
                return None
            self._verified[hashed] = digest
        return Session(user, hashed, now_s, now_s)

    def open(self, session: Session) -> str:
        """Remember a session, and return the token for its cookie."""
        token = secrets.token_urlsafe(32)
        with self._lock:
            if len(self._sessions) >= MAX_SESSIONS:
                longest_idle = min(self._sessions, key=lambda old: self._sessions[old].seen_s)
                del self._sessions[longest_idle]
            self._sessions[token] = session
        return token

    def find(self, token: str) -> Session | None:
        session, now_s = self._sessions.get(token), time.monotonic()
        if not session or now_s - session.seen_s > MAY_VIEW_S:
            return None
        session.seen_s = now_s
        return session if read_users(self._state_dir).get(session.user) == session.hashed else None

    def close(self, token: str) -> None:
        with self._lock:
            self._sessions.pop(token, None)
