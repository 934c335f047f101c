"""A connection to the broker that never sends a message late.

paho keeps what it could not send and delivers it after a reconnect, however old. So each attempt here has a new
client, and a connection that leaves a message unconfirmed past its time is reset, with all that it holds.
"""

import logging
import math
import select
import socket
import ssl
import struct
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from depthgate.models.errors import InputError

from ...config.plc.mqtt import MqttSettings, TlsSettings
from .probe import Probe

log = logging.getLogger(__name__)

RETRY_S = 0.5
CONNECT_S = 3.0
TICK_S = 0.05
MIN_CONFIRM_S = 0.1  # a message sent just in time still needs its round trip
MAX_UNCONFIRMED = 1000


@dataclass(frozen=True)
class Message:
    topic: str
    payload: str | bytes
    qos: int = 0
    retain: bool = False
    send_by_s: float = math.inf  # on time.monotonic
    confirmed: Callable[[bool], None] | None = None  # with QoS 1 or 2: told whether the broker took it
    needs_listener: bool = False  # it counts as not taken when the broker says, as MQTT 5 can, that nobody got it


class _Client(Client):
    """paho drops the reason code of a PUBREC, and so takes a QoS 2 message that the broker refused as delivered."""

    on_refused: Callable[[int], None]

    def _handle_pubrec(self) -> MQTTErrorCode:
        packet = self._in_packet["packet"]
        if len(packet) > 2 and packet[2] >= 0x80:
            self.on_refused(int.from_bytes(packet[:2], "big"))
        return super()._handle_pubrec()


def tls_context(tls: TlsSettings) -> ssl.SSLContext:
    for path in filter(None, (tls.ca_file, tls.cert_file, tls.key_file)):
        if not path.is_file():
            raise InputError(f"{path}: no such file")
    reading = tls.ca_file
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if reading := tls.cert_file:
            context.load_cert_chain(tls.cert_file, tls.key_file, password="")  # without one, OpenSSL would prompt
    except OSError as error:
        raise InputError(f"{reading}: not a PEM certificate, with its unencrypted key if any: {error}") from None
    return context


