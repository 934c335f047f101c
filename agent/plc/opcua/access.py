"""Who may connect to the station's OPC UA server, and who may write."""

import hashlib
import hmac
import logging
from collections import deque
from typing import Any

from asyncua import Server, ua
from asyncua.crypto.permission_rules import SimpleRoleRuleset, User, UserRole
from asyncua.server.user_managers import UserManager

from depthgate.models.errors import InputError

from ...config.plc.login import Login
from ...config.plc.opcua import OpcUaSettings
from ...wrong_passwords import WrongPasswords
from .certificate import Identity

log = logging.getLogger(__name__)

ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
WRITER, READER = "writer", "reader"  # as the names of users, since the library's roles cannot tell them apart
MAX_KNOWN_CLIENTS = 16  # for each name: the latest that have logged in with it
WRITE_REQUEST = ua.NodeId(ua.Int32(ua.ObjectIds.WriteRequest_Encoding_DefaultBinary))


class Users(UserManager):
    """The library does not say where a login comes from, so clients are told apart by their certificates."""

    def __init__(self, settings: OpcUaSettings) -> None:
        self._settings = settings
        self._wrong = WrongPasswords()
        self._known_clients = {login.username: deque[str](maxlen=MAX_KNOWN_CLIENTS) for login in settings.logins}

    def get_user(
        self, iserver: Any, username: str | None = None, password: str | None = None, certificate: Any = None
    ) -> User | None:
        settings = self._settings
        # The library opens a channel without security even when it offers none. Such a channel has no certificate.
        if not (settings.host.is_loopback or (certificate and username)):
            return None
        if not username:
            return User(UserRole.User, READER if settings.logins else WRITER)
        return self._log_in(hashlib.sha256(certificate or b"").hexdigest(), username, password or "")

    def _log_in(self, client: str, username: str, password: str) -> User | None:
        if self._is_paused(client, username):
            return None
        for login in self._settings.logins:
            if login.username == username and _is_password(login, password):
                self._remember(client, username)
                return User(UserRole.User, WRITER if login is self._settings else READER)
        self._wrong.add(client, username)
        if self._is_paused(client, username):
            log.warning("too many wrong OPC UA passwords: logins as %.64r are paused for client %.8s", username, client)
        return None

    def _remember(self, client: str, username: str) -> None:
        known = self._known_clients[username]
        if client in known:
            known.remove(client)
        known.append(client)

    def _is_paused(self, client: str, username: str) -> bool:
        """The wrong passwords of others must not keep the PLC from connecting again."""
        if client in self._known_clients.get(username, ()):
            return self._wrong.too_many_for_name(client, username)
        return self._wrong.too_many_from(client, username) or self._wrong.too_many_in_all()


class _Rules(SimpleRoleRuleset):
    def check_validity(self, user: User, action_type_id: ua.NodeId, body: Any) -> bool:
        if action_type_id == WRITE_REQUEST and user.name != WRITER:
            return False
        return bool(super().check_validity(user, action_type_id, body))  # type: ignore[no-untyped-call]


async def secure(server: Server, settings: OpcUaSettings, identity: Identity | None) -> None:
    """Offer encryption if there is an identity, and anything less only on loopback."""
    policies, tokens = [], list[type]()
    if identity:
        await server.load_certificate(identity.certificate, "der")
        await server.load_private_key(identity.key, format="der")
        policies += ENCRYPTED
    if settings.logins:
        tokens.append(ua.UserNameIdentityToken)
    if settings.host.is_loopback:
        policies.append(ua.SecurityPolicyType.NoSecurity)
        tokens.append(ua.AnonymousIdentityToken)
    server.set_security_policy(policies, _Rules())  # type: ignore[no-untyped-call]
    server.set_identity_tokens(tokens)


def _is_password(login: Login, given: str) -> bool:
    """The password is read each time, so that a new one needs no restart."""
    try:
        password = login.secret()
    except InputError as error:
        log.error("%s cannot log in: %s", login.username, error)
        return False
    return bool(password) and hmac.compare_digest(given.encode(), str(password).encode())
