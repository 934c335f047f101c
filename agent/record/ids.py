"""Result ids that keep rising across restarts, with no wait on the disk."""

import os
import threading
import time
from pathlib import Path
from typing import NamedTuple

FILE = "ids"  # in the record's folder
LEASE = 10_000  # ids that are reserved on disk ahead of use
# A run on a read-only disk leaves no trace, so a start skips the ids that such a run could have used.
MAX_IDS_A_SECOND = 100
EPOCH_S = 1_767_225_600  # 2026: a clock that reads less has not been set
RENEW_S = 10.0
# A restored station cannot know what the old one did after its backup. Each restart there may have taken a lease.
RESTORE_IDS_A_SECOND = 2 * LEASE
RESTORE_MARGIN = 1_000_000  # ids, for the difference between the two clocks


class Lease(NamedTuple):
    """At `written_s`, every id in use was below `ceiling`."""

    ceiling: int
    written_s: float
    ids_a_second: int = MAX_IDS_A_SECOND  # that may have been used since

    def first_free(self) -> int:
        return self.ceiling + int(max(0.0, time.time() - self.written_s) * self.ids_a_second)


UNKNOWN = Lease(1, EPOCH_S)  # only the clock is left to go by


class ResultIds:
    """Hands out ids from memory, below a ceiling that a thread keeps raising on disk."""

    def __init__(self, path: Path, highest_recorded: int = 0) -> None:
        self.error: OSError | None = None  # why the ceiling could not be written last time
        self._path = path
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closed = False
        self._next = first_free(path, highest_recorded)
        self._renew()
        if self.error and self._next == 1:
            self._next = UNKNOWN.first_free()
        self._thread = threading.Thread(target=self._keep_ahead, name="ids", daemon=True)
        self._thread.start()

    def take(self) -> int:
        with self._lock:
            taken, self._next = self._next, self._next + 1
        if taken % (LEASE // 4) == 0:  # renew long before the lease runs out
            self._wake.set()
        return taken

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join(1.0)

    def _keep_ahead(self) -> None:
        while not self._closed:
            self._wake.wait(RENEW_S)
            self._wake.clear()
            self._renew()

    def _renew(self) -> None:
        try:
            _write(self._path, Lease(self._next + LEASE, max(time.time(), EPOCH_S)))
            self.error = None
        except OSError as error:
            self.error = error


def first_free(path: Path, highest_recorded: int) -> int:
    """The id that a station would begin with now."""
    lease = _read(path)
    if lease is None and highest_recorded:  # the file is lost, and later ids may have gone unrecorded
        lease = UNKNOWN
    return max(lease.first_free() if lease else 1, highest_recorded + 1)


def skip_ahead(path: Path, free_id: int, free_at_s: float) -> None:
    """Begin above every id that another station can have used, which was at `free_id` at that time.

    That station may run on until this one first starts, so the skip keeps growing until then.
    """
    free_now = Lease(free_id + RESTORE_MARGIN, free_at_s, RESTORE_IDS_A_SECOND).first_free()
    _write(path, Lease(free_now, max(time.time(), EPOCH_S), RESTORE_IDS_A_SECOND))


def _read(path: Path) -> Lease | None:
    try:
        ceiling, written_ms, *ids_a_second = map(int, path.read_text("ascii").split())
        return Lease(ceiling, written_ms / 1000, max([MAX_IDS_A_SECOND, *ids_a_second]))
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        return UNKNOWN


def _write(path: Path, lease: Lease) -> None:
    """In place and of fixed length: that needs no free space, and one sector is written whole or not at all."""
    line = b"%020d %020d %020d\n" % (lease.ceiling, lease.written_s * 1000, lease.ids_a_second)
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.write(line)
        file.truncate()
        os.fsync(file.fileno())
