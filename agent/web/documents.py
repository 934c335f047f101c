"""The History view's CSV and its report. A child process writes them, since either could hold up a verdict."""

import io
import threading
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path

from werkzeug.exceptions import ServiceUnavailable

from depthgate.models.errors import InputError
from depthgate.models.runtimes.child import call_in_child

from ..config import StationFile
from ..record import FOLDER, export, marks
from ..record.query import Filter
from ..reports.period import Period

_working = threading.Lock()


def csv_of(state_dir: Path, wanted: Filter) -> bytes:
    return _in_child("export", _write_csv, state_dir, wanted)


def report_of(config: StationFile, period: Period) -> bytes:
    return _in_child("report", _write_report, config, period)


def _in_child(what: str, write: Callable[..., bytes], *arguments: object) -> bytes:
    if not _working.acquire(blocking=False):
        raise ServiceUnavailable("Another export or report is being written. Try again in a moment.")
    try:
        return call_in_child(write, *arguments)
    except RuntimeError as error:
        raise InputError(f"the {what} failed: {error}") from None
    finally:
        _working.release()


def _write_csv(state_dir: Path, wanted: Filter) -> bytes:
    text = io.StringIO(newline="")
    export.CsvExport(state_dir / FOLDER, wanted, marks.kinds(state_dir)).write(text)
    return text.getvalue().encode(export.ENCODING)


def _write_report(config: StationFile, period: Period) -> bytes:
    from ..reports.figures import Figures
    from ..reports.page import ReportPage

    now = datetime.now(timezone.utc)
    return ReportPage(config, Figures.of(config, period, now), now).html()
