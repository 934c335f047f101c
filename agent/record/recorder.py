"""Listens to a station's results, and writes them and chosen frames to the record."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

from depthgate.models.frame import Frame

from ..config import StationFile
from ..inspection.alarms import Alarm, Alarms
from ..inspection.events import Event, Events, LateScore
from . import FOLDER
from .database import highest_id
from .frame_recorder import FrameRecorder
from .frames import FRAMES
from .ids import FILE as IDS_FILE
from .ids import ResultIds
from .journal import Journal
from .state_folder import StateFolderLock

log = logging.getLogger(__name__)

WRITE_EVERY_S = 0.05
RETRY_EVERY_S = 1.0
RESULTS_SHARE = 0.5  # of the quota; the frames have whatever the results leave
# How long a stop waits for what is still to be written.
CLOSE_FRAMES_S = 8.0
CLOSE_RESULTS_S = 3.0
FOLDER_LOST = "the state folder was deleted with all that it held; a restart will serve the station file's recipe"


def open_ids(state_dir: Path) -> ResultIds:
    """Never raises, whatever state the disk is in."""
    return ResultIds(state_dir / FOLDER / IDS_FILE, highest_id(state_dir / FOLDER))


class Recorder:
    """Writes from threads of its own, and never raises: a disk that fails is an alarm.

    The PLC links use its `backlog`, so close it after them. That closes `ids` too.
    """

    def __init__(
        self,
        config: StationFile,
        events: Events,
        alarms: Alarms,
        ids: ResultIds,
        count_parts: Callable[[Frame], int],  # the whole parts in a frame; only a pass that was alone may teach
        lock: StateFolderLock | None = None,
        readiness: Callable[[], str] | None = None,  # `ready`, or why the station is not
    ) -> None:
        folder = config.state_dir / FOLDER
        self._settings = config.record
        self._events = events
        self._alarms = alarms
        self._ids = ids
        self._lock = lock
        self._readiness = readiness
        self.backlog = Journal(folder, keeps_backlog=config.mqtt is not None)
        events.count_drop("frames", 0)
        self._frames = FrameRecorder(
            folder / FRAMES, config.record, count_parts, self.backlog.note_picture, events.count_drop
        )
        self._closing = threading.Event()
        events.listen("record", self._on_event)
        self._thread = threading.Thread(target=self._run, name="record", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._frames.close(CLOSE_FRAMES_S)
        self._closing.set()
        self._thread.join(CLOSE_RESULTS_S)
        self._ids.close()
        if lost := self.backlog.waiting:
            self._events.count_drop("record", lost)
            log.error("%d results are lost, as they could not be recorded before the stop", lost)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, LateScore):
            self.backlog.note_late(event.result)
        elif not self.backlog.add(event.result):
            self._events.count_drop("record")
        if event.frame:
            self._frames.offer(event.result, event.frame)

    def _run(self) -> None:
        written = self._write()
        while not self._closing.wait(WRITE_EVERY_S if written else RETRY_EVERY_S):
            written = self._write()
        self._write()
        self.backlog.close()

    def _write(self) -> bool:
        """Store what waits, and bring the `disk` alarm up to date. Returns whether the results were stored."""
        if self._readiness:
            self.backlog.readiness.observe(self._readiness())
        failure = None
        try:
            if self._lock:
                self._lock.renew()
            self.backlog.write()
            trimmed = self.backlog.trim(self._settings.quota_mb * 1e6 * RESULTS_SHARE)
            self._frames.database_bytes = trimmed.size_bytes
            self._events.count_drop("history", trimmed.unsent)
        except Exception as error:  # this thread must live on, to raise the alarm and try again
            failure = f"results cannot be recorded: {error}"
        ids_failure = f"result ids cannot be reserved: {self._ids.error}" if self._ids.error else None
        loss = FOLDER_LOST if self._lock and self._lock.was_lost else self.backlog.damage
        causes = [cause for cause in (failure, self._frames.error, ids_failure, loss) if cause]
        self._alarms.update(Alarm.DISK, "; ".join(causes) or None)
        return failure is None
