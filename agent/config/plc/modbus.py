"""The `modbus` section of the station file."""

from ipaddress import IPv4Address

from pydantic import Field, IPvAnyAddress, IPvAnyNetwork

from ..section import ProtocolSection


class ModbusSettings(ProtocolSection):
    acknowledges_each_result = True

    clients: tuple[IPvAnyNetwork, ...] = Field(min_length=1, description="The addresses or networks that may connect")
    host: IPvAnyAddress = Field(IPv4Address("0.0.0.0"), description="The address to listen on")
    port: int = Field(5020, ge=1, le=65535, description="Not the usual 502, which only root may open")
