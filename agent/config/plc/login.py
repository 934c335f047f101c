"""What the sections of several links share: a host's name, and a login."""

import ipaddress
import os
from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr, model_validator

from depthgate.models.errors import InputError

from ..section import FilePath, Section

Host = Annotated[str, Field(pattern=r"^[\w.:%-]+$", max_length=253)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Login(Section):
    username: str | None = None
    password: SecretStr | None = None
    password_file: FilePath | None = None
    password_credential: str | None = Field(None, pattern=r"^[\w.-]+$", description="A systemd credential's name")

    @model_validator(mode="after")
    def _one_password(self) -> "Login":
        given = [key for key in (self.password, self.password_file, self.password_credential) if key is not None]
        if len(given) > 1:
            raise ValueError("give only one of password, password_file and password_credential")
        if given and not self.username:
            raise ValueError("a password needs a username")
        return self

    @property
    def lacks_credential(self) -> bool:
        """Whether the password is one that systemd hands out, and this process is not the service."""
        return bool(self.password_credential) and not os.environ.get("CREDENTIALS_DIRECTORY")

    def secret(self) -> str | None:
        """The password, from wherever it is kept."""
        if self.lacks_credential:
            raise InputError(f"password_credential: systemd passed no credential {self.password_credential}")
        if self.password_credential:
            return _first_line(Path(os.environ["CREDENTIALS_DIRECTORY"], self.password_credential))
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
