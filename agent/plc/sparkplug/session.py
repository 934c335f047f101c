"""An edge node's connection to the broker, with its death certificate and the `bdSeq` that numbers it."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from depthgate.models.recipe import write_whole

from ...config.plc.mqtt import MqttSettings
from ..mqtt.connection import Connection, Message
from ..mqtt.paho_client import PahoClient
from .payload import SEQ_WRAP, Datatype, encode

log = logging.getLogger(__name__)

BD_SEQ_FILE = "sparkplug-bdseq"  # in the state folder


class Session(Connection):
    """Each CONNECT packet takes the next bdSeq, also after a restart. Its will is the NDEATH that carries it."""

    def __init__(
        self,
        settings: MqttSettings,
        client_id: str,
        topic: Callable[[str], str],
        state_dir: Path,
        on_message: Callable[[MQTTMessage], None],
        on_change: Callable[[str | None], None],
    ) -> None:
        super().__init__(settings, client_id, None, [topic("NCMD")], on_message, on_change)
        self._topic = topic
        self._file = state_dir / BD_SEQ_FILE
        self.bd_seq = self._stored_bd_seq()

    def death(self) -> Message:
        """Of the present connection."""
        return self._death(self.bd_seq)

    def _death(self, bd_seq: int) -> Message:
        return Message(self._topic("NDEATH"), encode({"bdSeq": (Datatype.INT64, bd_seq)}, None, {}), qos=1)

    def _new_client(self) -> PahoClient:
        client = super()._new_client()
        bd_seq = (self.bd_seq + 1) % SEQ_WRAP
        death = self._death(bd_seq)
        client.will_set(death.topic, death.payload, death.qos)
        set_socket_options = client.on_socket_open

        def on_socket_open(*arguments: Any) -> None:
            self._take_bd_seq(bd_seq)  # only now, as an attempt that reaches no broker sends no CONNECT
            if set_socket_options:
                set_socket_options(*arguments)

        client.on_socket_open = on_socket_open
        return client

    def _disconnect(self, client: Client) -> None:
        """Sparkplug 3.0 asks for this reason code. MQTT 3.1.1 has none, and paho leaves it out there."""
        client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))

    def _stored_bd_seq(self) -> int:
        """Without a file, the one before 0."""
        try:
            return int(self._file.read_bytes()) % SEQ_WRAP
        except (OSError, ValueError):
            return SEQ_WRAP - 1

    def _take_bd_seq(self, bd_seq: int) -> None:
        self.bd_seq = bd_seq
        try:
            write_whole(self._file, b"%d" % bd_seq)
        except OSError as error:
            log.warning("Sparkplug's bdSeq cannot be stored: %s", error)
