"""The lock that gives one station the sole use of a state folder."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from depthgate.models.errors import InputError


@contextmanager
def lock_state_folder(state_dir: Path) -> Iterator[None]:
    """Two stations with one record would give out the same ids.

    A folder that cannot be made is no error here: the station runs without it, under the `disk` alarm.
    """
    with suppress(OSError):
        state_dir.mkdir(parents=True, exist_ok=True)
    if not os.access(state_dir, os.R_OK):
        yield
        return
    folder = os.open(state_dir, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{state_dir}: another station is running here; give each its own state_dir") from None
        yield
    finally:
        os.close(folder)


def is_locked(state_dir: Path) -> bool:
    """Read from the kernel's list: trying the lock could turn away a station that is starting just then."""
    try:
        return bool(re.search(rf"FLOCK .*:{state_dir.stat().st_ino} ", Path("/proc/locks").read_text()))
    except OSError:
        return False
