"""The record, as a link of the station."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from depthgate.models.frame import Frame

from ..inspection.alarms import Alarm
from ..inspection.events import Event, LateScore
from ..inspection.state import Line
from . import FOLDER
from .database import highest_id
from .frame_recorder import Album
from .ids import ResultIds
from .journal import Journal

WRITE_EVERY_S = 0.05
RETRY_EVERY_S = 1.0
RESULTS_SHARE = 0.5  # of the quota; the frames have whatever the results leave


def open_ids(state_dir: Path) -> ResultIds:
    """Never raises, whatever state the disk is in."""
    return ResultIds(state_dir / FOLDER / "ids", highest_id(state_dir / FOLDER))


class Recorder:
    """Every verdict into SQLite and chosen frames onto the disk, from threads of its own. Never raises.

    Its `backlog` is MQTT's Backlog, so close it after MQTT; that closes `ids` too. `count_parts(frame)` says how many
    whole parts a frame shows: only a pass that was alone may be taught from. It is called on the record's thread.
    """

    def __init__(self, line: Line, ids: ResultIds, count_parts: Callable[[Frame], int]) -> None:
        folder = line.config.state_dir / FOLDER
        self._line, self._ids = line, ids
        self.backlog = Journal(folder, owes_history=line.config.mqtt is not None)
        on_drop = partial(line.events.count_drop, "frames")
        on_drop(0)
        self._album = Album(folder / "frames", line.config.record, count_parts, self.backlog.note_picture, on_drop)
        self._closing = threading.Event()
        line.events.listen("record", self._take)
        self._thread = threading.Thread(target=self._run, name="record", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._album.close(timeout_s=8)
        self._closing.set()
        self._thread.join(3)
        self._ids.close()

    def _take(self, event: Event) -> None:
        if isinstance(event, LateScore):
            self.backlog.note_late(event.result)
        elif not self.backlog.add(event.result):
            self._line.events.count_drop("record")
        if event.frame:
            self._album.offer(event.result, event.frame)

    def _run(self) -> None:
        written = self._write()
        while not self._closing.wait(WRITE_EVERY_S if written else RETRY_EVERY_S):
            written = self._write()
        self._write()
        self.backlog.close()

    def _write(self) -> bool:
        failure = None
        try:
            self.backlog.write()
            room_bytes = self._line.config.record.quota_mb * 1e6 * RESULTS_SHARE
            self._album.database_bytes, never_sent = self.backlog.trim(room_bytes)
            self._line.events.count_drop("history", never_sent)
        except Exception as error:  # this thread must live on, to raise the alarm and try again
            failure = f"results cannot be recorded: {error}"
        ids_failure = self._ids.error and f"result ids cannot be reserved: {self._ids.error}"
        if causes := [str(cause) for cause in (failure, self._album.error, ids_failure, self.backlog.damage) if cause]:
            self._line.alarms.set(Alarm.DISK, "; ".join(causes))
        else:
            self._line.alarms.clear(Alarm.DISK)
        return failure is None
