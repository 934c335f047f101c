"""Kept frames: one tree for each recipe and camera, trimmed oldest first."""

import hashlib
import re
import shutil
from collections import defaultdict, deque
from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from depthgate.calibration.datasets import write_frame
from depthgate.calibration.datasets.camera import CAMERA_FILE
from depthgate.models.frame import Frame

FRAMES = "frames"  # in the record's folder
REJECTS_SHARE = 0.8  # of the room, when passes and faults want the rest


class Category(Enum):
    """Where a frame goes in its tree. Calibration reads only the first."""

    GOOD = "train/good"
    CROWDED = "passed/with-others"  # a passed part beside others, of which any may be bad
    NEAR_MISS = "passed/near-miss"
    RECENT = "passed/recent"  # any other pass, which is kept only until enough have come after it
    REJECT = "test/reject"
    FAULT = "unscored/fault"
    KNOWN = "unscored/verify"  # a known part, which may be a bad one that passed


class _KeptFrame(NamedTuple):
    size_bytes: int
    files: tuple[str, ...]


class _Fifo:
    """Kept frames, oldest first."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self.frames: deque[_KeptFrame] = deque()

    def add(self, files: list[Path]) -> None:
        frame = _KeptFrame(sum(file.stat().st_size for file in files), tuple(map(str, files)))
        self.frames.append(frame)
        self.size_bytes += frame.size_bytes

    def delete_oldest(self) -> None:
        for file in self.frames[0].files:
            Path(file).unlink(missing_ok=True)
        self.size_bytes -= self.frames.popleft().size_bytes


class FrameStore:
    """For one thread. It learns what it holds from the folders, so it outlives a lost database."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._draft = folder / ".draft"
        self._rejects, self._recent, self._others = _Fifo(), _Fifo(), _Fifo()
        self._index_existing_frames()

    @property
    def size_bytes(self) -> int:
        return self._rejects.size_bytes + self._recent.size_bytes + self._others.size_bytes

    def keep(self, frame: Frame, result_id: int, recipe: str, category: Category) -> Path:
        """Write a frame, and return the file that `inspect` takes."""
        shutil.rmtree(self._draft, ignore_errors=True)
        try:
            write_frame(self._draft, replace(frame, name=f"{result_id:012d}"))
            files = self._move_draft_to(self._folder / self._tree_name(frame, recipe), category)
        finally:
            shutil.rmtree(self._draft, ignore_errors=True)
        self._fifo(category).add(files)
        return files[-1]

    def trim(self, room_bytes: float) -> None:
        """Delete until the frames fit. Rejects go last, but leave a share so that recent passes are there too."""
        room_bytes = max(room_bytes, 0)
        while self.size_bytes > room_bytes:
            larger = max(self._recent, self._others, key=lambda fifo: fifo.size_bytes)
            if larger.frames and self._rejects.size_bytes <= REJECTS_SHARE * room_bytes:
                larger.delete_oldest()
            else:
                self._rejects.delete_oldest()

    def trim_recent(self, count: int) -> None:
        while len(self._recent.frames) > count:
            self._recent.delete_oldest()

    def _fifo(self, category: Category) -> _Fifo:
        return {Category.REJECT: self._rejects, Category.RECENT: self._recent}.get(category, self._others)

    def _tree_name(self, frame: Frame, recipe: str) -> str:
        """Frames share a tree only if they are of one product, and one camera.json and one layout fit them all."""
        camera = [file.read_text() for file in self._draft.glob(CAMERA_FILE)]
        channels = sorted(file.parent.name + file.suffix for file in self._draft.glob("*/*"))
        digest = hashlib.sha256(ascii((recipe, frame.size, camera, channels)).encode()).hexdigest()
        return re.sub(r"[^\w-]", "_", recipe)[:40] + f"-{digest[:8]}"

    def _move_draft_to(self, tree: Path, category: Category) -> list[Path]:
        drafts = sorted(self._draft.glob("*/*"))  # depth, then rgb
        files = [tree / category.value / draft.relative_to(self._draft) for draft in drafts]
        tree.mkdir(parents=True, exist_ok=True)
        camera = self._draft / CAMERA_FILE
        if camera.exists() and not _same_content(camera, tree / CAMERA_FILE):
            camera.replace(tree / CAMERA_FILE)
        for file in files:  # both folders first, so that half a frame can be told from one without depth
            file.parent.mkdir(parents=True, exist_ok=True)
        return [draft.replace(file) for draft, file in zip(drafts, files, strict=True)]

    def _index_existing_frames(self) -> None:
        found = [
            (int(name), category, files)
            for category in Category
            for folder in self._folder.glob(f"*/{category.value}")
            for name, files in _whole_frames(folder).items()
        ]
        for _, category, files in sorted(found, key=lambda frame: frame[0]):
            self._fifo(category).add(files)


def _whole_frames(folder: Path) -> dict[str, list[Path]]:
    """Our frames' files, by name. Half a frame, left by a power cut, would make the folder unreadable: it goes."""
    channels = [folder / name for name in ("depth", "rgb") if (folder / name).is_dir()]
    frames: dict[str, list[Path]] = defaultdict(list)
    for channel in channels:
        for file in channel.iterdir():
            if re.fullmatch(r"[0-9]{12,}\.(png|tiff)", file.name):
                frames[file.stem].append(file)
    for name, files in list(frames.items()):
        if len(files) < len(channels) or not all(file.stat().st_size for file in files):
            for file in frames.pop(name):
                file.unlink()
    return frames


def _same_content(file: Path, other: Path) -> bool:
    return other.exists() and file.read_bytes() == other.read_bytes()
