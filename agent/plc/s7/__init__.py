"""The S7 protocol, for Siemens controllers."""

from importlib import import_module

from ...config import StationFile
from ..block.mirror import PlcMemory
from ..driver import client_driver


def _check(config: StationFile) -> None:
    import_module(".data_block", __name__)  # names the extra, if that is missing


def _connect(config: StationFile) -> PlcMemory:
    from .data_block import DataBlock

    assert config.s7
    return DataBlock(config.s7)


DRIVER = client_driver("s7", _check, _connect)
