"""Which frames are worth keeping, and the thread that writes them."""

import math
import queue
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from depthgate.models.frame import Frame
from depthgate.models.result import Result
from depthgate.models.verdict import Reason, Verdict

from ..cameras.files import frame_bytes
from ..config.record import RecordSettings
from ..inspection.threads import YieldingQueue, lower_thread_priority
from .frames import Category, FrameStore

MAX_WAITING_BYTES = 128e6
NON_REJECT_SHARE = 0.25  # of that memory, after which passes and faults leave the rest to rejects
TRIM_EVERY_S = 5.0


class _Job(NamedTuple):
    frame: Frame
    result: Result


class _Written(NamedTuple):
    frame: Frame
    category: Category
    file: Path


class FrameRecorder:
    """Keeps the frame of every reject, of one pass in so many, and of each kind of fault now and then."""

    def __init__(
        self,
        folder: Path,
        settings: RecordSettings,
        count_parts: Callable[[Frame], int],
        on_kept: Callable[[int, Path], None],  # given the result's id and its frame's file
        on_drop: Callable[[], None],
    ) -> None:
        self.error: str | None = None
        self.database_bytes = 0  # which count against the same quota
        self._folder = folder
        self._settings = settings
        self._count_parts = count_parts
        self._on_kept = on_kept
        self._on_drop = on_drop
        self._waiting: queue.Queue[_Job | None] = YieldingQueue()  # None ends the thread
        self._passes = 0
        self._fault_kept_s: dict[Reason, float] = {}
        self._store: FrameStore | None = None
        self._last_written: _Written | None = None
        self._thread = threading.Thread(target=self._run, name="record frames", daemon=True)
        self._thread.start()

    def offer(self, result: Result, frame: Frame) -> None:
        """Never blocks."""
        if not self._is_wanted(result):
            return
        share = 1 if result.verdict is Verdict.REJECT else NON_REJECT_SHARE
        if self._waiting.qsize() * frame_bytes(frame) < share * MAX_WAITING_BYTES:
            self._waiting.put(_Job(frame, result))
        else:
            self._on_drop()

    def close(self, timeout_s: float) -> None:
        self._waiting.put(None)
        self._thread.join(timeout_s)

    def _is_wanted(self, result: Result) -> bool:
        if result.verification or result.verdict is Verdict.REJECT:
            return True
        if result.verdict is Verdict.PASS:
            earlier_passes, self._passes = self._passes, self._passes + 1
            return self._settings.pass_every > 0 and earlier_passes % self._settings.pass_every == 0
        if time.monotonic() - self._fault_kept_s.get(result.reason, -math.inf) < self._settings.fault_every_s:
            return False
        self._fault_kept_s[result.reason] = time.monotonic()
        return True

    def _run(self) -> None:
        lower_thread_priority()
        self._trim_and_write(None)
        while True:
            try:
                job = self._waiting.get(timeout=TRIM_EVERY_S)
            except queue.Empty:
                self._trim_and_write(None)
                continue
            if job is None:
                return
            self._trim_and_write(job)

    def _trim_and_write(self, job: _Job | None) -> None:
        unwritten = job is not None
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._store = self._store or FrameStore(self._folder)
            self._make_room(self._store)
            if job:
                self._on_kept(job.result.id, self._write(self._store, job))
                unwritten = False
                self._make_room(self._store)
            elif self.error:  # see whether the disk is back, without waiting for the next reject
                (self._folder / ".probe").write_bytes(b"?")
            self.error = None
        except Exception as error:  # whatever one frame does to the encoder, the next must still be kept
            self.error = f"frames cannot be kept: {error}"
            if unwritten:
                self._on_drop()

    def _make_room(self, store: FrameStore) -> None:
        spare_bytes = shutil.disk_usage(self._folder).free - self._settings.min_free_mb * 1e6
        disk_room_bytes = store.size_bytes + spare_bytes
        quota_room_bytes = self._settings.quota_mb * 1e6 - self.database_bytes
        store.trim(min(quota_room_bytes, disk_room_bytes))
        if disk_room_bytes <= 0:
            raise OSError(f"{self._folder} has less than record.min_free_mb, {self._settings.min_free_mb:g} MB, free")

    def _write(self, store: FrameStore, job: _Job) -> Path:
        """Parts that were seen together share one copy of their frame."""
        category, last = self._category(job), self._last_written
        if last and last.frame is job.frame and last.category is category:
            return last.file
        file = store.keep(job.frame, job.result.id, job.result.recipe, category)
        self._last_written = _Written(job.frame, category, file)
        return file

    def _category(self, job: _Job) -> Category:
        if job.result.verification:
            return Category.KNOWN
        if job.result.verdict is Verdict.PASS:
            return Category.GOOD if self._count_parts(job.frame) == 1 else Category.CROWDED
        return Category.REJECT if job.result.verdict is Verdict.REJECT else Category.FAULT
