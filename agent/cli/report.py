"""The report command."""

from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated

import typer

from .record import Since, Until, parse_time
from .station import Config

app = typer.Typer()

SHIFT_HELP = "current, last, or a name from the station file. With a time, each such shift that begins in it."


@app.command()
def report(
    config: Config,
    out: Annotated[Path, typer.Option(help="The HTML page to write.", metavar="FILE", dir_okay=False)],
    since: Since = None,
    until: Until = None,
    shift: Annotated[str | None, typer.Option(help=SHIFT_HELP, metavar="NAME")] = None,
    day: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="From midnight to midnight.")] = None,
    batch: Annotated[str | None, typer.Option(help="Only the parts with this label.", metavar="LABEL")] = None,
) -> None:
    """Write a shift, a day or a batch as one page to print. With no choice, the present shift."""
    from depthgate.calibration.report import check_report_path

    from ..config import read_station_file
    from ..reports.figures import Figures
    from ..reports.page import ReportPage, yield_in_words
    from ..reports.period import Choice, period_of

    settings, now = read_station_file(config), datetime.now(timezone.utc)
    calendar = settings.calendar
    choice = Choice(parse_time(since, calendar), parse_time(until, calendar), day and day.date(), shift, batch)
    figures = Figures.of(settings, period_of(choice, calendar, now), now)
    check_report_path(out)
    out.write_bytes(ReportPage(settings, figures, now).html())
    counts = figures.counts
    verdicts = f"{counts.passes:,} pass, {counts.rejects:,} reject, {counts.faults:,} fault"
    typer.echo(f"Wrote {out}: {verdicts}; yield {yield_in_words(counts)}.")
