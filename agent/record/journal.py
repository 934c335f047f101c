"""Results on their way into the database, and the backlog of those that no broker has confirmed."""

import json
import logging
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from depthgate.models.errors import InputError
from depthgate.models.maps import AnomalyMap
from depthgate.models.result import Result

from . import database, maps
from .query import epoch_ms

log = logging.getLogger(__name__)

MAX_WAITING = 10_000  # results held in memory while the disk takes none
MAX_MAPS = 512  # of the latest results, held in case their frames are kept
TRIM_ROWS = 200  # deleted in one transaction
LATE_FIELDS = ("verdict", "reason", "detail", "score", "threshold", "checks", "defects", "measurements")
DISK_ERRORS = (OSError, sqlite3.Error, InputError)
INSERT = """
    INSERT OR IGNORE INTO results (id, captured_ms, part_id, verdict, reason, recipe, score, sent, result)
    VALUES (:id, :captured_ms, :part_id, :verdict, :reason, :recipe, :score, :sent, :result)
"""


class Trimmed(NamedTuple):
    size_bytes: int  # of the file now
    unsent: int  # deleted results that had not reached the history topic


class Journal:
    """`write`, `trim` and `close` use the disk and belong to one thread. The rest is for any thread."""

    def __init__(self, folder: Path, keeps_backlog: bool) -> None:
        """Without `keeps_backlog`, every result counts as sent."""
        self.damage: str | None = None  # what happened to the last database
        self._folder = folder
        self._keeps_backlog = keeps_backlog
        self._database: sqlite3.Connection | None = None
        self._file_ids: dict[str, int] = {}  # of the files that it has open
        self._found_damage = False  # outside `write`, which then sets the file aside
        self._lock = threading.Lock()
        # Not yet on the disk:
        self._waiting: dict[int, Result] = {}
        self._updates: dict[tuple[str, int], str | bytes | None] = {}  # (column, id): value
        self._sent: set[int] = set()
        self._maps: dict[int, AnomalyMap] = {}
        self._last_stored_id = self._last_added_id = database.highest_id(folder)

    def add(self, result: Result) -> bool:
        """False when there is no room left to hold it."""
        with self._lock:
            self._last_added_id = result.id
            has_room = len(self._waiting) < MAX_WAITING
            if has_room:
                self._waiting[result.id] = replace(result, finding=replace(result.finding, map=None))
        self._hold_map(result)
        return has_room

    @property
    def waiting(self) -> int:
        """How many results are not on the disk yet."""
        return len(self._waiting)

    def note_late(self, result: Result) -> None:
        """Add what inspection found after the deadline to the row of that id."""
        fields = result.to_dict()
        self._update("late", result.id, json.dumps({name: fields[name] for name in LATE_FIELDS}))
        self._hold_map(result)

    def note_picture(self, result_id: int, picture: Path | None) -> None:
        """None says that the frame is no longer kept."""
        if picture is None:
            self._update("picture", result_id, None)
            self._update("map", result_id, None)
            return
        self._update("picture", result_id, str(picture.relative_to(self._folder)))
        if anomaly_map := self._maps.get(result_id):
            self._update("map", result_id, maps.pack(anomaly_map))

    def mark_sent(self, ids: Sequence[int]) -> None:
        with self._lock:
            for result_id in ids:
                was_dropped = self._last_stored_id < result_id <= self._last_added_id and result_id not in self._waiting
                if not was_dropped:
                    self._sent.add(result_id)

    def unsent(self, up_to_id: int, limit: int) -> list[tuple[int, str]]:
        """Id and JSON, oldest first. It includes results that the disk has not taken."""
        with self._lock:
            sent, waiting = set(self._sent), dict(self._waiting)
        unsent: dict[int, str] = {}
        try:
            with database.reading(self._folder) as stored:
                query = "SELECT id, result FROM results INDEXED BY unsent WHERE NOT sent AND id <= ? ORDER BY id"
                rows = stored.execute(query, (up_to_id,))
                unsent.update(islice(((result_id, text) for result_id, text in rows if result_id not in sent), limit))
        except InputError as error:
            self._found_damage |= isinstance(error, database.Damaged)
        waiting_ids = (result_id for result_id in waiting if result_id <= up_to_id and result_id not in sent)
        for result_id in islice(waiting_ids, limit):
            unsent[result_id] = waiting[result_id].to_json()
        return sorted(unsent.items())[:limit]

    def write(self) -> None:
        """Store all that waits, or raise one of DISK_ERRORS and keep it for the next try."""
        try:
            self._close_if_deleted()
            if self._found_damage:
                raise sqlite3.DatabaseError("database disk image is malformed")
            self._store(self._open())
        except DISK_ERRORS as error:
            self.close()
            if not database.is_damage(error):
                raise
            self.damage = f"the record was damaged ({error}) and is set aside in {database.set_aside(self._folder)}"
            self._found_damage = False
            self._store(self._open())

    def trim(self, room_bytes: float) -> Trimmed:
        """Delete the oldest results until the file fits."""
        stored = self._open()
        unsent = 0
        try:
            while (size_bytes := database.size_bytes(stored)) > room_bytes:
                oldest = stored.execute("SELECT id, sent FROM results ORDER BY id LIMIT ?", (TRIM_ROWS,)).fetchall()
                if not oldest:
                    break
                last_id, _ = oldest[-1]
                with stored:
                    stored.execute("DELETE FROM results WHERE id <= ?", (last_id,))
                unsent += sum(not sent for _, sent in oldest)
        except sqlite3.Error as error:
            self._found_damage |= database.is_damage(error)
            raise
        return Trimmed(size_bytes, unsent)

    def close(self) -> None:
        if self._database:
            with suppress(sqlite3.Error):
                self._database.close()
        self._database = None

    def _hold_map(self, result: Result) -> None:
        anomaly_map, defects = result.finding.map, result.finding.defects
        if anomaly_map is None:
            return
        if defects:
            self._update("spots", result.id, maps.spots(anomaly_map, defects))
        with self._lock:
            self._maps[result.id] = anomaly_map
            if len(self._maps) > MAX_MAPS:
                oldest_id = next(iter(self._maps))
                del self._maps[oldest_id]

    def _update(self, column: str, result_id: int, value: str | bytes | None) -> None:
        with self._lock:
            if len(self._updates) < MAX_WAITING:
                self._updates[column, result_id] = value

    def _open(self) -> sqlite3.Connection:
        if self._database is None:
            self._database = database.open_to_write(self._folder)
            self._database.execute("SELECT 1 FROM results LIMIT 1").fetchall()  # so that the log is there
            self._file_ids = database.file_ids(self._folder)
        return self._database

    def _close_if_deleted(self) -> bool:
        """Whether any of the open files has been deleted or replaced, so that nobody could read what goes there."""
        if self._database is None or (now := database.file_ids(self._folder)) == self._file_ids:
            return False
        if now.get(database.NAME) != self._file_ids.get(database.NAME):
            self.damage = f"{self._folder / database.NAME} was deleted or replaced, with the results that it held"
            log.error("%s", self.damage)
            for name in (database.LOG, database.LOG_INDEX):  # the old file's log would corrupt a new one
                if now.get(name) == self._file_ids.get(name):
                    (self._folder / name).unlink(missing_ok=True)
        self.close()  # which moves what a deleted log holds into the database
        return True

    def _store(self, stored: sqlite3.Connection) -> None:
        with self._lock:
            results = list(self._waiting.values())
            updates = dict(self._updates)
            last_id = self._last_added_id
            sent = {result_id for result_id in self._sent if result_id <= last_id}
        if not (results or updates or sent):
            return
        with stored:
            rows = (_row(result, sent=result.id in sent or not self._keeps_backlog) for result in results)
            stored.executemany(INSERT, rows)
            sent_rows = ((result_id,) for result_id in sent)
            stored.executemany("UPDATE results SET sent = 1 WHERE id = ? AND NOT sent", sent_rows)
            for (column, result_id), value in updates.items():
                stored.execute(f"UPDATE results SET {column} = ? WHERE id = ?", (value, result_id))
        if self._close_if_deleted():  # they are written again
            return
        with self._lock:
            self._last_stored_id = last_id
            self._sent -= sent
            for result in results:
                del self._waiting[result.id]
            for key in updates:
                del self._updates[key]


def _row(result: Result, sent: bool) -> dict[str, object]:
    worst = result.finding.worst
    return {
        "id": result.id,
        "captured_ms": epoch_ms(result.captured_at),
        "part_id": result.part_id and database.storable(result.part_id),
        "verdict": result.verdict.name.lower(),
        "reason": result.reason.name.lower(),
        "recipe": database.storable(result.recipe),
        "score": float(worst.score) if worst else None,
        "sent": sent,
        "result": result.to_json(),
    }
