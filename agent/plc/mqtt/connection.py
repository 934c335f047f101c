"""A connection to the broker that never sends a message late.

paho keeps what it could not send and delivers it after a reconnect, however old. So each attempt here has a new
client, and a connection that leaves a message unconfirmed past its time is reset, with all that it holds.
"""

import logging
import math
import socket
import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from ...config.plc.mqtt import MqttSettings
from .paho_client import PahoClient, read_and_write, run_until, tls_context, turn_off_nagle, wait_for_socket
from .probe import BrokerProbe

log = logging.getLogger(__name__)

RETRY_S = 0.5
CONNECT_S = 3.0
DRAIN_S = 1.0
MIN_CONFIRM_S = 0.1  # a message sent just in time still needs its round trip
MAX_UNCONFIRMED = 1000
MAX_IN_FLIGHT = 20  # messages; fewer if the broker says so
MAX_IN_FLIGHT_UNTOLD = 10  # MQTT 3.1.1 cannot tell the broker's limit, and this is HiveMQ's
QOS_TRIAL_S = 1.0


@dataclass(frozen=True)
class Message:
    topic: str
    payload: str | bytes
    qos: int = 0
    retain: bool = False
    send_by_s: float = math.inf  # on time.monotonic
    on_confirmed: Callable[[bool], None] | None = None  # with QoS 1 or 2: told whether the broker took it
    needs_subscriber: bool = False  # it counts as not taken when the broker says, as MQTT 5 can, that nobody got it


