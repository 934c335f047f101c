"""Clips of a line, and where each is anomalous: videos, folders of frames, or files of X3D features."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from .anomalies import NAME, Row, name_key, read_rows
from .frames import CHANNELS, frames_in
from .images import LARGEST_FRAME_PX, TOO_LARGE
from .listing import entries, pictures, subfolder

VIDEOS = {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts", ".ts"}
SPLITS = ("train", "test")
NORMAL = {"normal", "good"}
PUBLISHED_NORMAL = re.compile(r"(?<![a-z])normal(?![a-z]).*\.npy$")  # as in Training_Normal_Videos_Anomaly
ANOMALOUS = {"anomalous", "abnormal", "anomaly", "anomalies"}
_LOGGING: Any = getattr(cv2.utils, "logging", cv2)  # in OpenCV 4.11, the last for numpy 1, it is at the top

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # a refusal is one line, and FFmpeg would add its own


@dataclass(frozen=True)
class Clip:
    path: Path
    events: tuple[Row, ...] = ()  # those with frames
    somewhere: bool = False  # it is anomalous, and nobody has said where

    def fps(self, otherwise: float) -> float:
        """A folder of frames does not say, nor does every video."""
        told = 0.0 if self.path.is_dir() else _opened(self.path).get(cv2.CAP_PROP_FPS)
        return told if 0 < told < 1000 else otherwise

    def frames(self) -> Iterator[Frame]:
        return iter(frames_in(self.path)) if self.path.is_dir() else _video_frames(self.path)

    __iter__ = frames

    def features(self, like: tuple[int, ...] | None = None) -> Array:
        """(T, H, W, C) from a file of (C, T, H, W). Several windows in one file count by their maximum."""
        try:
            stored = np.load(self.path, allow_pickle=False)
        except (ValueError, EOFError):
            stored = None
        if not (isinstance(stored, np.ndarray) and stored.dtype.kind == "f" and stored.ndim in (4, 5) and stored.size):
            raise InputError(f"{self.path}: is not an array of X3D features, such as float32 (192, 16, 10, 10)")
        if not np.abs(stored).max() < np.finfo(np.float16).max:
            raise InputError(f"{self.path}: holds values that are not finite, or far too large")
        features = np.moveaxis(stored.max(0) if stored.ndim == 5 else stored, 0, -1).astype(np.float32)
        if like and features.shape != like:
            raise InputError(f"{self.path}: has the shape {stored.shape}, and the watch takes {(like[-1], *like[:-1])}")
        return features

    def marks(self, frames: int) -> Array:
        """For each of its frames, the number of its event from 1, or 0. A clip marked as a whole is one event."""
        marks = np.full(frames, int(self.somewhere))
        for number, row in enumerate(self.events, 1):
            assert row.frames
            if row.frames[0] >= frames:
                raise InputError(f"{row.origin}: {self.path.name} has only {frames} frames, counted from 0")
            marks[row.frames[0] : row.frames[1] + 1] = number
        return marks


def read_clips(root: Path, split: str, of_features: bool = False) -> tuple[list[Clip], list[str]]:
    """The clips of `train` or `test`, and notes for the user. Of the other split only the names are read."""
    if not root.is_dir():
        raise InputError(f"{root}: is not a folder; expected {split}/ with clips, and {NAME}")
    found = {one: _listed(root, one, of_features) for one in SPLITS}
    if not found[split]:
        kinds = ".npy files" if of_features else "videos or folders of frames"
        hint = "; .npy files go with --features files" if not of_features and _listed(root, split, True) else ""
        raise InputError(f"{root}: has no {split}/ with {kinds}{hint}")
    table = next((path for path in entries(root) if path.name.lower() == NAME), None)
    if table is None:
        if not any(_in_normal(name) or _in_anomalous(name) for name in found[split]):
            raise InputError(f"{root}: needs {NAME}, or its clips in {split}/normal and {split}/anomalous")
        return [_clip(path, [], _in_anomalous(name) or not _in_normal(name)) for name, path in found[split].items()], []
    rows, strays = _matched(read_rows(table), [name for one in SPLITS for name in found[one]])
    unmarked = [name for name in found[split] if not rows[name]]
    if strays and unmarked and all(found.values()):  # a slip of the pen would make an anomalous clip a normal one
        raise InputError(f"{strays[0].origin}: there is no clip {strays[0].clip} in train/ or test/")
    notes = [f"{len(strays)} rows of {NAME} name clips that are not here, such as {one.clip}." for one in strays[:1]]
    clips = [_clip(path, rows[name], _in_anomalous(name)) for name, path in found[split].items()]
    return clips, notes


def write_video(path: Path, pictures: Iterable[Array], fps: float) -> None:
    """RGB pictures as Motion JPEG, which is quick to write and which any player opens."""
    first = next(pictures := iter(pictures))
    path.parent.mkdir(parents=True, exist_ok=True)
    video = cv2.VideoWriter(str(path.absolute()), cv2.VideoWriter.fourcc(*"MJPG"), fps, first.shape[1::-1])
    if not video.isOpened():
        raise OSError(f"{path}: a video cannot be written there")
    for picture in itertools.chain([first], pictures):
        video.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    video.release()


def _clip(path: Path, rows: list[Row], by_name: bool) -> Clip:
    events = tuple(row for row in rows if row.frames)
    somewhere = any(row.anomalous for row in rows) if rows else by_name
    return Clip(path, somewhere=somewhere) if path.suffix.lower() == ".npy" or not events else Clip(path, events)


def _in_normal(name: str) -> bool:
    return not NORMAL.isdisjoint(name.split("/")[:-1]) or bool(PUBLISHED_NORMAL.search(name))


def _in_anomalous(name: str) -> bool:
    return not ANOMALOUS.isdisjoint(name.split("/")[:-1])


def _matched(rows: list[Row], names: list[str]) -> tuple[dict[str, list[Row]], list[Row]]:
    """Each clip's rows, and the rows of no clip. A row may leave out the folders and the extension."""
    called: dict[str, set[str]] = {}
    for name in names:
        for parts in (name.split("/"), str(PurePosixPath(name).with_suffix("")).split("/")):
            for start in range(len(parts)):
                called.setdefault("/".join(parts[start:]), set()).add(name)
    matched: dict[str, list[Row]] = {name: [] for name in names}
    for row in rows:
        if len(meant := sorted(called.get(row.clip, ()))) > 1:
            raise InputError(f"{row.origin}: {row.clip} could be {meant[0]} or {meant[1]}; write it with its folder")
        for name in meant:
            matched[name].append(row)
    return matched, [row for row in rows if row.clip not in called]


