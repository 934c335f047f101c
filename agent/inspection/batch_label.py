"""The label that parts are checked against when their trigger brings none."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from depthgate.models.recipe import write_whole

from ..record import audit

log = logging.getLogger(__name__)

NAME = "label.json"


class Batch:
    """The label outlives a restart. A thread of its own writes it, as a PLC's link also carries verdicts."""

    def __init__(self, state_dir: Path, first: str | None) -> None:
        self._file, self._clerk = state_dir / NAME, ThreadPoolExecutor(1, "batch")
        self.first = first  # the station file's, which holds until one is set
        self._kept = self._saved = self._read()

    @property
    def label(self) -> str | None:
        return self._kept.get("label", self.first)

    def set(self, label: str | None, person: str | None) -> None:
        if not self._kept == self._saved == {"label": label}:
            before, self._kept = self.label, {"label": label}
            self._clerk.submit(self._write, before, label, person)

    def _read(self) -> dict[str, str | None]:
        try:
            return {"label": str(json.loads(self._file.read_bytes())["label"] or "") or None}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, KeyError, TypeError) as error:
            log.error("%s cannot be read (%s), so the batch has no label until one is set", self._file, error)
            return {"label": None}

    def _write(self, before: str | None, label: str | None, person: str | None) -> None:
        try:
            if self._saved != (newest := self._kept):
                self._saved = {}
                write_whole(self._file, json.dumps(newest).encode())
                self._saved = newest
            if person:  # a PLC may set one for every part, and each result holds its own
                audit.note(self._file.parent, person, "label", before, label)
        except OSError as error:
            log.error("the batch's label or its audit entry cannot be stored: %s", error)
            if not self._saved:  # after a restart no label is a fault, where the last batch's would pass its parts
                self._file.write_bytes(b"")
