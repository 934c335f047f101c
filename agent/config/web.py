"""The `web` section of the station file."""

from ipaddress import IPv4Address
from typing import Annotated

from pydantic import Field, IPvAnyAddress, StringConstraints

from .section import Section

HostName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]+$", max_length=253, to_lower=True)]


class WebSettings(Section):
    host: IPvAnyAddress = Field(IPv4Address("127.0.0.1"), description="The address to listen on")
    port: int = Field(8080, ge=0, le=65535, description="0 turns the server off")
    names: tuple[HostName, ...] = Field((), description="DNS names by which browsers may reach the page")
    proxies: tuple[IPvAnyAddress, ...] = Field((), description="Beyond loopback, whose X-Forwarded-For is believed")

    @property
    def local(self) -> bool:
        """Whether only this machine can reach the page. A name on loopback means a proxy, which others reach."""
        return self.host.is_loopback and not self.names
