"""Modbus TCP, for PLCs without MQTT."""

from importlib import import_module

from depthgate.models.errors import InputError

from ...config import StationFile
from ...inspection.port import PlcPort
from ..driver import Driver, Link
from ..listen import probe_port


def _check(config: StationFile) -> None:
    import_module(".link", __name__)  # names the extra, if that is missing
    assert config.modbus
    remote = [network for network in config.modbus.clients if not network.is_loopback]
    if remote and not config.may_signal_other_machines:
        raise InputError(f"modbus.clients: a replay or a simulation needs allow_remote_replay to serve {remote[0]}")


def _open(config: StationFile, port: PlcPort, wait_s: float) -> Link:
    from .link import ModbusLink

    assert config.modbus
    return ModbusLink(port, config.modbus, config.state_dir)


def _probe(config: StationFile) -> str:
    assert config.modbus
    return probe_port(config.modbus.host, config.modbus.port)


DRIVER = Driver(_check, _open, _probe)
