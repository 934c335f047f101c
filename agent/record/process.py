"""The record of process alarms: for each a small JSON file and a clip, in a folder of their own."""

import io
import json
import logging
import os
import queue
import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from depthgate.calibration.datasets.images import encoded
from depthgate.calibration.datasets.video import Video, write_video
from depthgate.models.errors import InputError
from depthgate.models.recipe import write_whole

from ..config.record import RecordSettings
from . import FOLDER

log = logging.getLogger(__name__)

SHELF = "process"  # in the record's folder
SHARE = 0.1  # of record.quota_mb, which they take besides
MAX_KEPT = 1000
MAX_WAITING = 8  # each with a clip of a few megabytes


@dataclass(frozen=True)
class ProcessEvent:
    """One process alarm, from when it was raised."""

    id: str  # its start, as in 20260301T081500.250Z
    station: str
    started_at: str  # ISO 8601, UTC
    ended_at: str | None  # None while it lasts, and if the station was killed meanwhile
    frame: str  # the one that raised it
    peak_score: float
    threshold: float
    recipe: str
    recipe_sha: str
    simulated: bool
    clip: str | None = None  # its file
    schema: int = 1


def process_events(state_dir: Path, limit: int = 50) -> list[ProcessEvent]:
    """Newest first. `clip` is None until the clip has been written, and if there was no room for it."""
    events = []
    for path in sorted((state_dir / FOLDER / SHELF).glob("*.json"), reverse=True)[:limit]:
        with suppress(OSError, ValueError, TypeError):  # trimmed just now, or not ours
            clip = clip_path(state_dir, path.stem)
            event = ProcessEvent(**json.loads(path.read_bytes()))
            events.append(replace(event, clip=str(clip) if clip.exists() else None))
    return events


def clip_path(state_dir: Path, event_id: str) -> Path:
    return state_dir / FOLDER / SHELF / f"{event_id}.avi"


def clip_jpegs(event: ProcessEvent, most: int = 12) -> list[bytes]:
    """Up to so many pictures, evenly from its clip; none if that is gone."""
    jpegs = []
    with suppress(OSError, InputError):
        frames = Video(Path(event.clip)) if event.clip else ()
        jpegs = [encoded(frame.colour, ".jpg") for frame in frames if frame.colour is not None]
    return [jpegs[at] for at in np.linspace(0, len(jpegs) - 1, min(most, len(jpegs))).round().astype(int)]


class ProcessRecord:
    """Writes on a thread of its own, so that no alarm waits for the disk."""

    def __init__(self, state_dir: Path, settings: RecordSettings, on_drop: Callable[[], None]) -> None:
        self._state_dir, self._folder = state_dir, state_dir / FOLDER / SHELF
        self._settings, self._on_drop = settings, on_drop
        self._waiting: queue.Queue[tuple[ProcessEvent, Sequence[bytes], float] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._run, name="record process", daemon=True)
        self._thread.start()

    def keep(self, event: ProcessEvent, jpegs: Sequence[bytes] = (), fps: float = 0.0) -> None:
        """In the place of what was kept of it before. Never blocks."""
        if self._waiting.qsize() < MAX_WAITING:
            self._waiting.put((event, jpegs, fps))
        else:
            self._on_drop()

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(5)

    def _run(self) -> None:
        with suppress(OSError):
            os.nice(5)  # on Linux, of this thread alone
        while job := self._waiting.get():
            event, jpegs, fps = job
            try:
                write_whole(self._folder / f"{event.id}.json", json.dumps(asdict(replace(event, clip=None))).encode())
                if jpegs:
                    self._write_clip(clip_path(self._state_dir, event.id), jpegs, fps)
                self._trim(0)
            except (OSError, cv2.error) as error:  # the record of results raises the alarm for a disk that fails
                log.error("process event %s cannot be kept: %s", event.id, error)
                self._on_drop()

    def _write_clip(self, path: Path, jpegs: Sequence[bytes], fps: float) -> None:
        if not self._trim(sum(map(len, jpegs))):
            raise OSError("record.quota_mb or record.min_free_mb leaves no room for its clip")
        draft = path.with_name(".draft.avi")
        write_video(draft, (np.asarray(Image.open(io.BytesIO(jpeg))) for jpeg in jpegs), fps)
        draft.replace(path)

    def _trim(self, wanted_bytes: int) -> bool:
        """The oldest clips go first, and their events much later. False if so much more cannot be made to fit."""
        for path in sorted(self._folder.glob("*.json"))[:-MAX_KEPT]:
            path.with_suffix(".avi").unlink(missing_ok=True)
            path.unlink()
        clips = {path: path.stat().st_size for path in sorted(self._folder.glob("[0-9]*.avi"), reverse=True)}
        spare_bytes = shutil.disk_usage(self._folder).free - self._settings.min_free_mb * 1e6
        room_bytes = min(SHARE * self._settings.quota_mb * 1e6, sum(clips.values()) + spare_bytes) - wanted_bytes
        if room_bytes < 0 < wanted_bytes:
            return False
        while clips and sum(clips.values()) > room_bytes:
            clips.popitem()[0].unlink()
        return True
