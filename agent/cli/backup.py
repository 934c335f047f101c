"""The backup and restore commands."""

import os
from pathlib import Path
from typing import Annotated

import typer

from .station import Config

app = typer.Typer()


@app.command()
def backup(
    config: Config,
    out: Annotated[Path, typer.Option(help="A new file, in the ZIP format.", metavar="ARCHIVE")],
    secrets: Annotated[bool, typer.Option("--secrets", help="Include passwords and private keys.")] = False,
    frames: Annotated[bool, typer.Option(help="Include the record's frames and clips.")] = True,
) -> None:
    """Write a whole station into one file, while it runs or not."""
    from ..backup.save import back_up
    from ..recipes import priority
    from ..service.control import audit_name

    os.umask(0o007)  # the station must be able to add to an audit trail that begins here
    priority.lower()
    manifest = back_up(config, out, audit_name(os.getuid()), secrets, frames)
    typer.echo(
        f"Wrote {out}: {len(manifest.members):,} files of {manifest.station}, {out.stat().st_size / 1e6:,.0f} MB."
    )
    for note in manifest.notes:
        typer.echo(f"For a restore: {note}")


@app.command()
def restore(
    archive: Annotated[Path, typer.Argument(metavar="ARCHIVE", help="From `depthgate backup`.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="New or empty. The station file lands here.")],
) -> None:
    """Make a working station of a backup."""
    from ..backup.restore import restore as restore_into
    from ..service.control import audit_name

    os.umask(0o007)  # as the service has it
    manifest = restore_into(archive, folder, audit_name(os.getuid()))
    typer.echo(f"Restored {manifest.station} as it was at {manifest.made_at.astimezone():%Y-%m-%d %H:%M}.")
    typer.echo("Later changes are not in it. Check that its recipe and its batch's label are those of today.")
    for note in manifest.notes:
        typer.echo(note)
    typer.echo(f"Stop the old station, then check this one: depthgate doctor --config {folder / manifest.station_file}")
