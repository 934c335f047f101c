"""Which frames are worth keeping, and the thread that writes them."""

import math
import os
import queue
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from depthgate.models.frame import Frame
from depthgate.models.result import Result
from depthgate.models.verdict import Reason, Verdict

from ..config.record import RecordSettings
from ..inspection.events import GivingWay
from .frames import FrameStore, Shelf

MAX_WAITING_BYTES = 128e6
TRIM_EVERY_S = 5.0


class Wanted(NamedTuple):
    frame: Frame
    result_id: int
    recipe: str
    verdict: Verdict
    known: bool


class Album:
    """Keeps every reject, one pass in so many, and a fault of each kind now and then."""

    def __init__(
        self,
        folder: Path,
        settings: RecordSettings,
        count_parts: Callable[[Frame], int],
        on_kept: Callable[[int, Path], None],
        on_drop: Callable[[], None],
    ) -> None:
        self.error: str | None = None
        self.database_bytes = 0  # which share the quota
        self._folder, self._settings, self._count_parts = folder, settings, count_parts
        self._on_kept, self._on_drop = on_kept, on_drop
        self._waiting: queue.Queue[Wanted | None] = GivingWay()
        self._passes = 0
        self._fault_kept_s: dict[Reason, float] = {}
        self._store: FrameStore | None = None
        self._last: tuple[Frame, Shelf, Path] | None = None
        self._thread = threading.Thread(target=self._run, name="record frames", daemon=True)
        self._thread.start()

    def offer(self, result: Result, frame: Frame) -> None:
        """Never blocks."""
        if not self._is_wanted(result):
            return
        # Passes and faults stop at a quarter, which leaves the rest of the queue to rejects.
        room_bytes = MAX_WAITING_BYTES / (1 if result.verdict is Verdict.REJECT else 4)
        if self._waiting.qsize() * _bytes(frame) < room_bytes:
            self._waiting.put(Wanted(frame, result.id, result.recipe, result.verdict, result.verification))
        else:
            self._on_drop()

    def close(self, timeout_s: float) -> None:
        self._waiting.put(None)
        self._thread.join(timeout_s)

    def _is_wanted(self, result: Result) -> bool:
        if result.verification:
            return True
        if result.verdict is Verdict.PASS:
            self._passes += 1
            return bool(self._settings.pass_every) and (self._passes - 1) % self._settings.pass_every == 0
        if result.verdict is Verdict.FAULT:
            if time.monotonic() - self._fault_kept_s.get(result.reason, -math.inf) < self._settings.fault_every_s:
                return False
            self._fault_kept_s[result.reason] = time.monotonic()
        return True

    def _run(self) -> None:
        with suppress(OSError):
            os.nice(5)  # on Linux, of this thread alone: encoding yields to inspection
        self._turn(None)
        while True:
            try:
                if (wanted := self._waiting.get(timeout=TRIM_EVERY_S)) is None:
                    return
            except queue.Empty:
                wanted = None
            self._turn(wanted)

    def _turn(self, wanted: Wanted | None) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            store = self._store = self._store or FrameStore(self._folder)
            self._make_room(store)
            if wanted:
                self._on_kept(wanted.result_id, self._keep(store, wanted))
                wanted = None
                self._make_room(store)
            elif self.error:  # see whether the disk is back, without waiting for the next reject
                (self._folder / ".probe").write_bytes(b"?")
            self.error = None
        except Exception as error:  # whatever one frame does to the encoder, the next must still be kept
            self.error = f"frames cannot be kept: {error}"
            if wanted:
                self._on_drop()

    def _make_room(self, store: FrameStore) -> None:
        spare_bytes = shutil.disk_usage(self._folder).free - self._settings.min_free_mb * 1e6
        room_bytes = store.size_bytes + spare_bytes
        store.trim(min(self._settings.quota_mb * 1e6 - self.database_bytes, room_bytes))
        if room_bytes <= 0:
            raise OSError(f"{self._folder} has less than record.min_free_mb, {self._settings.min_free_mb:g} MB, free")

    def _keep(self, store: FrameStore, wanted: Wanted) -> Path:
        """Parts that were seen together share one copy of their frame."""
        shelf = self._shelf(wanted)
        if not self._last or self._last[:2] != (wanted.frame, shelf):
            self._last = wanted.frame, shelf, store.keep(wanted.frame, wanted.result_id, wanted.recipe, shelf)
        return self._last[2]

    def _shelf(self, wanted: Wanted) -> Shelf:
        if wanted.known:
            return Shelf.KNOWN
        if wanted.verdict is Verdict.PASS:
            return Shelf.GOOD if self._count_parts(wanted.frame) == 1 else Shelf.CROWDED
        return Shelf.REJECT if wanted.verdict is Verdict.REJECT else Shelf.FAULT


def _bytes(frame: Frame) -> int:
    return sum(image.nbytes for image in (frame.colour, frame.depth) if image is not None)
