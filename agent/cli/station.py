"""The run and status commands."""

import json
import logging
import os
import queue
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer()

Config = Annotated[Path, typer.Option(help="The station file.", metavar="FILE")]
SYSLOG_LEVELS = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
SYSLOG_DEBUG = 7
MAX_WAITING_LOG_LINES = 1000


@app.command()
def run(config: Config) -> None:
    """Run a station, until SIGTERM or the end of a file source. SIGHUP reloads its file."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # too early to matter: the file is about to be read
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # and nothing is open yet
    from ..config import read_station_file

    settings = read_station_file(config)
    from ..station.station import Station

    with _logging():
        station = Station(settings)
        signal.signal(signal.SIGTERM, lambda *_: station.stop())
        signal.signal(signal.SIGINT, lambda *_: station.stop())
        signal.signal(signal.SIGHUP, lambda *_: station.reload(config))
        station.run()


@app.command()
def status(config: Config, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show a running station."""
    from ..service.control import ask, state_dir_of

    fields = ask(state_dir_of(config), "status")["status"]
    print(json.dumps(fields) if as_json else "\n".join(f"{name:<9} {text}" for name, text in _rows(fields)))


@app.command()
def label(
    text: Annotated[str, typer.Argument(help="What the parts are. An empty one takes the label away.")], config: Config
) -> None:
    """Set the batch's label on a running station."""
    from ..service.control import ask, state_dir_of

    reply = ask(state_dir_of(config), "label", label=text)
    use = "Parts are checked against it." if reply["checked"] else "It is only recorded: the recipe has no label check."
    print(f"The batch's label is {reply['label']!r}. {use}" if reply["label"] else "The batch has no label now.")


def _rows(status: dict[str, Any]) -> Iterator[tuple[str, str]]:
    source = " (a replay or a simulation)" if status["simulated"] else ""
    yield "station", f"{status['station']}: {status['state']}{source}"
    runtime = status["runtime"] or "no runtime yet"
    recipe = f"{status['recipe']} (number {status['recipe_number']}), on {runtime}"
    yield "recipe", recipe if status["recipe"] else "none yet"
    if status["label"]:
        yield "label", repr(status["label"])
    latency = "not measured yet" if status["latency_ms"] is None else f"{status['latency_ms']:g} ms"
    yield "trigger", f"{status['mode']}; latency {latency}, deadline {status['deadline_ms']:g} ms"
    yield "parts", _counts(status["counts"])
    if shift := status.get("shift"):  # which a station lacks that has run since before an upgrade
        yield "shift", f"{shift['name']}: {_counts(shift['counts'])}"
    yield "dropped", ", ".join(f"{count} {name}" for name, count in status["drops"].items() if count) or "nothing"
    for name, detail in status["alarms"].items():
        yield "alarm", f"{name}: {detail}"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items())


class _JournalFormatter(logging.Formatter):
    """systemd's journal adds the time, and takes each line's priority from its prefix."""

    def format(self, record: logging.LogRecord) -> str:
        level = SYSLOG_LEVELS.get(record.levelno, SYSLOG_DEBUG)
        return "\n".join(f"<{level}>{line}" for line in record.getMessage().splitlines())


@contextmanager
def _logging() -> Iterator[None]:
    """Through a queue, so that a stalled terminal or journal cannot hold up a verdict."""
    stderr = os.fstat(2)
    to_journal = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    stream = logging.StreamHandler()
    stream.setFormatter(
        _JournalFormatter() if to_journal else logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    )
    lines: queue.Queue[logging.LogRecord] = queue.Queue(MAX_WAITING_LOG_LINES)
    logging.raiseExceptions = False  # a full queue drops the line
    logging.getLogger().addHandler(QueueHandler(lines))
    logging.getLogger("depthgate").setLevel(logging.INFO)
    listener = QueueListener(lines, stream)
    listener.start()
    try:
        yield
    finally:
        if not lines.full():
            listener.stop()
