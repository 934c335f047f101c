"""The password command."""

import sys
from typing import Annotated

import typer

from .station import Config

app = typer.Typer()


@app.command()
def password(
    config: Config,
    user: Annotated[str, typer.Option(help="The name to log in with. The audit trail shows it.")] = "admin",
    remove: Annotated[bool, typer.Option("--remove", help="Take this user's login away.")] = False,
) -> None:
    """Set a password for the station's page. Without a terminal, it is the first line of standard input."""
    from ..service.control import state_dir_of
    from ..web.users import remove_user, set_password

    state_dir = state_dir_of(config)
    if remove:
        remove_user(state_dir, user)
    else:
        set_password(state_dir, user, _read_password(user))
    typer.echo(f"{user} can {'no longer' if remove else 'now'} log in. The station needs no restart.")


def _read_password(user: str) -> str:
    if sys.stdin.isatty():
        return str(typer.prompt(f"New password for {user}", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline(4096).rstrip("\r\n")
