"""The install and doctor commands."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from depthgate.models.errors import InputError

from .station import Config

app = typer.Typer()


@app.command()
def install(
    name: Annotated[str, typer.Argument(help="The station's name.")] = "line1",
    recipe: Annotated[Path | None, typer.Option(help="A recipe to copy in for it.")] = None,
    runtime: Annotated[str, typer.Option(help="tensorrt, cuda or cpu; auto pins the best one that works.")] = "auto",
    root: Annotated[Path, typer.Option(help="Install under this folder, as into a disk image.")] = Path("/"),
) -> None:
    """Install a station as a systemd service, with its user, udev rules and station file."""
    from ..service import install as installer

    for step in installer.install(name, root, runtime, recipe):
        typer.echo(step)
    station_file = f"/{installer.STATIONS}/{name}.yaml"
    typer.echo(f"\nEdit {station_file}, then:")
    typer.echo(f"  sudo {installer.COMMAND} doctor --config {station_file}")
    typer.echo(f"  sudo systemctl restart depthgate@{name}")


@app.command()
def doctor(
    config: Config,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object.")] = False,
) -> None:
    """Check camera, USB speed, runtime, recipe, broker, disk and clock, and say how to mend each."""
    from ..config import read_station_file
    from ..service.doctor import examine

    diagnoses = []
    for diagnosis in examine(read_station_file(config)):
        diagnoses.append(diagnosis)
        if not as_json:  # each at once, as some checks take seconds
            typer.echo(f"{diagnosis.level:8} {diagnosis.check:8} {diagnosis.found}")
            if diagnosis.mend:
                typer.echo(f"{'':18}To mend: {diagnosis.mend}")
    failed = [diagnosis.check for diagnosis in diagnoses if diagnosis.level == "failed"]
    if as_json:
        typer.echo(json.dumps({"ok": not failed, "checks": [asdict(diagnosis) for diagnosis in diagnoses]}))
    if failed:
        raise InputError(f"{config}: failed: {', '.join(failed)}")
