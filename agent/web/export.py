"""The History view's CSV. A child process writes it, since many rows would hold the interpreter for seconds."""

import io
import threading
from pathlib import Path

from werkzeug.exceptions import ServiceUnavailable

from depthgate.models.errors import InputError
from depthgate.models.runtimes.child import call_in_child

from ..record.query import CSV_ENCODING, Filter, find, measurement_names, write_csv

_working = threading.Lock()


def csv_of(folder: Path, wanted: Filter) -> bytes:
    if not _working.acquire(blocking=False):
        raise ServiceUnavailable("Another export is being written. Try again in a moment.")
    try:
        return call_in_child(_write, folder, wanted)
    except RuntimeError as error:
        raise InputError(f"the export failed: {error}") from None
    finally:
        _working.release()


def _write(folder: Path, wanted: Filter) -> bytes:
    text = io.StringIO(newline="")
    write_csv(find(folder, wanted), text, measurement_names(folder, wanted))
    return text.getvalue().encode(CSV_ENCODING)
