"""The label that parts are checked against when their trigger brings none."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import TimeoutError as WaitTimeout
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from depthgate.models.recipe import write_whole

log = logging.getLogger(__name__)

FILE = "label.json"  # in the state folder
MAX_WRITE_S = 3.0


class _Setting(NamedTuple):
    """A label that has been set. That includes None, which takes the station file's label away."""

    label: str | None


class BatchLabel:
    """It outlives a restart. A thread of its own writes it, because the thread of a PLC's link also sends verdicts."""

    def __init__(self, state_dir: Path) -> None:
        self._file = state_dir / FILE
        self._writer = ThreadPoolExecutor(1, "label")
        self._setting = self._read()
        self._on_disk = self._setting

    def get(self, default: str | None) -> str | None:
        """`default` holds until a label has been set."""
        setting = self._setting
        return default if setting is None else setting.label

    def set(self, label: str | None) -> None:
        setting = _Setting(label)
        if self._setting == setting and self._on_disk == setting:  # a PLC may set it for every part
            return
        self._setting = setting
        self._writer.submit(self._write)

    def why_not_stored(self) -> str | None:
        """Waits for the label that was set last to be written. Not for a thread that sends verdicts."""
        try:
            self._writer.submit(self._write).result(MAX_WRITE_S)
        except WaitTimeout:
            return "the disk does not answer"
        except OSError as error:
            return error.strerror or str(error)
        return None

    def close(self) -> None:
        """Wait until the label is on the disk."""
        self._writer.shutdown()

    def _read(self) -> _Setting | None:
        try:
            label = json.loads(self._file.read_bytes())["label"]
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, KeyError, TypeError) as error:
            log.error("%s cannot be read (%s), so the batch has no label until one is set", self._file, error)
            return _Setting(None)
        return _Setting(str(label) if label else None)

    def _write(self) -> None:
        setting = self._setting
        if setting is None or setting == self._on_disk:
            return
        self._on_disk = None
        try:
            write_whole(self._file, json.dumps({"label": setting.label}).encode())
            self._on_disk = setting
        except OSError as error:
            log.error("the batch's label cannot be stored: %s", error)
            # After a restart, no label gives faults, where the last batch's label could pass the wrong parts.
            with suppress(OSError):
                self._file.write_bytes(b"")
            raise
