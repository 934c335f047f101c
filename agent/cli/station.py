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

    now = ask(state_dir_of(config), "status")["status"]
    print(json.dumps(now) if as_json else "\n".join(f"{name:<9} {text}" for name, text in _rows(now)))


@app.command()
def label(
    text: Annotated[str, typer.Argument(help="What the parts are. An empty one takes the label away.")], config: Config
) -> None:
    """Set the batch's label on a running station."""
    from ..service.control import ask, state_dir_of

    reply = ask(state_dir_of(config), "label", label=text)
    use = "Parts are checked against it." if reply["checked"] else "It is only recorded: the recipe has no label check."
    print(f"The batch's label is {reply['label']!r}. {use}" if reply["label"] else "The batch has no label now.")


def _rows(now: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "station", f"{now['station']}: {now['state']}" + (" (a replay or a simulation)" if now["simulated"] else "")
    yield "recipe", f"{now['recipe']} (number {now['recipe_number']}), on {now['runtime'] or 'no runtime yet'}"
    if now["label"]:
        yield "label", repr(now["label"])
    latency = "not measured yet" if now["latency_ms"] is None else f"{now['latency_ms']:g} ms"
    yield "trigger", f"{now['mode']}; latency {latency}, deadline {now['deadline_ms']:g} ms"
    yield "parts", ", ".join(f"{count} {verdict}" for verdict, count in now["counts"].items())
    yield "dropped", ", ".join(f"{count} {name}" for name, count in now["drops"].items() if count) or "nothing"
    for name, detail in now["alarms"].items():
        yield "alarm", f"{name}: {detail}"


class _ForJournal(logging.Formatter):
    """The journal adds the time, and takes each line's priority from its prefix."""

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(f"<{SYSLOG_LEVELS.get(record.levelno, 7)}>{line}" for line in record.getMessage().splitlines())


@contextmanager
def _logging() -> Iterator[None]:
    """Through a queue, so that a stalled terminal or journal cannot hold up a verdict."""
    stream, stat = logging.StreamHandler(), os.fstat(2)
    journal = os.environ.get("JOURNAL_STREAM") == f"{stat.st_dev}:{stat.st_ino}"
    stream.setFormatter(_ForJournal() if journal else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    lines: queue.Queue[logging.LogRecord] = queue.Queue(1000)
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
