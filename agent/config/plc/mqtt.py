"""The `mqtt` section of the station file."""

import ipaddress
import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr, TypeAdapter, model_validator

from depthgate.models.errors import InputError

from ..section import FilePath, ProtocolSection, Section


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


class MqttSettings(ProtocolSection):
    host: str = Field("127.0.0.1", pattern=r"^[\w.:%-]+$", max_length=253)
    port: int | None = Field(None, ge=1, le=65535, description="1883, or 8883 with TLS")
    protocol: Literal["auto", "3.1.1", "5"] = "auto"
    qos: int = Field(2, ge=1, le=2, description="Of verdict, reject and result")
    prefix: str = Field("depthgate", pattern=r"^[\w .-]+(/[\w .-]+)*$", max_length=200)
    username: str | None = None
    password: SecretStr | None = None
    password_file: FilePath | None = None
    password_credential: str | None = Field(None, pattern=r"^[\w.-]+$", description="A systemd credential's name")
    tls: Annotated[TlsSettings | None, BeforeValidator(_section_from_flag)] = None
    maps: Literal["rejects", "all", "none"] = "rejects"
    keepalive_s: int = Field(5, ge=1, le=600)

    @model_validator(mode="after")
    def _one_password(self) -> "MqttSettings":
        given = [key for key in (self.password, self.password_file, self.password_credential) if key is not None]
        if len(given) > 1:
            raise ValueError("give only one of password, password_file and password_credential")
        if given and not self.username:
            raise ValueError("a password needs a username")
        return self

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.tls else 1883)

    @property
    def address_text(self) -> str:
        host, port = self.address
        return f"{host}:{port}"

    @property
    def on_this_machine(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def secret(self) -> str | None:
        """The password, from wherever it is kept."""
        if self.password_credential:
            if not (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
                raise InputError(f"mqtt.password_credential: systemd passed no credential {self.password_credential}")
            return _first_line(Path(folder, self.password_credential))
        if self.password_file:
            return _first_line(self.password_file)
        return self.password.get_secret_value() if self.password else None


def _first_line(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readline(65536).rstrip("\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: the password is not UTF-8 text") from None
