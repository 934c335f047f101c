"""The lock that gives one station the sole use of a state folder."""

import fcntl
import os
import re
from contextlib import suppress
from pathlib import Path

from depthgate.models.errors import InputError


class StateFolderLock:
    """Two stations with one record would give out the same ids.

    A folder that cannot be made is no error here: the station runs without it, under the `disk` alarm.
    """

    def __init__(self, state_dir: Path) -> None:
        self.was_lost = False  # the folder was deleted or replaced while it was held
        self._state_dir = state_dir
        self._folder: int | None = None
        self.renew()

    def renew(self) -> None:
        """Lock the folder that is there now, as a deleted one takes its lock with it. Raises InputError."""
        with suppress(OSError):
            self._state_dir.mkdir(parents=True, exist_ok=True)
        try:
            folder = os.open(self._state_dir, os.O_RDONLY)
        except OSError:
            return
        if self._folder is not None:
            if os.path.sameopenfile(folder, self._folder):
                os.close(folder)
                return
            self.was_lost = True
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(folder)
            raise InputError(
                f"{self._state_dir}: another station is running here; give each its own state_dir"
            ) from None
        self.close()
        self._folder = folder

    def close(self) -> None:
        if self._folder is not None:
            os.close(self._folder)
        self._folder = None


def is_locked(state_dir: Path) -> bool:
    """Read from the kernel's list: trying the lock could turn away a station that is starting just then."""
    try:
        return bool(re.search(rf"FLOCK .*:{state_dir.stat().st_ino} ", Path("/proc/locks").read_text()))
    except OSError:
        return False
