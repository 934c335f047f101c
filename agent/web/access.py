"""What every request must pass: the right host name, no other site behind it, and a login where one is needed."""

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
from .users import MAX_PASSWORD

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


class _Credentials(BaseModel):
    user: str = Field(max_length=64)
    password: str = Field(max_length=MAX_PASSWORD)


class AccessControl:
    """Guards every route of the app. In a request that makes a change, `flask.g.user` names who makes it."""

    def __init__(self, app: Flask, config: StationFile) -> None:
        self._is_local = config.web.local
        self._logins = Logins(config.state_dir)
        self._host_names = {"localhost", *config.web.names}
        if not config.web.host.is_loopback:
            hostname = socket.gethostname().lower()
            self._host_names |= {hostname, f"{hostname}.local"}
        self._cookie = f"depthgate-{config.web.port}"  # a browser shares cookies between the ports of a machine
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
        if not session or (is_change and not session.may_change):
            raise Unauthorized("Log in to make a change." if is_change else "Log in to see this station.")
        if is_change:
            g.user = session.user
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
            return self._logins.check(given.username or "", given.password or "", request.remote_addr or "")
        return self._logins.find(request.cookies.get(self._cookie, ""))

    def _describe_session(self) -> dict[str, Any]:
        session = self._session()
        return {
            "user": session.user if session else None,
            "may_view": self._is_local or session is not None,
            "may_change": session is not None and session.may_change,
            "password_is_set": self._logins.has_users,
        }

    def _log_in(self) -> Response:
        given = _Credentials.model_validate_json(request.data)
        if not (session := self._logins.check(given.user, given.password, request.remote_addr or "")):
            raise Unauthorized("Wrong name or password.")
        response = jsonify(user=session.user)
        secure = (request.origin or "").startswith("https:")
        response.set_cookie(self._cookie, self._logins.open(session), httponly=True, samesite="Strict", secure=secure)
        return response

    def _log_out(self) -> Response:
        self._logins.close(request.cookies.get(self._cookie, ""))
        response = jsonify(user=None)
        response.delete_cookie(self._cookie)
        return response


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
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
