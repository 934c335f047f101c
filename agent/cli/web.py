"""The password command."""

import sys
from enum import Enum
from typing import Annotated

import typer

from .station import Config

app = typer.Typer()


class Role(str, Enum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    ENGINEER = "engineer"


@app.command()
def password(
    config: Config,
    user: Annotated[str, typer.Option(help="The name to log in with. The audit trail shows it.")] = "admin",
    role: Annotated[Role | None, typer.Option(help="What the user may do. [default: as before, or engineer]")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take this user's login away.")] = False,
) -> None:
    """Set a password for the station's page. Without a terminal, it is the first line of standard input."""
    from ..service.control import state_dir_of
    from ..web.users import remove_user, set_password

    state_dir = state_dir_of(config)
    if remove:
        remove_user(state_dir, user)
        typer.echo(f"{user} can no longer log in. The station needs no restart.")
    else:
        given = set_password(state_dir, user, _read_password(user), role.value if role else None)
        typer.echo(f"{user} can now log in, as {given}. The station needs no restart.")


def _read_password(user: str) -> str:
    if sys.stdin.isatty():
        return str(typer.prompt(f"New password for {user}", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline(4096).rstrip("\r\n")