class _Unconfirmed(NamedTuple):
    message: Message
    confirm_by_s: float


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
        qos_trial_topic: str | None = None,  # on which to find out whether an MQTT 3.1.1 broker has QoS 2
    ) -> None:
        self.refused_topics: frozenset[str] = frozenset()  # that the broker does not let us write, or read
        self.probe = BrokerProbe()
        self.first_attempt_over = threading.Event()
        self._settings = settings
        self._client_id = client_id
        self._will = will
        self._subscriptions = subscriptions
        self._on_message = on_message
        self._on_change = on_change
        self._qos_trial_topic = qos_trial_topic
        self._max_qos = 2
        self._use_version_5 = settings.protocol != "3.1.1"
        self._has_ever_connected = False
        self._lock = threading.Condition()
        self._client: Client | None = None  # while connected
        self._unconfirmed: dict[int, _Unconfirmed] = {}  # by message id
        self._subscribing: dict[int | None, str] = {}  # topics, by message id
        self._callbacks: list[Callable[[], None]] = []  # queued under the lock, to be run outside it
        self._closing = threading.Event()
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
            if client.want_write() and message.qos == 0:  # the socket is full, and paho's queue has no bound
                return False
            qos = min(message.qos, self._max_qos)
            message_id = client.publish(message.topic, message.payload, qos, message.retain).mid
            if message.qos > 0:
                self._unconfirmed[message_id] = _Unconfirmed(message, max(message.send_by_s, now_s + MIN_CONFIRM_S))
            return True

    def probe_broker(self, period_s: float) -> None:
        """Call this often, to keep `probe` up to date."""
        with self._lock:
            if self._client:
                self.probe.send(self._client, period_s)

    def drain(self) -> None:
        """Wait a moment for every message to be confirmed or given up."""
        with self._lock:
            self._lock.wait_for(lambda: not self._unconfirmed, DRAIN_S)

    def close(self) -> None:
        self.drain()
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(RETRY_S)

    def _stay_connected(self) -> None:
        while not self._closing.is_set():
            client, began_s = self._new_client(), time.monotonic()
            try:
                if self._connect(client):
                    self._serve(client)
            except Exception as error:  # whatever went wrong, this thread must live to reconnect
                self._reset(client)
                self._max_qos = 2  # the broker may have been replaced
                self._callbacks.append(partial(self._on_change, str(error) or type(error).__name__))
                self._run_callbacks()
                self.first_attempt_over.set()
                self._closing.wait(began_s + RETRY_S - time.monotonic())

    def _new_client(self) -> PahoClient:
        protocol = MQTTv5 if self._use_version_5 else MQTTv311
        client = PahoClient(CallbackAPIVersion.VERSION2, self._client_id, protocol=protocol, reconnect_on_failure=False)
        client.connect_timeout = CONNECT_S
        if will := self._will:
            client.will_set(will.topic, will.payload, will.qos, will.retain)
        client.on_socket_open = turn_off_nagle
        client.on_message = self._paho_message
        client.on_publish = self._paho_publish
        client.on_subscribe = self._paho_subscribe
        client.on_refused = partial(self._on_broker_answer, refused=True, no_subscriber=False)
        return client

    def _connect(self, client: PahoClient) -> bool:
        """False when the broker may lack MQTT 5 or QoS 2, so that it is to be tried again at once without."""
        answers: list[tuple[ReasonCode, Properties | None]] = []
        client.on_connect = lambda _client, _data, _flags, reason, properties: answers.append((reason, properties))
        # Read for each attempt, so that a renewed password or certificate needs no restart.
        client.username_pw_set(self._settings.username, self._settings.secret())
        if self._settings.tls:
            client.tls_set_context(tls_context(self._settings.tls))
        client.connect(*self._settings.address, self._settings.keepalive_s)
        run_until(client, lambda: bool(answers), CONNECT_S)
        reason, properties = answers[0] if answers else (None, None)

        # Some older brokers refuse version 5 by name; others, such as amqtt, misread it and say nothing.
        wrong_version = reason == "Unsupported protocol version" if answers else not self._has_ever_connected
        if wrong_version and self._settings.protocol == "auto":
            self._use_version_5 = not self._use_version_5
            if not self._use_version_5:
                self._reset(client)
                return False
        if reason is None:
            raise ConnectionError("the broker does not answer")
        if reason.is_failure:
            raise ConnectionError(f"the broker refused: {reason}")
        return self._adopt_limits(client, properties)

    def _adopt_limits(self, client: PahoClient, properties: Properties | None) -> bool:
        """Keep to what the broker can take. False if finding that out has cost the connection."""
        if self._use_version_5:
            client.limit_in_flight(min(getattr(properties, "ReceiveMaximum", MAX_IN_FLIGHT), MAX_IN_FLIGHT))
            self._max_qos = getattr(properties, "MaximumQoS", 2)
            return True
        client.limit_in_flight(MAX_IN_FLIGHT_UNTOLD)
        if self._qos_trial_topic and self._max_qos == 2:
            trial = client.publish(self._qos_trial_topic, qos=2)
            if not run_until(client, trial.is_published, QOS_TRIAL_S):  # such a broker hangs up, or says nothing
                self._max_qos = 1
                self._reset(client)
                return False
        return True

    def _disconnect(self, client: Client) -> None:
        client.disconnect()

    def _serve(self, client: Client) -> None:
        if self._qos_trial_topic and self._max_qos < 2:
            log.warning("%s has no QoS 2, so verdicts go out at QoS 1", self._settings.address_text)
        self.refused_topics = frozenset()
        self.probe = BrokerProbe()
        self._subscribe(client)
        self._client = client
        self._has_ever_connected = True
        self._callbacks.append(partial(self._on_change, None))
        while not self._closing.is_set():
            self._run_callbacks()
            self.first_attempt_over.set()
            wait_for_socket(client)
            with self._lock:
                if any(sent.confirm_by_s < time.monotonic() for sent in self._unconfirmed.values()):
                    raise TimeoutError("the broker did not take a message in time")
                read_and_write(client)
                if not client.socket():
                    raise ConnectionError("the connection was lost")
        with self._lock:
            if not self._unconfirmed:
                self._disconnect(client)
            self._reset(client)
        self._run_callbacks()

    def _subscribe(self, client: Client) -> None:
        self._subscribing = {}
        for topic in self._subscriptions:
            # Only version 5 can tell that a command was published retained while we were listening.
            options = SubscribeOptions(qos=1, retainAsPublished=topic.endswith("+"))
            _, message_id = client.subscribe((topic, options) if self._use_version_5 else (topic, 1))
            self._subscribing[message_id] = topic

    def _paho_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        self._callbacks.append(partial(self._on_message, message))

    def _paho_publish(self, _client: Client, _data: Any, message_id: int, reason: ReasonCode, _properties: Any) -> None:
        self._on_broker_answer(message_id, refused=reason.is_failure, no_subscriber=reason.value != 0)

    def _paho_subscribe(self, _client: Client, _data: Any, message_id: int, reasons: list[ReasonCode], _: Any) -> None:
        self._note_access(self._subscribing[message_id], refused=reasons[0].is_failure)

    def _on_broker_answer(self, message_id: int, refused: bool, no_subscriber: bool) -> None:
        if sent := self._unconfirmed.get(message_id):
            self._note_access(sent.message.topic, refused)
            self._confirm(message_id, taken=not (refused or (no_subscriber and sent.message.needs_subscriber)))

    def _note_access(self, topic: str, refused: bool) -> None:
        self.refused_topics = self.refused_topics | {topic} if refused else self.refused_topics - {topic}

    def _confirm(self, message_id: int, taken: bool) -> None:
        message = self._unconfirmed.pop(message_id).message
        if message.on_confirmed:
            self._callbacks.append(partial(message.on_confirmed, taken))
        if not self._unconfirmed:
            self._lock.notify_all()

    def _reset(self, client: Client) -> None:
        """Close the socket, and give up every message that is not confirmed."""
        with self._lock:
            self._client = None
            if isinstance(sock := client.socket(), socket.socket):
                with suppress(OSError):  # a TCP reset also throws away what the kernel has not sent yet
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                sock.close()
            for message_id in list(self._unconfirmed):
                self._confirm(message_id, taken=False)

    def _run_callbacks(self) -> None:
        callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            try:
                callback()
            except Exception:
                log.exception("an MQTT callback failed")
