"""The sections of the station file for the record, Modbus and Sparkplug."""

from ipaddress import IPv4Address
from typing import Annotated

from pydantic import Field, IPvAnyAddress, IPvAnyNetwork

from .section import Section

# One level of a Sparkplug topic
SparkplugId = Annotated[str, Field(pattern=r"^[^/+#\x00-\x1f]+$", max_length=64)]


class RecordSettings(Section):
    quota_mb: float = Field(10_000, ge=1, description="The most that frames and results take together")
    min_free_mb: float = Field(500, ge=0, description="Old frames are deleted to keep this much of the disk free")
    pass_every: int = Field(100, ge=0, description="Keep the frame of one pass in this many; 0 keeps none")
    fault_every_s: float = Field(10, ge=0, description="Keep one frame of each kind of fault in this many seconds")


class ModbusSettings(Section):
    clients: tuple[IPvAnyNetwork, ...] = Field(min_length=1, description="The addresses or networks that may connect")
    host: IPvAnyAddress = Field(IPv4Address("0.0.0.0"), description="The address to listen on")
    # Not 502, which only root may open.
    port: int = Field(5020, ge=1, le=65535)


class SparkplugSettings(Section):
    group: SparkplugId = Field("depthgate", description="The group id")
    node: SparkplugId | None = Field(None, description="The edge node id; the station's name unless given")
