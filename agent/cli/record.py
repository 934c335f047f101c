"""The record commands."""

import json
import sys
from datetime import datetime, timedelta
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from depthgate.models.errors import InputError

from .station import Config

if TYPE_CHECKING:
    from ..config import StationFile
    from ..config.shifts import Calendar
    from ..record.query import Filter

app = typer.Typer()
record = typer.Typer(help="Look up and export what a station has recorded.", no_args_is_help=True)
app.add_typer(record, name="record")

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
WHEN = "2026-03-01, 2026-03-01T06:00 (the station's time unless it has a zone), or so long ago: 30m, 8h, 2d."
PartId = Annotated[str | None, typer.Option(help="Exactly this part id.")]
Since = Annotated[str | None, typer.Option(help=f"From this time: {WHEN}")]
Until = Annotated[str | None, typer.Option(help="Before this time.")]
VerdictName = Annotated[str | None, typer.Option(help="pass, reject or fault.")]
ReasonName = Annotated[str | None, typer.Option(help="Such as anomaly or deadline.")]
RecipeName = Annotated[str | None, typer.Option(help="The recipe's name.")]


@record.command()
def find(
    config: Config,
    part_id: PartId = None,
    id: Annotated[int | None, typer.Option(min=0, max=2**63 - 1, help="The result's id.")] = None,
    since: Since = None,
    until: Until = None,
    verdict: VerdictName = None,
    reason: ReasonName = None,
    recipe: RecipeName = None,
    limit: Annotated[int, typer.Option(min=1, max=2**31, help="At most this many.")] = 50,
    as_json: Annotated[bool, typer.Option("--json", help="One result a line.")] = False,
) -> None:
    """Show results, newest first, each with its kept frame."""
    from ..config import read_station_file
    from ..record import query

    settings = read_station_file(config)
    folder, wanted = _search(settings, since, until, verdict, reason, id=id, part_id=part_id, recipe=recipe)
    results = query.find(folder, wanted, newest_first=True)
    shown = 0
    for result in islice(results, limit):
        typer.echo(json.dumps(result) if as_json else _line(result, settings.calendar))
        shown += 1
    if not shown:
        typer.echo("No result matches.", err=True)
    elif next(results, None):
        typer.echo(f"These are the newest {limit}; --limit shows more.", err=True)


@record.command()
def export(
    config: Config,
    out: Annotated[Path | None, typer.Option(help="A new CSV file; else standard output.")] = None,
    part_id: PartId = None,
    since: Since = None,
    until: Until = None,
    verdict: VerdictName = None,
    reason: ReasonName = None,
    recipe: RecipeName = None,
) -> None:
    """Write results as CSV for a spreadsheet, oldest first."""
    from ..config import read_station_file
    from ..record import marks
    from ..record.export import ENCODING, CsvExport

    folder, wanted = _search(read_station_file(config), since, until, verdict, reason, part_id=part_id, recipe=recipe)
    table = CsvExport(folder, wanted, marks.kinds(folder.parent))
    file = open(out or sys.stdout.fileno(), "x", encoding=ENCODING, newline="", closefd=bool(out))  # noqa: SIM115
    try:
        with file:
            count = table.write(file)
    except BaseException:  # half a file would pass for the whole, and would block the next try
        if out:
            out.unlink(missing_ok=True)
        raise
    typer.echo(f"Exported {count} results.", err=True)


def _search(
    settings: "StationFile", since: str | None, until: str | None, verdict: str | None, reason: str | None, **exact: Any
) -> "tuple[Path, Filter]":
    """The record's folder, and which of its results are wanted."""
    from depthgate.models.verdict import Reason, Verdict

    from ..record import FOLDER, query

    wanted = query.Filter(
        verdict=_member_name("--verdict", verdict, Verdict),
        reason=_member_name("--reason", reason, Reason),
        since=parse_time(since, settings.calendar),
        until=parse_time(until, settings.calendar),
        **exact,
    )
    return settings.state_dir / FOLDER, wanted


def _member_name(option: str, given: str | None, members: type[Enum]) -> str | None:
    """In lower case, as the record has it."""
    if given is None:
        return None
    names = [name.lower() for name in members.__members__]
    if given.lower() not in names:
        raise InputError(f"{option} {given}: expected one of {', '.join(names)}")
    return given.lower()


def parse_time(text: str | None, calendar: "Calendar") -> datetime | None:
    if text is None:
        return None
    try:
        if unit := UNITS.get(text[-1:]):
            return datetime.now().astimezone() - timedelta(**{unit: float(text[:-1])})
        return calendar.utc(datetime.fromisoformat(text.replace("Z", "+00:00")))  # Python 3.10 knows no Z
    except (ValueError, OverflowError):
        raise InputError(f"{text!r} is not a time; expected {WHEN.rstrip('.')}") from None


def _line(result: dict[str, Any], calendar: "Calendar") -> str:
    local = calendar.local(datetime.fromisoformat(result["captured_at"])).isoformat(" ", "milliseconds")
    score = "" if result["score"] is None else f"{result['score']:.3g}/{result['threshold']:.3g}"
    part_id = "" if result["part_id"] is None else f"part {result['part_id']!r}"  # repr: no terminal codes
    cells = result["id"], local, f"{result['verdict']:6}", result["reason"], score, part_id, result["picture"]
    return "  ".join(str(cell) for cell in cells if cell)
