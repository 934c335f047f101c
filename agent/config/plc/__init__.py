"""The sections of the station file that turn on a PLC protocol."""

from typing import Annotated

from pydantic import AfterValidator, Field

from ..section import ProtocolSection, Section
from .clients import EthernetIpSettings, OpcUaClientSettings, S7Settings
from .modbus import ModbusSettings
from .mqtt import MqttSettings
from .opcua import OpcUaSettings
from .sparkplug import SparkplugSettings


class ProtocolSections(Section):
    """A field for each protocol, under the protocol's name. None turns it off."""

    mqtt: MqttSettings | None = Field(default_factory=MqttSettings)
    modbus: ModbusSettings | None = None
    sparkplug: SparkplugSettings | None = None
    opcua: OpcUaSettings | None = None
    opcua_client: OpcUaClientSettings | None = None
    ethernet_ip: EthernetIpSettings | None = None
    s7: S7Settings | None = None

    def protocol(self, name: str) -> ProtocolSection | None:
        section: ProtocolSection | None = getattr(self, name)
        return section


PROTOCOL_NAMES = tuple(ProtocolSections.model_fields)


def _known_protocol(name: str) -> str:
    if name not in PROTOCOL_NAMES:
        raise ValueError(f"expected one of {', '.join(PROTOCOL_NAMES)}")
    return name


ProtocolName = Annotated[str, AfterValidator(_known_protocol)]
