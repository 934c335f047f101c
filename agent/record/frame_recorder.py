"""Which frames are worth keeping, and the thread that writes them."""

import math
import queue
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from depthgate.models.frame import Frame
from depthgate.models.result import Result
from depthgate.models.verdict import Reason, Verdict

from ..config.record import RecordSettings
from ..inspection.threads import YieldingQueue, lower_thread_priority
from .frames import Category, FrameStore

MAX_WAITING_BYTES = 128e6
MAX_WAITING_FRAMES = 1000  # each also holds its result, which outweighs a very small frame
# The share of those limits after which a frame leaves the rest to those that matter more
WAITING_SHARES = {Category.REJECT: 1.0, Category.RECENT: 0.2}
OTHER_WAITING_SHARE = 0.35
# Recent passes are written at no more than this rate, which bounds the disk's wear and the encoder's time.
RECENT_BYTES_PER_S = 5e6  # of raw pixels: three frames of 640x480 with depth
RECENT_BURST_S = 20.0  # whose allowance may be saved up
TRIM_EVERY_S = 5.0


class _Job(NamedTuple):
    frame: Frame
    result: Result
    category: Category


class _Written(NamedTuple):
    frame: Frame
    category: Category
    file: Path


class FrameRecorder:
    """Keeps the frame of every reject, of near misses, recent and sampled passes, and of each fault now and then."""

    def __init__(
        self,
        folder: Path,
        settings: RecordSettings,
        count_parts: Callable[[Frame], int],
        on_kept: Callable[[int, Path | None], None],  # given the result's id, and its frame's file or None once it goes
        on_drop: Callable[[str], None],  # given the name to count it under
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
        self._recent_ids: deque[int] = deque()
        self._recent_until_s = -math.inf  # up to when the allowance for recent passes is spent
        self._fault_kept_s: dict[Reason, float] = {}
        self._store: FrameStore | None = None
        self._last_written: _Written | None = None
        self._thread = threading.Thread(target=self._run, name="record frames", daemon=True)
        self._thread.start()

    def offer(self, result: Result, frame: Frame) -> None:
        """Never blocks."""
        category = self._category(result)
        if category is None:
            return
        share = WAITING_SHARES.get(category, OTHER_WAITING_SHARE)
        waiting = self._waiting.qsize()
        has_room = waiting < share * MAX_WAITING_FRAMES and waiting * frame.size_bytes < share * MAX_WAITING_BYTES
        if has_room and (category is not Category.RECENT or self._take_allowance(frame)):
            self._waiting.put(_Job(frame, result, category))
        else:
            self._on_drop("recent_passes" if category is Category.RECENT else "frames")

    def close(self, timeout_s: float) -> None:
        self._waiting.put(None)
        self._thread.join(timeout_s)

    def _category(self, result: Result) -> Category | None:
        """None for a frame that is not wanted."""
        if result.verification:
            return Category.KNOWN
        if result.verdict is Verdict.REJECT:
            return Category.REJECT
        if result.verdict is Verdict.PASS:
            return self._category_of_pass(result) if self._settings.pass_every else None
        if time.monotonic() - self._fault_kept_s.get(result.reason, -math.inf) < self._settings.fault_every_s:
            return None
        self._fault_kept_s[result.reason] = time.monotonic()
        return Category.FAULT

    def _category_of_pass(self, result: Result) -> Category | None:
        settings, worst = self._settings, result.finding.worst
        earlier_passes, self._passes = self._passes, self._passes + 1
        if earlier_passes % settings.pass_every == 0:
            return Category.GOOD
        if worst and worst.share > settings.near_miss:
            return Category.NEAR_MISS
        return Category.RECENT if settings.recent_passes else None

    def _take_allowance(self, frame: Frame) -> bool:
        now_s = time.monotonic()
        if self._recent_until_s > now_s:
            return False
        cost_s = frame.size_bytes / RECENT_BYTES_PER_S
        self._recent_until_s = max(self._recent_until_s, now_s - RECENT_BURST_S) + cost_s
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
                self._forget_old_passes(job)
                self._make_room(self._store)
            elif self.error:  # see whether the disk is back, without waiting for the next reject
                (self._folder / ".probe").write_bytes(b"?")
            self.error = None
        except Exception as error:  # whatever one frame does to the encoder, the next must still be kept
            self.error = f"frames cannot be kept: {error}"
            if unwritten:
                self._on_drop("frames")

    def _make_room(self, store: FrameStore) -> None:
        store.trim_recent(self._settings.recent_passes)
        spare_bytes = shutil.disk_usage(self._folder).free - self._settings.min_free_mb * 1e6
        disk_room_bytes = store.size_bytes + spare_bytes
        quota_room_bytes = self._settings.quota_mb * 1e6 - self.database_bytes
        store.trim(min(quota_room_bytes, disk_room_bytes))
        if disk_room_bytes <= 0:
            raise OSError(f"{self._folder} has less than record.min_free_mb, {self._settings.min_free_mb:g} MB, free")

    def _write(self, store: FrameStore, job: _Job) -> Path:
        """Parts that were seen together share one copy of their frame."""
        category, last = job.category, self._last_written
        if category is Category.GOOD and self._count_parts(job.frame) != 1:
            category = Category.CROWDED
        if last and last.frame is job.frame and last.category is category:
            return last.file
        file = store.keep(job.frame, job.result.id, job.result.recipe, category)
        self._last_written = _Written(job.frame, category, file)
        return file

    def _forget_old_passes(self, job: _Job) -> None:
        """A pass's map is several times the size of its result, so it goes with its frame."""
        if job.category is Category.RECENT:
            self._recent_ids.append(job.result.id)
        if len(self._recent_ids) > self._settings.recent_passes:
            self._on_kept(self._recent_ids.popleft(), None)
