"""What every request must pass: the right host name, no other site behind it, and the role that it needs."""

import ipaddress
import socket
import time
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, g, jsonify, request
from pydantic import BaseModel, Field
from werkzeug.exceptions import Forbidden, MisdirectedRequest, Unauthorized, UnsupportedMediaType

from ..config import StationFile
from .logins import Logins, Session
from .users import MAX_PASSWORD, Role

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}
OPEN_TO_ALL = frozenset({"page", "static", "health", "session", "log_in", "log_out"})  # these show nothing of the line
VIEWER_COOKIE_S = 400 * 24 * 3600  # the longest that a browser keeps one
PAGE_HEADER = "X-Requested-With"  # which the page sends


class _Credentials(BaseModel):
    user: str = Field(max_length=64)
    password: str = Field(max_length=MAX_PASSWORD)


class AccessControl:
    """Guards every route of the app. A change needs an operator at least, and `flask.g.who` then names them."""

    def __init__(self, app: Flask, config: StationFile) -> None:
        self._is_local = config.web.local
        self._proxies = config.web.proxies
        self._logins = Logins(config.state_dir)
        self._host_names = {"localhost", *config.web.names}
        if not config.web.host.is_loopback:
            hostname = socket.gethostname().lower()
            self._host_names |= {hostname, f"{hostname}.local"}
        self._cookie = f"depthgate-{config.web.port}"  # a browser shares cookies between the ports of a machine
        # A wall panel's login is apart from that of a person who walks up to it, and is still there after they leave.
        self._viewer_cookie = f"{self._cookie}-viewer"
        app.before_request(self._check_request)
        app.after_request(_with_headers)
        app.add_url_rule("/api/session", "session", self._describe_session)
        app.add_url_rule("/api/login", "log_in", self._log_in, methods=["POST"])
        app.add_url_rule("/api/logout", "log_out", self._log_out, methods=["POST"])

    def _check_request(self) -> None:
        is_change = request.method not in ("GET", "HEAD")
        self._check_host()
        _check_site(is_change)
        if request.endpoint in OPEN_TO_ALL or (self._is_local and not is_change):
            return
        session = self._session()
        if not session:
            raise Unauthorized("Log in to make a change." if is_change else "Log in to see this station.")
        if is_change:
            g.session, g.who = session, f"{session.user} (web)"
            require_role("operator")
            if not session.may_change:
                raise Unauthorized("Log in to make a change.")
            session.changed_s = time.monotonic()

    def _check_host(self) -> None:
        """DNS rebinding needs a name that somebody else controls, so addresses are safe and names must be listed."""
        name = ""
        try:
            name = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
            ipaddress.ip_address(name)
        except ValueError:
            if name not in self._host_names:
                raise MisdirectedRequest("Use the station's address, or add this name to web.names.") from None

    def _session(self) -> Session | None:
        if (given := request.authorization) and given.type == "basic":
            return self._logins.check(given.username or "", given.password or "", self._address())
        tokens = (request.cookies.get(name, "") for name in (self._cookie, self._viewer_cookie))
        return next(filter(None, map(self._logins.find, tokens)), None)

    def _address(self) -> str:
        """The browser's. A proxy adds it to the end of X-Forwarded-For; what stands before that, anyone may send."""
        peer = ipaddress.ip_address(request.remote_addr or "127.0.0.1")
        forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
        return forwarded if forwarded and (peer.is_loopback or peer in self._proxies) else str(peer)

    def _describe_session(self) -> dict[str, Any]:
        session = self._session()
        return {
            "user": session.user if session else None,
            "role": session.role if session else None,
            "may_view": self._is_local or session is not None,
            "may_change": session is not None and session.may_change,
            "password_is_set": self._logins.has_users,
        }

    def _log_in(self) -> Response:
        given = _Credentials.model_validate_json(request.data)
        if not (session := self._logins.check(given.user, given.password, self._address())):
            raise Unauthorized("Wrong name or password.")
        response = jsonify(user=session.user, role=session.role)
        self._logins.close(request.cookies.get(self._cookie, ""))
        name, max_age_s = (self._viewer_cookie, VIEWER_COOKIE_S) if session.role == "viewer" else (self._cookie, None)
        secure = (request.origin or "").startswith("https:")
        response.set_cookie(
            name, self._logins.open(session), max_age_s, httponly=True, samesite="Strict", secure=secure
        )
        return response

    def _log_out(self) -> Response:
        name = self._cookie if self._logins.find(request.cookies.get(self._cookie, "")) else self._viewer_cookie
        self._logins.close(request.cookies.get(name, ""))
        response = jsonify(user=None)
        response.delete_cookie(name)
        return response


def require_role(role: Role) -> None:
    """In a request that makes a change."""
    if not g.session.has_role(role):
        raise Forbidden(f"This needs the login of an {role}.")


def _check_site(is_change: bool) -> None:
    """Another site, or another port of this machine, may link to the page and do nothing else."""
    other_site = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    other_origin = request.origin is not None and request.origin.partition("://")[2] != request.headers["Host"]
    if (other_site or other_origin) and request.endpoint != "page":
        raise Forbidden("Requests from another site are refused.")
    # No form can send this type, and a script elsewhere needs a CORS preflight for it, which we never grant.
    if is_change and request.mimetype != "application/json":
        raise UnsupportedMediaType("Send a change as application/json.")


def _with_headers(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers.setdefault("Cache-Control", "no-store")
    if response.status_code == Unauthorized.code:
        # Asked for Basic, a browser would open a login box of its own over the page's.
        scheme = "Cookie" if PAGE_HEADER in request.headers else "Basic"
        response.headers["WWW-Authenticate"] = f'{scheme} realm="depthgate", charset="UTF-8"'
    return response
