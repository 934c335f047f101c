"""Clips of a line, and where each is anomalous: videos, folders of frames, or files of X3D features."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.recipe import Contents

from ...datasets import read_frames
from ...datasets.folder import Folder
from ...datasets.inventory import channels_in_words, frames_inventory, unread_in_words
from ...datasets.listing import Unread, entries, subfolder, subfolders
from ...datasets.names import Role, plain_role
from ...datasets.tables import read_table_bytes
from ...datasets.video import VIDEO_SUFFIXES, Video
from .anomalies import TABLE_NAME, Row, name_key, read_rows

SPLITS = ("train", "test")
LARGEST_FEATURES_MB = 500  # of one file; a window of X3D's takes 1.2
PUBLISHED_NORMAL = re.compile(r"(?<![a-z])normal(?![a-z]).*\.npy$")  # as in Training_Normal_Videos_Anomaly
MASKS_SUFFIX = "_gt"  # UCSD keeps masks in such folders beside its clips


@dataclass(frozen=True)
class Clip:
    path: Path
    events: tuple[Row, ...] = ()  # the rows that give its anomalous frames
    marked_whole: bool = False  # it is anomalous, and nobody has said where

    def fps(self, otherwise: float) -> float:
        """A folder of frames does not say, nor does every video."""
        if self.path.is_dir():
            return otherwise
        return Video(self.path).fps() or otherwise

    def frames(self) -> Iterator[Frame]:
        return iter(read_frames(self.path) if self.path.is_dir() else Video(self.path))

    def features(self, shape: tuple[int, ...] | None = None) -> Array:
        """(T, H, W, C) from a file of (C, T, H, W). Several windows in one file count by their maximum."""
        stored = _read_features(self.path)
        window = stored.max(0) if stored.ndim == 5 else stored
        features = np.moveaxis(window, 0, -1).astype(np.float32)
        if shape and features.shape != shape:
            as_stored = (shape[-1], *shape[:-1])
            raise InputError(f"{self.path}: has the shape {stored.shape}, and the watch takes {as_stored}")
        return features

    def marks(self, frames: int) -> Array:
        """For each of its frames, the number of its event from 1, or 0. A clip marked as a whole is one event."""
        marks = np.full(frames, 1 if self.marked_whole else 0)
        for number, row in enumerate(self.events, 1):
            assert row.frames
            first, last = row.frames
            if first >= frames:
                raise InputError(f"{row.origin}: {self.path.name} has only {frames} frames, counted from 0")
            marks[first : last + 1] = number
        return marks


def read_clips(root: Path, split: str, of_features: bool = False) -> tuple[list[Clip], list[str]]:
    """The clips of `train` or `test`, and notes for the user. Of the other split only the names are read."""
    if not root.is_dir():
        raise InputError(f"{root}: is not a folder; expected {split}/ with clips, and {TABLE_NAME}")
    by_split = {name: _paths_by_name(root, name, of_features) for name in SPLITS}
    paths = by_split[split]
    if not paths:
        raise _no_clips(root, split, of_features)
    table = _table_in(root)
    if table is None:
        return _marked_by_folder(root, split, paths), []

    rows_by_clip, strays = _match_rows(table, [name for names in by_split.values() for name in names])
    some_unmarked = any(not rows_by_clip[name] for name in paths)
    if strays and some_unmarked and all(by_split.values()):  # a misspelt name would make an anomalous clip normal
        raise InputError(f"{strays[0].origin}: there is no clip {strays[0].clip} in train/ or test/")
    clips = [_marked_by_rows(name, path, rows_by_clip[name]) for name, path in paths.items()]
    if strays:
        return clips, [f"{len(strays)} rows of {TABLE_NAME} name clips that are not here, such as {strays[0].clip}."]
    return clips, []


def is_test_clips(recipe: Contents, data: Path) -> bool:
    """Any data tests a watch that is alone. Beside checks of parts, only marked clips do."""
    if not recipe.checks:
        return True
    if not data.is_dir():
        return False
    tests = subfolder(data, "test") or data
    bad_folders = [folder for folder in subfolders(tests) if plain_role(folder.name) is Role.BAD]
    return bool(_table_in(data)) or any(not _is_frames_folder(folder) for folder in bad_folders)


def clips_found(root: Path, split: str) -> list[str]:
    """What a split holds, in words."""
    of_features = root.is_dir() and not _paths_by_name(root, split, of_features=False)
    try:
        clips, _ = read_clips(root, split, of_features)
    except InputError:  # the command refuses it next, and knows which kind of clip was asked for
        return []
    frame = None if of_features else next(clips[0].frames(), None)
    content = channels_in_words(frame) if frame else "X3D features"
    anomalous = sum(bool(clip.events or clip.marked_whole) for clip in clips)
    told_by = TABLE_NAME if _table_in(root) else "their folders"
    unread = _unread_in(subfolder(root, split), {clip.path for clip in clips})
    return [
        f"Found {len(clips)} clips for {split} in {root}, with {content}.",
        f"Normal: {len(clips) - anomalous}. With an anomaly: {anomalous}. Told by {told_by}.",
        *unread_in_words(root, unread),
    ]


def _unread_in(folder: Path | None, clips: set[Path]) -> Iterator[Unread]:
    for path in entries(folder) if folder else ():
        if path in clips:
            yield from frames_inventory(path).unread if path.is_dir() else ()
        elif path.is_dir() and not path.name.lower().endswith(MASKS_SUFFIX):
            yield from _unread_in(path, clips)
        else:
            yield Unread(path, "not a clip")


def _read_features(path: Path) -> Array:
    if path.stat().st_size > LARGEST_FEATURES_MB * 1_000_000:
        raise InputError(f"{path}: is larger than the largest file of features, {LARGEST_FEATURES_MB} MB")
    try:
        stored = np.load(path, mmap_mode="r")  # mapped, as its header may claim any size
    except (ValueError, EOFError):
        stored = None
    if not (isinstance(stored, np.ndarray) and stored.dtype.kind == "f" and stored.ndim in (4, 5) and stored.size):
        raise InputError(f"{path}: is not an array of X3D features, such as float32 (192, 16, 10, 10)")
    if not np.abs(stored).max() < np.finfo(np.float16).max:
        raise InputError(f"{path}: holds values that are not finite, or far too large")
    return stored


def _no_clips(root: Path, split: str, of_features: bool) -> InputError:
    if of_features:
        return InputError(f"{root}: has no {split}/ with .npy files")
    hint = "; .npy files go with --features files" if _paths_by_name(root, split, of_features=True) else ""
    return InputError(f"{root}: has no {split}/ with videos or folders of frames{hint}")


def _table_in(root: Path) -> Path | None:
    return next((path for path in entries(root) if path.name.lower() == TABLE_NAME), None)


def _marked_by_folder(root: Path, split: str, paths: dict[str, Path]) -> list[Clip]:
    """Without a table, every clip that is not in a folder of normal ones is anomalous as a whole."""
    if not any(_in_normal_folder(name) or _in_anomalous_folder(name) for name in paths):
        raise InputError(f"{root}: needs {TABLE_NAME}, or its clips in {split}/normal and {split}/anomalous")
    return [
        Clip(path, marked_whole=_in_anomalous_folder(name) or not _in_normal_folder(name))
        for name, path in paths.items()
    ]


def _marked_by_rows(name: str, path: Path, rows: list[Row]) -> Clip:
    if not rows:
        return Clip(path, marked_whole=_in_anomalous_folder(name))
    events = tuple(row for row in rows if row.frames)
    if events and path.suffix.lower() != ".npy":  # a file of features has no frames to mark
        return Clip(path, events)
    return Clip(path, marked_whole=any(row.anomalous for row in rows))


def _in_normal_folder(name: str) -> bool:
    return Role.GOOD in map(plain_role, name.split("/")[:-1]) or bool(PUBLISHED_NORMAL.search(name))


def _in_anomalous_folder(name: str) -> bool:
    return Role.BAD in map(plain_role, name.split("/")[:-1])


def _match_rows(table: Path, names: list[str]) -> tuple[dict[str, list[Row]], list[Row]]:
    """Each clip's rows, and the rows that name no clip."""
    clips_by_spelling: dict[str, set[str]] = {}
    for name in names:
        for spelling in _spellings(name):
            clips_by_spelling.setdefault(spelling, set()).add(name)
    rows_by_clip: dict[str, list[Row]] = {name: [] for name in names}
    strays = []
    for row in read_rows(table, clips_by_spelling):
        meant = sorted(clips_by_spelling.get(row.clip, ()))
        if len(meant) > 1:
            raise InputError(f"{row.origin}: {row.clip} could be {meant[0]} or {meant[1]}; write it with its folder")
        if meant:
            rows_by_clip[meant[0]].append(row)
        else:
            strays.append(row)
    return rows_by_clip, strays


