"""The sections of the links on which the station is a client of the PLC: `ethernet_ip`, `s7` and `opcua_client`."""

from typing import Annotated

from pydantic import Field, field_validator, model_validator

from ..section import FilePath, ProtocolSection
from .login import Host, Login, is_loopback
from .opcua import OwnCertificate

Port = Annotated[int, Field(ge=1, le=65535)]
TagName = Annotated[str, Field(pattern=r"^(Program:\w+\.)?[A-Za-z_]\w*$", max_length=100)]


class ClientSettings(ProtocolSection):
    acknowledges_each_result = True

    host: Host = Field(description="The PLC's address")
    port: Port
    poll_ms: float = Field(2, ge=0.5, le=1000, description="The pause between two reads of the command block")

    @property
    def address_text(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def on_this_machine(self) -> bool:
        return is_loopback(self.host)


class EthernetIpSettings(ClientSettings):
    port: Port = 44818
    slot: int = Field(0, ge=0, le=255, description="The controller's, in its chassis")
    command_tag: TagName = "DepthgateCommand"
    status_tag: TagName = "DepthgateStatus"

    @model_validator(mode="after")
    def _tags_differ(self) -> "EthernetIpSettings":
        if self.command_tag.lower() == self.status_tag.lower():
            raise ValueError("command_tag and status_tag must be two tags")
        return self


class S7Settings(ClientSettings):
    port: Port = 102
    rack: int = Field(0, ge=0, le=7)
    slot: int = Field(1, ge=0, le=31, description="1 for an S7-1200 or S7-1500, and usually 2 for an S7-300")
    db: int = Field(ge=1, le=65535, description="The number of the data block")


class OpcUaClientSettings(ClientSettings, Login, OwnCertificate):
    port: Port = 4840
    nodes: str = Field('ns=3;s="Depthgate"."{block}"."{field}"', pattern=r"^ns=\d{1,5};s=.+$", max_length=300)
    encrypt: bool | None = Field(None, description="True unless the PLC is on this machine")
    server_cert_file: FilePath | None = Field(None, description="The PLC's certificate, by which it is known")

    @property
    def is_encrypted(self) -> bool:
        if self.encrypt is None:
            return self.server_cert_file is not None or not self.on_this_machine
        return self.encrypt

    @field_validator("nodes")
    @classmethod
    def _names_each_field(cls, nodes: str) -> str:
        if "{field}" not in nodes:
            raise ValueError("must hold {field}, which stands for each field's name")
        return nodes

    @model_validator(mode="after")
    def _is_secure(self) -> "OpcUaClientSettings":
        if self.is_encrypted and not self.server_cert_file:
            raise ValueError("give the PLC's certificate as server_cert_file, or set encrypt to false")
        if self.username and not (self.is_encrypted or self.on_this_machine):
            raise ValueError("a login on another machine needs encryption")
        return self
