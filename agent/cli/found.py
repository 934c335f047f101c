"""The lines with which a command says what it found in a folder."""

from collections.abc import Iterable

import typer


def say_found(lines: Iterable[str], as_json: bool = False) -> None:
    """On stderr where stdout is for a program."""
    for line in lines:
        typer.echo(typer.format_filename(line), err=as_json)