def _listed(root: Path, split: str, of_features: bool) -> dict[str, Path]:
    """By the key of the path from the root. The published features come with a list for each split."""
    if folder := subfolder(root, split):
        return {name_key(path.relative_to(root).as_posix()): path for path in _clips_in(folder, of_features)}
    lists = [path for path in entries(root) if of_features and path.name.lower().endswith(f"{split}.txt")]
    lines = lists[0].read_text("utf-8-sig", errors="replace").splitlines() if lists else []
    return {name_key(line): root / line for line in (line.strip().replace("\\", "/") for line in lines) if line}


def _clips_in(folder: Path, of_features: bool) -> Iterator[Path]:
    for path in entries(folder):
        if not path.is_dir():
            if path.suffix.lower() in ({".npy"} if of_features else VIDEOS):
                yield path
        elif not of_features and _is_frames(path):
            yield path
        elif not path.name.lower().endswith("_gt"):
            yield from _clips_in(path, of_features)


def _is_frames(folder: Path) -> bool:
    """UCSD keeps masks in folders beside its clips, and a folder of videos may hold their thumbnails."""
    others = folder.name.lower().endswith("_gt") or any(path.suffix.lower() in VIDEOS for path in entries(folder))
    return not others and bool(subfolder(folder, *CHANNELS) or pictures(folder))


def _opened(path: Path) -> cv2.VideoCapture:
    with path.open("rb") as file:  # by descriptor, as FFmpeg reads more into a name, and OpenCV needs it to be text
        level = _LOGGING.setLogLevel(0)
        video = cv2.VideoCapture(f"/proc/self/fd/{file.fileno()}", cv2.CAP_FFMPEG)
        _LOGGING.setLogLevel(level)
    if not video.isOpened():
        raise InputError(f"{path}: is not a video that can be read")
    if video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT) > LARGEST_FRAME_PX:
        raise InputError(f"{path}: {TOO_LARGE}")
    return video


def _video_frames(path: Path) -> Iterator[Frame]:
    video, count = _opened(path), 0
    promised = video.get(cv2.CAP_PROP_FRAME_COUNT)
    while (read := video.read())[0]:
        yield Frame(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), name=str(count), origin=str(path))
        count += 1
    if path.suffix.lower() == ".avi" and count < 0.9 * promised:  # other formats only estimate their length
        raise InputError(f"{path}: is cut short or damaged: {count} of its {promised:.0f} frames can be read")