class Connection:
    """Runs paho's network calls on one thread, except that `send` writes at once from the caller's.

    Callbacks come on that thread with no lock held.
    """

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        will: Message | None = None,
        subscriptions: Sequence[str] = (),
        on_message: Callable[[MQTTMessage], None] = lambda message: None,
        on_change: Callable[[str | None], None] = lambda trouble: None,  # None when it has connected
    ) -> None:
        self._settings, self._client_id, self._will, self._subscriptions = settings, client_id, will, subscriptions
        self._on_message, self._on_change = on_message, on_change
        self._version_5 = settings.protocol != "3.1.1"
        self._has_connected = False
        self._lock = threading.Condition()
        self._client: Client | None = None  # while connected
        self._unconfirmed: dict[int, tuple[float, Message]] = {}  # by message id: the time limit, and the message
        self._subscribing: dict[int | None, str] = {}  # topics, by message id
        self._calls: list[Callable[[], None]] = []
        self.refused: frozenset[str] = frozenset()  # topics that the broker does not let us write, or read
        self.probe = Probe()
        self._closing = threading.Event()
        self.tried = threading.Event()  # the first attempt has ended, either way
        self._thread = threading.Thread(target=self._stay_connected, name="mqtt", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def connected(self) -> bool:
        return self._client is not None

    def send(self, message: Message) -> bool:
        """Never blocks. False when the message was dropped."""
        with self._lock:
            client, now_s = self._client, time.monotonic()
            if client is None or now_s > message.send_by_s or len(self._unconfirmed) >= MAX_UNCONFIRMED:
                return False
            if client.want_write() and not message.qos:  # the socket is full, and paho's queue has no bound
                return False
            mid = client.publish(message.topic, message.payload, message.qos, message.retain).mid
            if message.qos:
                self._unconfirmed[mid] = max(message.send_by_s, now_s + MIN_CONFIRM_S), message
            return True

    def ask_after_broker(self, every_s: float) -> None:
        """Keeps `probe` up to date."""
        with self._lock:
            if self._client:
                self.probe.send(self._client, every_s)

    def drained(self, timeout_s: float) -> bool:
        """Wait until every message is confirmed or given up."""
        with self._lock:
            return self._lock.wait_for(lambda: not self._unconfirmed, timeout_s)

    def close(self) -> None:
        self.drained(1.0)
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(0.5)

    def _stay_connected(self) -> None:
        while not self._closing.is_set():
            client, began_s = self._new_client(), time.monotonic()
            try:
                if not self._greet(client):
                    continue
                self._serve(client)
            except Exception as error:  # whatever went wrong, this thread must live to reconnect
                self._drop(client)
                self._calls.append(lambda why=str(error): self._on_change(why))  # type: ignore[misc]
                self._call_back()
                self.tried.set()
                self._closing.wait(began_s + RETRY_S - time.monotonic())

    def _new_client(self) -> Client:
        protocol = MQTTv5 if self._version_5 else MQTTv311
        client = _Client(CallbackAPIVersion.VERSION2, self._client_id, protocol=protocol, reconnect_on_failure=False)
        client.connect_timeout = CONNECT_S
        if will := self._will:
            client.will_set(will.topic, will.payload, will.qos, will.retain)
        client.on_socket_open = _no_delay
        client.on_message = lambda _, __, message: self._calls.append(lambda: self._on_message(message))
        client.on_publish = lambda _, __, mid, reason, ___: self._hear(mid, reason.is_failure, bool(reason.value))
        client.on_refused = lambda mid: self._hear(mid, refused=True)
        client.on_subscribe = lambda _, __, mid, reasons, ___: self._note(self._subscribing[mid], reasons[0].is_failure)
        return client

    def _greet(self, client: Client) -> bool:
        """False when the broker speaks only MQTT 3.1.1, which is to be tried next."""
        answers: list[ReasonCode] = []
        client.on_connect = lambda _, __, ___, reason, ____: answers.append(reason)
        # Read for each attempt, so that a renewed password or certificate needs no restart.
        client.username_pw_set(self._settings.username, self._settings.secret())
        if self._settings.tls:
            client.tls_set_context(tls_context(self._settings.tls))
        client.connect(*self._settings.address, self._settings.keepalive_s)
        give_up_s = time.monotonic() + CONNECT_S
        while not answers and client.socket() and time.monotonic() < give_up_s:
            _wait(client)
            _exchange(client)
        # Some older brokers refuse version 5 by name; others, such as amqtt, misread it and say nothing.
        other_version = answers[0] == "Unsupported protocol version" if answers else not self._has_connected
        if other_version and self._settings.protocol == "auto":
            self._version_5 = not self._version_5
            if not self._version_5:
                self._drop(client)
                return False
        if not answers or answers[0].is_failure:
            raise ConnectionError(f"the broker refused: {answers[0]}" if answers else "the broker does not answer")
        return True

    def _serve(self, client: Client) -> None:
        self.refused, self._subscribing, self.probe = frozenset(), {}, Probe()
        for topic in self._subscriptions:
            # Only version 5 can tell that a message was published retained while we were listening.
            as_published = SubscribeOptions(1, retainAsPublished=topic.endswith("+"))
            self._subscribing[client.subscribe((topic, as_published) if self._version_5 else (topic, 1))[1]] = topic
        self._client, self._has_connected = client, True
        self._calls.append(lambda: self._on_change(None))
        while not self._closing.is_set():
            self._call_back()
            self.tried.set()
            _wait(client)
            with self._lock:
                if any(limit_s < time.monotonic() for limit_s, _ in self._unconfirmed.values()):
                    raise TimeoutError("the broker did not take a message in time")
                _exchange(client)
                if not client.socket():
                    raise ConnectionError("the connection was lost")
        with self._lock:
            if not self._unconfirmed:
                client.disconnect()
            self._drop(client)
        self._call_back()

    def _hear(self, mid: int, refused: bool, unheard: bool = False) -> None:
        if mid in self._unconfirmed:
            _, message = self._unconfirmed[mid]
            self._note(message.topic, refused)
            self._confirm(mid, not refused and not (unheard and message.needs_listener))

    def _note(self, topic: str, refused: bool) -> None:
        self.refused = self.refused | {topic} if refused else self.refused - {topic}

    def _confirm(self, mid: int, taken: bool) -> None:
        _, message = self._unconfirmed.pop(mid, (0, None))
        if message and (confirmed := message.confirmed):
            self._calls.append(lambda: confirmed(taken))
        if message and not self._unconfirmed:
            self._lock.notify_all()

    def _drop(self, client: Client) -> None:
        with self._lock:
            self._client = None
            if isinstance(link := client.socket(), socket.socket):
                with suppress(OSError):  # a reset also throws away what the kernel has not sent yet
                    link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                link.close()
            for mid in list(self._unconfirmed):
                self._confirm(mid, False)

    def _call_back(self) -> None:
        calls, self._calls = self._calls, []
        for call in calls:
            try:
                call()
            except Exception:
                log.exception("an MQTT callback failed")


def _no_delay(client: Client, userdata: Any, link: Any) -> None:
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _wait(client: Client) -> None:
    link = client.socket()
    if link and not (isinstance(link, ssl.SSLSocket) and link.pending()):
        poll = select.poll()
        poll.register(link, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
        poll.poll(TICK_S * 1000)


def _exchange(client: Client) -> None:
    client.loop_read()
    if client.want_write():
        client.loop_write()
    client.loop_misc()
    # A broker without TCP_NODELAY holds the next trigger until we acknowledge its last packet, which Linux delays.
    if sys.platform == "linux" and isinstance(link := client.socket(), socket.socket):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
