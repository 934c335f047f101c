"""The record of process alarms: for each a small JSON file and a clip, in a folder of their own."""

import io
import json
import logging
import queue
import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from depthgate.calibration.datasets.images import encoded
from depthgate.calibration.datasets.video import Video, write_video
from depthgate.models.errors import InputError
from depthgate.models.recipe import write_whole

from ..config.record import RecordSettings
from ..inspection.events import ProcessEvent
from ..inspection.threads import lower_thread_priority
from . import FOLDER

log = logging.getLogger(__name__)

PROCESS = "process"  # in the record's folder
QUOTA_SHARE = 0.1  # of record.quota_mb, which clips take on top of it
MAX_EVENTS = 1000
MAX_WAITING = 8  # each with a clip of a few megabytes
MAX_CLOSE_S = 5.0


def process_events(state_dir: Path, limit: int = 50) -> list[ProcessEvent]:
    """Newest first. `clip` is None until the clip has been written, and if there was no room for it."""
    events = []
    for path in sorted((state_dir / FOLDER / PROCESS).glob("*.json"), reverse=True)[:limit]:
        with suppress(OSError, ValueError, TypeError):  # trimmed just now, or not ours
            clip = clip_path(state_dir, path.stem)
            event = ProcessEvent(**json.loads(path.read_bytes()))
            events.append(replace(event, clip=str(clip) if clip.exists() else None))
    return events


def clip_path(state_dir: Path, event_id: str) -> Path:
    return state_dir / FOLDER / PROCESS / f"{event_id}.avi"


def clip_jpegs(event: ProcessEvent, max_count: int = 12) -> list[bytes]:
    """Pictures spread evenly over the event's clip; none if that is gone."""
    if not event.clip:
        return []
    try:
        jpegs = [encoded(frame.colour, ".jpg") for frame in Video(Path(event.clip)) if frame.colour is not None]
    except (OSError, InputError):
        return []
    indices = np.linspace(0, len(jpegs) - 1, min(max_count, len(jpegs))).round().astype(int)
    return [jpegs[index] for index in indices]


class _Job(NamedTuple):
    event: ProcessEvent
    jpegs: Sequence[bytes]
    fps: float


class ProcessRecord:
    """Writes on a thread of its own, so that no alarm waits for the disk."""

    def __init__(self, state_dir: Path, settings: RecordSettings, on_drop: Callable[[], None]) -> None:
        self._state_dir = state_dir
        self._folder = state_dir / FOLDER / PROCESS
        self._settings = settings
        self._on_drop = on_drop
        self._waiting: queue.Queue[_Job | None] = queue.Queue()  # None ends the thread
        self._thread = threading.Thread(target=self._run, name="record process", daemon=True)
        self._thread.start()

    def keep(self, event: ProcessEvent, jpegs: Sequence[bytes] = (), fps: float = 0.0) -> None:
        """Write an event, replacing an earlier version of it, and its clip if given. Never blocks."""
        if self._waiting.qsize() < MAX_WAITING:
            self._waiting.put(_Job(event, jpegs, fps))
        else:
            self._on_drop()

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(MAX_CLOSE_S)

    def _run(self) -> None:
        lower_thread_priority()
        while job := self._waiting.get():
            try:
                self._write(job)
            except (OSError, cv2.error) as error:  # the record of results raises the alarm for a disk that fails
                log.error("process event %s cannot be kept: %s", job.event.id, error)
                self._on_drop()

    def _write(self, job: _Job) -> None:
        fields = asdict(replace(job.event, clip=None))
        write_whole(self._folder / f"{job.event.id}.json", json.dumps(fields).encode())
        if job.jpegs:
            if not self._make_room(sum(map(len, job.jpegs))):
                raise OSError("record.quota_mb or record.min_free_mb leaves no room for its clip")
            draft = self._folder / ".draft.avi"
            write_video(draft, (np.asarray(Image.open(io.BytesIO(jpeg))) for jpeg in job.jpegs), job.fps)
            draft.replace(clip_path(self._state_dir, job.event.id))
        self._make_room(0)

    def _make_room(self, needed_bytes: int) -> bool:
        """The oldest clips go first, and their events much later. False if so many bytes can never fit."""
        for path in sorted(self._folder.glob("*.json"))[:-MAX_EVENTS]:
            path.with_suffix(".avi").unlink(missing_ok=True)
            path.unlink()
        clip_bytes = {path: path.stat().st_size for path in sorted(self._folder.glob("[0-9]*.avi"), reverse=True)}
        spare_bytes = shutil.disk_usage(self._folder).free - self._settings.min_free_mb * 1e6
        room_bytes = min(QUOTA_SHARE * self._settings.quota_mb * 1e6, sum(clip_bytes.values()) + spare_bytes)
        if needed_bytes > max(room_bytes, 0):
            return False
        while clip_bytes and sum(clip_bytes.values()) + needed_bytes > room_bytes:
            oldest, _ = clip_bytes.popitem()
            oldest.unlink()
        return True