def _spellings(name: str) -> Iterator[str]:
    """The ways in which a row may name a clip: it may leave out leading folders, and the extension."""
    for path in (name, str(PurePosixPath(name).with_suffix(""))):
        pieces = path.split("/")
        for start in range(len(pieces)):
            yield "/".join(pieces[start:])


def _paths_by_name(root: Path, split: str, of_features: bool) -> dict[str, Path]:
    """A split's clips, by the `name_key` of their paths from the root."""
    if folder := subfolder(root, split):
        return {name_key(path.relative_to(root).as_posix()): path for path in _clips_in(folder, of_features)}
    return _listed_features(root, split) if of_features else {}


def _listed_features(root: Path, split: str) -> dict[str, Path]:
    """The published features have no folder for a split, but a text file that lists its paths."""
    listing = next((path for path in entries(root) if path.name.lower().endswith(f"{split}.txt")), None)
    if listing is None:
        return {}
    lines = read_table_bytes(listing).decode("utf-8-sig", errors="replace").splitlines()
    paths = [line.strip().replace("\\", "/") for line in lines]
    return {name_key(path): root / path for path in paths if path}


def _clips_in(folder: Path, of_features: bool) -> Iterator[Path]:
    suffixes = {".npy"} if of_features else VIDEO_SUFFIXES
    for path in entries(folder):
        if not path.is_dir():
            if path.suffix.lower() in suffixes:
                yield path
        elif path.name.lower().endswith(MASKS_SUFFIX):
            continue
        elif not of_features and _is_frames_folder(path):
            yield path
        else:
            yield from _clips_in(path, of_features)


def _is_frames_folder(folder: Path) -> bool:
    if any(path.suffix.lower() in VIDEO_SUFFIXES for path in entries(folder)):  # its pictures are their thumbnails
        return False
    listed = Folder(folder)
    may_be_features = not listed.channels and all(files.origin.suffix.lower() == ".npy" for files in listed.frames)
    return bool(listed.frames) and not may_be_features
