"""EtherNet/IP, for Allen-Bradley Logix controllers."""

from importlib import import_module

from ...config import StationFile
from ..block.mirror import PlcMemory
from ..driver import client_driver


def _check(config: StationFile) -> None:
    import_module(".tags", __name__)  # names the extra, if that is missing


def _connect(config: StationFile) -> PlcMemory:
    from .tags import Tags

    assert config.ethernet_ip
    return Tags(config.ethernet_ip)


DRIVER = client_driver("ethernet_ip", _check, _connect)
