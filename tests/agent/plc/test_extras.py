import importlib
import sys

import pytest

from depthgate.agent.station.links import check_protocols
from depthgate.models.errors import InputError

HERE = {"host": "127.0.0.1"}


@pytest.mark.parametrize(
    ("keys", "module", "package", "extra"),
    [
        ({"modbus": {"clients": ["127.0.0.1"]}}, "modbus.link", "pymodbus.constants", "modbus"),
        ({"sparkplug": {}, "mqtt": {}}, "sparkplug.payload", "google.protobuf", "sparkplug"),
        ({"opcua": {}}, "opcua.variants", "asyncua", "opcua"),
        ({"opcua_client": HERE}, "opcua.variants", "asyncua", "opcua"),
        ({"ethernet_ip": HERE}, "ethernet_ip.tags", "pylogix", "ethernet-ip"),
        ({"s7": HERE | {"db": 1}}, "s7.data_block", "snap7.client", "s7"),
    ],
)
def test_a_missing_extra_is_named(configure, monkeypatch, keys, module, package, extra):
    config = configure(**keys)
    check_protocols(config)
    folder = importlib.import_module(f"depthgate.agent.plc.{module}").__package__
    for name in [name for name in sys.modules if name.startswith(f"{folder}.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        check_protocols(config)
