"""The `opcua` section of the station file: the station's own OPC UA server."""

from ipaddress import IPv4Address

from pydantic import Field, IPvAnyAddress, model_validator

from ..section import FilePath, ProtocolSection, Section
from .login import Login


class OwnCertificate(Section):
    """Without these, the station makes a certificate and keeps it in its state folder."""

    cert_file: FilePath | None = Field(None, description="The station's certificate, in PEM or DER")
    key_file: FilePath | None = Field(None, description="Its RSA key, in PEM and without a passphrase")

    @model_validator(mode="after")
    def _come_together(self) -> "OwnCertificate":
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("give both cert_file and key_file, or neither")
        return self


class OpcUaSettings(ProtocolSection, Login, OwnCertificate):
    """The login of the section itself may write."""

    acknowledges_each_result = True

    host: IPvAnyAddress = Field(IPv4Address("127.0.0.1"), description="The address to listen on")
    port: int = Field(4840, ge=1, le=65535)
    reader: Login | None = Field(None, description="A second login, which may only read")

    @property
    def logins(self) -> list[Login]:
        return [login for login in (self, self.reader) if login and login.username]

    @model_validator(mode="after")
    def _has_logins(self) -> "OpcUaSettings":
        if not (self.host.is_loopback or self.logins):
            raise ValueError("beyond loopback, the server needs a username and a password, or a reader")
        if self.reader and self.reader.username in (None, self.username):
            raise ValueError("reader needs a username of its own")
        return self
