"""Showing how far a long command has come."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from depthgate.calibration.progress import Progress

LINE_EVERY_S = 15.0


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage, on standard error. Without a terminal, a line as each starts, and then now and again."""
    from rich.console import Console
    from rich.progress import Progress as Bars
    from rich.progress import TaskID

    console = Console(stderr=True)
    tasks: dict[str, TaskID] = {}
    printed_s: dict[str, float] = {}  # by stage

    def advance(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage)
        if not console.is_terminal and time.monotonic() - printed_s.get(stage, -math.inf) > LINE_EVERY_S:
            typer.echo(f"{stage}: {done / max(total, 1):.0%}" if stage in printed_s else f"{stage}...", err=True)
            printed_s[stage] = time.monotonic()
        bars.update(tasks[stage], completed=done, total=total)

    with Bars(console=console, disable=not console.is_terminal, refresh_per_second=4) as bars:
        yield advance
