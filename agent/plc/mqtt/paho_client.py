"""What a connection needs of paho beyond its own interface: limits, refusals, TLS, and a loop that we turn."""

import select
import socket
import ssl
import sys
import time
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode

from depthgate.models.errors import InputError

from ...config.plc.mqtt import TlsSettings

TICK_S = 0.05
FIRST_FAILURE_CODE = 0x80  # of MQTT 5's reason codes


class PahoClient(Client):
    """paho drops the reason code of a PUBREC, and so takes a QoS 2 message that the broker refused as delivered."""

    on_refused: Callable[[int], None]

    def limit_in_flight(self, count: int) -> None:
        """paho ignores the broker's Receive Maximum, and its own setting is locked by the time that this is known."""
        self._max_inflight_messages = count

    def _handle_pubrec(self) -> MQTTErrorCode:
        packet = self._in_packet["packet"]  # two bytes of message id, and then the reason code
        if len(packet) > 2 and packet[2] >= FIRST_FAILURE_CODE:
            self.on_refused(int.from_bytes(packet[:2], "big"))
        return super()._handle_pubrec()


def tls_context(tls: TlsSettings) -> ssl.SSLContext:
    for path in filter(None, (tls.ca_file, tls.cert_file, tls.key_file)):
        if not path.is_file():
            raise InputError(f"{path}: no such file")
    being_read = tls.ca_file
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            being_read = tls.cert_file
            context.load_cert_chain(tls.cert_file, tls.key_file, password="")  # without one, OpenSSL would prompt
    except OSError as error:
        raise InputError(f"{being_read}: not a PEM certificate, with its unencrypted key if any: {error}") from None
    return context


def turn_off_nagle(_client: Client, _data: Any, sock: Any) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def run_until(client: Client, is_done: Callable[[], bool], timeout_s: float) -> bool:
    give_up_s = time.monotonic() + timeout_s
    while not is_done() and client.socket() and time.monotonic() < give_up_s:
        wait_for_socket(client)
        read_and_write(client)
    return is_done()


def wait_for_socket(client: Client) -> None:
    sock = client.socket()
    if sock is None or (isinstance(sock, ssl.SSLSocket) and sock.pending()):
        return
    poll = select.poll()
    poll.register(sock, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
    poll.poll(TICK_S * 1000)


def read_and_write(client: Client) -> None:
    client.loop_read()
    if client.want_write():
        client.loop_write()
    client.loop_misc()
    # A broker without TCP_NODELAY holds the next trigger until we acknowledge its last packet, which Linux delays.
    if sys.platform == "linux" and isinstance(sock := client.socket(), socket.socket):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
