"""Checking passwords, and remembering who has given one."""

import hashlib
import hmac
import json
import logging
import secrets
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from werkzeug.exceptions import TooManyRequests
from werkzeug.security import check_password_hash

from ..wrong_passwords import WrongPasswords
from .users import ROLES, Role, read_users, write_private

log = logging.getLogger(__name__)

VIEWERS_FILE = "viewers.json"  # in the state folder
MAY_CHANGE_S = 15 * 60  # after the login or the last change, since a panel is left unattended
MAY_VIEW_S = 12 * 3600  # after the last request. A viewer's login has no such end
MAX_SESSIONS = 100


@dataclass
class Session:
    user: str
    role: Role
    password_id: str  # a digest of the password's hash, so that a new password ends the session
    seen_s: float = field(default_factory=time.monotonic)
    changed_s: float = field(default_factory=time.monotonic)

    @property
    def may_change(self) -> bool:
        return self.role != "viewer" and time.monotonic() - self.changed_s < MAY_CHANGE_S

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


class Logins:
    """For any thread. Sessions end with the station, but for those of viewers, so that a wall panel comes back."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._sessions = self._read_viewers()  # by a digest of the token
        self._wrong = WrongPasswords()
        self._key = secrets.token_bytes(32)
        # By hash: a quick digest of the login that matched it, so that a scraper does not cost a scrypt each time.
        self._verified: dict[str, bytes] = {}
        self._lock = threading.Lock()

    @property
    def has_users(self) -> bool:
        return bool(read_users(self._state_dir))

    def check(self, name: str, password: str, address: str) -> Session | None:
        """A session for the right password, and None for a wrong one."""
        users = read_users(self._state_dir)
        # An unknown name is checked against another's hash, so that it takes as long as a known one.
        user = users.get(name) or next(iter(users.values()), None)
        hashed = user.hashed if user else ""
        digest = hmac.digest(self._key, ascii((name, password)).encode(), "sha256")
        with self._lock:
            self._require_few_wrong(name, address)
            verified_before = hmac.compare_digest(self._verified.get(hashed, b""), digest)
            if not (user and (verified_before or check_password_hash(hashed, password)) and name in users):
                self._wrong.add(address, name)
                return None
            self._verified[hashed] = digest
        return Session(name, user.role, _digest(hashed))

    def open(self, session: Session) -> str:
        """Remember a session, and return the token for its cookie."""
        token = secrets.token_urlsafe(32)
        with self._lock:
            if len(self._sessions) >= MAX_SESSIONS:
                longest_idle = min(self._sessions, key=lambda old: self._sessions[old].seen_s)
                del self._sessions[longest_idle]
            self._sessions[_digest(token)] = session
            if session.role == "viewer":
                self._write_viewers()
        return token

    def find(self, token: str) -> Session | None:
        session, now_s = self._sessions.get(_digest(token)), time.monotonic()
        if not session or (session.role != "viewer" and now_s - session.seen_s > MAY_VIEW_S):
            return None
        session.seen_s = now_s
        user = read_users(self._state_dir).get(session.user)
        return session if user and (_digest(user.hashed), user.role) == (session.password_id, session.role) else None

    def close(self, token: str) -> None:
        with self._lock:
            session = self._sessions.pop(_digest(token), None)
            if session and session.role == "viewer":
                self._write_viewers()

    def _require_few_wrong(self, name: str, address: str) -> None:
        if self._wrong.too_many_from(address, name) or self._wrong.too_many_in_all():
            raise TooManyRequests("Too many wrong passwords. Wait a minute.")

    def _read_viewers(self) -> dict[str, Session]:
        try:
            stored = json.loads((self._state_dir / VIEWERS_FILE).read_bytes())
            return {key: Session(str(user), "viewer", password_id) for key, user, password_id in stored}
        except (OSError, ValueError, TypeError):  # they log in again
            return {}

    def _write_viewers(self) -> None:
        viewers = [(key, seen.user, seen.password_id) for key, seen in self._sessions.items() if seen.role == "viewer"]
        try:
            write_private(self._state_dir / VIEWERS_FILE, viewers)
        except OSError as error:
            log.error("the viewers' logins cannot be stored for a restart: %s", error)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
