"""The `depthgate` command."""

import sys

import typer

from depthgate.models.errors import InputError

from . import (
    backup,
    calibrate,
    demo,
    evaluate,
    inspect,
    maintenance,
    recalibrate,
    recipe,
    record,
    report,
    service,
    station,
    study,
    web,
)

app = typer.Typer(
    help="Inspect parts on a conveyor with a 3D camera, and tell the PLC which to reject.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
OFFLINE = demo, calibrate, inspect, evaluate, study
FOR_A_STATION = station, recalibrate, maintenance, recipe, service, record, report, backup, web
for commands in (*OFFLINE, *FOR_A_STATION):
    app.add_typer(commands.app)


def main() -> None:
    try:
        app()
    except InputError as error:
        sys.exit(f"depthgate: {error}")
    except OSError as error:
        sys.exit(f"depthgate: {error.filename}: {error.strerror}" if error.filename else f"depthgate: {error}")
