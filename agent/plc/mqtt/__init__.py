"""MQTT: verdicts, status and heartbeat out, and commands in."""

from depthgate.models.errors import InputError

from ...config import StationFile
from ...inspection.port import PlcPort
from ..driver import Driver, Link
from .link import MqttLink
from .paho_client import tls_context


def _check(config: StationFile) -> None:
    mqtt = config.mqtt
    assert mqtt
    if not (config.may_signal_other_machines or mqtt.on_this_machine):
        raise InputError(f"mqtt.host: a replay or a simulation needs allow_remote_replay to signal to {mqtt.host}")
    mqtt.secret()  # raises if its file cannot be read
    if mqtt.tls:
        tls_context(mqtt.tls)


def _open(config: StationFile, port: PlcPort, wait_s: float) -> Link:
    assert config.mqtt
    link = MqttLink(port, config.mqtt)
    link.wait_for_broker(wait_s)
    return link


DRIVER = Driver(_check, _open)
