"""The lines with which a command says what it found in a folder."""

from collections.abc import Iterable

import typer


def say_found(lines: Iterable[str], to_stderr: bool = False) -> None:
    """They go to stderr where stdout is JSON, for a program to read."""
    for line in lines:
        typer.echo(typer.format_filename(line), err=to_stderr)
