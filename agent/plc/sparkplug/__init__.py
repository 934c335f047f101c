"""Sparkplug B, for SCADA. It uses the broker of the `mqtt` section."""

from importlib import import_module

from ...config import StationFile
from ...inspection.port import PlcPort
from ..driver import Driver, Link


def _check(config: StationFile) -> None:
    import_module(".link", __name__)  # names the extra, if that is missing


def _open(config: StationFile, port: PlcPort, wait_s: float) -> Link:
    from .link import SparkplugLink

    assert config.sparkplug
    assert config.mqtt
    return SparkplugLink(port, config.sparkplug, config.mqtt, config.state_dir)


DRIVER = Driver(_check, _open, also_reads=("mqtt",))
