"""Results on their way into the database, and the backlog of those that no broker has confirmed."""

import json
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.maps import AnomalyMap
from depthgate.models.result import Result

from . import database, maps
from .query import epoch_ms

MAX_WAITING = 10_000  # results held in memory while the disk takes none
MAX_MAPS = 512  # of the latest results, held in case their frames are kept
LATE_FIELDS = ("verdict", "reason", "detail", "score", "threshold", "checks", "defects")
DISK_ERRORS = (OSError, sqlite3.Error, InputError)


class Journal:
    """`write`, `trim` and `close` use the disk and belong to one thread. The rest is for any thread."""

    def __init__(self, folder: Path, owes_history: bool) -> None:
        self.damage: str | None = None  # what happened to the last database
        self._folder, self._owes_history = folder, owes_history
        self._database: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        self._waiting: dict[int, Result] = {}
        self._notes: dict[tuple[str, int], str | bytes] = {}  # (column, id): value
        self._maps: dict[int, AnomalyMap] = {}
        self._sent: set[int] = set()
        self._stored_id = self._seen_id = database.highest_id(folder)
        self._suspect = False

    def add(self, result: Result) -> bool:
        """False when there is no room left to hold it."""
        with self._lock:
            self._seen_id = result.id
            if room := len(self._waiting) < MAX_WAITING:
                self._waiting[result.id] = replace(result, finding=replace(result.finding, map=None))
        self._hold_map(result)
        return room

    def note_late(self, result: Result) -> None:
        found = result.to_dict()
        self._note("late", result.id, json.dumps({name: found[name] for name in LATE_FIELDS}))
        self._hold_map(result)

    def note_picture(self, result_id: int, picture: Path) -> None:
        self._note("picture", result_id, str(picture.relative_to(self._folder)))
        if found := self._maps.get(result_id):
            self._note("map", result_id, maps.packed(found))

    def mark_sent(self, ids: Sequence[int]) -> None:
        with self._lock:
            # An id that is none of these belongs to a result that found no room.
            self._sent.update(n for n in ids if n <= self._stored_id or n in self._waiting or n > self._seen_id)

    def unsent(self, up_to_id: int, limit: int) -> list[tuple[int, str]]:
        """Id and JSON, oldest first. It reads the disk, but also serves what the disk has not taken."""
        with self._lock:
            sent, waiting = set(self._sent), dict(self._waiting)
        owed: dict[int, str] = {}
        try:
            with database.reading(self._folder) as stored:
                query = "SELECT id, result FROM results INDEXED BY unsent WHERE NOT sent AND id <= ? ORDER BY id"
                owed.update(islice((row for row in stored.execute(query, (up_to_id,)) if row[0] not in sent), limit))
        except InputError as error:
            self._suspect |= database.is_damage(error.__context__)
        for result_id in islice((n for n in waiting if n <= up_to_id and n not in sent), limit):
            owed[result_id] = waiting[result_id].to_json()
        return sorted(owed.items())[:limit]

    def write(self) -> None:
        """Store all that waits, or raise one of DISK_ERRORS and keep it for the next try."""
        try:
            if self._suspect:
                raise sqlite3.DatabaseError("database disk image is malformed")
            self._store(self._open())
        except DISK_ERRORS as error:
            self.close()
            if not database.is_damage(error):
                raise
            self.damage = f"the record was damaged ({error}) and is set aside in {database.set_aside(self._folder)}"
            self._suspect = False
            self._store(self._open())

    def trim(self, room_bytes: float) -> tuple[int, int]:
        """Delete the oldest results until the file fits. Returns its size, and how many were still owed to history."""
        stored, owed = self._open(), 0
        try:
            while (size := database.size_bytes(stored)) > room_bytes:
                oldest = stored.execute("SELECT id, sent FROM results ORDER BY id LIMIT 200").fetchall()
                if not oldest:
                    break
                with stored:
                    stored.execute("DELETE FROM results WHERE id <= ?", (oldest[-1][0],))
                owed += sum(not sent for _, sent in oldest)
        except sqlite3.Error as error:
            self._suspect |= database.is_damage(error)
            raise
        return size, owed

    def close(self) -> None:
        if self._database:
            with suppress(sqlite3.Error):
                self._database.close()
        self._database = None

    def _hold_map(self, result: Result) -> None:
        if (found := result.finding.map) is None:
            return
        if result.finding.defects:
            self._note("spots", result.id, maps.spots(found, result.finding.defects))
        with self._lock:
            self._maps[result.id] = found
            if len(self._maps) > MAX_MAPS:
                del self._maps[next(iter(self._maps))]

    def _note(self, column: str, result_id: int, value: str | bytes) -> None:
        with self._lock:
            if len(self._notes) < MAX_WAITING:
                self._notes[column, result_id] = value

    def _open(self) -> sqlite3.Connection:
        self._database = self._database or database.open_to_write(self._folder)
        return self._database

    def _store(self, stored: sqlite3.Connection) -> None:
        with self._lock:
            results, notes, seen_id = list(self._waiting.values()), dict(self._notes), self._seen_id
            sent = {n for n in self._sent if n <= seen_id}
        if not (results or notes or sent):
            return
        with stored:
            stored.executemany(
                "INSERT OR IGNORE INTO results (id, captured_ms, part_id, verdict, reason, recipe, score, sent, result)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (_row(result, result.id in sent or not self._owes_history) for result in results),
            )
            stored.executemany("UPDATE results SET sent = 1 WHERE id = ? AND NOT sent", ((n,) for n in sent))
            for (column, result_id), value in notes.items():
                stored.execute(f"UPDATE results SET {column} = ? WHERE id = ?", (value, result_id))
        with self._lock:
            self._stored_id = seen_id
            self._sent -= sent
            for result in results:
                del self._waiting[result.id]
            for key in notes:
                del self._notes[key]


def _row(result: Result, sent: bool) -> tuple[object, ...]:
    worst = result.finding.worst
    return (
        *(result.id, epoch_ms(result.captured_at), result.part_id and database.storable(result.part_id)),
        *(result.verdict.name.lower(), result.reason.name.lower(), database.storable(result.recipe)),
        *(float(worst.score) if worst else None, sent, result.to_json()),
    )
