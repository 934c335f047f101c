"""The `mqtt` section of the station file."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from ..section import FilePath, ProtocolSection, Section
from .login import Host, Login, is_loopback


class TlsSettings(Section):
    ca_file: FilePath | None = Field(None, description="Who signed the broker's certificate; else the system's list")
    cert_file: FilePath | None = Field(None, description="This station's client certificate")
    key_file: FilePath | None = Field(None, description="Its private key, without a passphrase")

    @model_validator(mode="after")
    def _key_has_certificate(self) -> "TlsSettings":
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


def _section_from_flag(value: object) -> object:
    """`tls: true` means the section's defaults, which trust the system's certificate authorities."""
    if isinstance(value, str | bool):
        return {} if TypeAdapter(bool).validate_python(value) else None
    return value


class MqttSettings(ProtocolSection, Login):
    host: Host = "127.0.0.1"
    port: int | None = Field(None, ge=1, le=65535, description="1883, or 8883 with TLS")
    protocol: Literal["auto", "3.1.1", "5"] = "auto"
    qos: int = Field(2, ge=1, le=2, description="Of verdict, reject and result")
    prefix: str = Field("depthgate", pattern=r"^[\w .-]+(/[\w .-]+)*$", max_length=200)
    client_id: str | None = Field(None, pattern=r"^[\w.:@-]+$", max_length=100, description="Else a random one")
    tls: Annotated[TlsSettings | None, BeforeValidator(_section_from_flag)] = None
    maps: Literal["rejects", "all", "none"] = "rejects"
    keepalive_s: int = Field(5, ge=1, le=600)

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.tls else 1883)

    @property
    def address_text(self) -> str:
        host, port = self.address
        return f"{host}:{port}"

    @property
    def on_this_machine(self) -> bool:
        return is_loopback(self.host)
