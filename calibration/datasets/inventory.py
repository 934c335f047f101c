"""What was found at a path: its frames in groups, which of them count as good and bad, and what is not read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from depthgate.models.camera.pixels import bits_for, eight_bit
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from ..samples import GOOD, Case
from .eyecandies import COLOUR, MASK
from .folder import Folder, holder_of
from .frames import FrameReader
from .images import read_mask
from .listing import Lazy, Unread, name_order
from .pairing import KOLEKTOR_MASK, FrameFiles, Partners

T = TypeVar("T")

DEFECT = "defect"  # the kind of one that only a mask or a file's name tells
KOLEKTOR_SIZE = 232, 640  # KolektorSDD2's pictures each have a size of their own, and its authors bring them to this
KOLEKTOR_TOLERANCE = 0.25
BITS_SAMPLE = 8  # frames from which the bits of 16-bit pictures are guessed, for a recipe that does not know them
MAX_NAMED = 8  # files or folders in one line


@dataclass(frozen=True)
class Entry:
    """One frame on disk."""

    name: str
    file: Path
    read: Callable[[], Frame]
    kind: str = GOOD
    mask: Path | None = None
    notes: Callable[[], list[str]] = list  # what reading it assumes


@dataclass(frozen=True)
class Group:
    """The frames of one folder that count as one thing."""

    title: str  # such as "Good"; empty where it does not matter
    folder: Path
    count: int
    entries: Callable[[], Sequence[Entry]]  # raises if the folder's files do not make whole frames

    @classmethod
    def of(cls, title: str, folder: Path, entries: Sequence[Entry]) -> "Group":
        return cls(title, folder, len(entries), lambda: entries)


def entries_of(folder: Folder, masks: Iterable[Path] = ()) -> list[Entry]:
    """A folder's own frames, each with its mask if the folder or `masks` has one."""
    if samples := folder.eyecandies:
        return [Entry(sample.name, sample.file(COLOUR), sample.read, mask=sample.file(MASK)) for sample in samples]
    reader, mask_for = FrameReader(folder), Partners([*masks, *folder.masks])
    return [entry_of(reader, files, mask_for.of(files.origin)) for files in folder.checked_frames()]


def entry_of(reader: FrameReader, files: FrameFiles, mask: Path | None) -> Entry:
    read = partial(reader.read, files)
    if mask and mask.parent == files.origin.parent and mask.stem.endswith(KOLEKTOR_MASK):
        read = partial(_at_kolektor_size, read)
    return Entry(files.name, files.origin, read, mask=mask, notes=partial(reader.notes, files))


@dataclass
class Inventory:
    root: Path
    groups: list[Group] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def entries(self, *titles: str) -> list[Entry]:
        """Of the groups with these titles, or of all."""
        return [entry for group in self.groups if group.title in titles or not titles for entry in group.entries()]

    def frames(self, *titles: str) -> Lazy[Frame]:
        return Lazy(partial(self._frame, entry) for entry in self.entries(*titles))

    def cases(self, *titles: str) -> Lazy[Case]:
        return Lazy(partial(self._case, entry) for entry in self.entries(*titles))

    def in_words(self) -> list[str]:
        """The lines that a command begins with. They describe the first frame, which is read for that."""
        count = sum(group.count for group in self.groups)
        first = self.groups[0].entries()[0]
        frames = "1 frame" if count == 1 else f"{count} frames"
        lines = [f"Found {frames} in {self.root}, with {channels_in_words(first.read())}."]
        by_title: dict[str, list[str]] = defaultdict(list)
        for group in self.groups:
            by_title[group.title].append(f"{group.count} in {self._shown(group.folder)}")
        lines += [f"{title}: {listed(folders)}." for title, folders in by_title.items() if title]
        return [*lines, *unread_in_words(self.root, self.unread), *self.notes, *first.notes()]

    def _shown(self, folder: Path) -> str:
        return "the folder itself" if folder == self.root else shown(self.root, folder)

    def _frame(self, entry: Entry) -> Frame:
        frame = replace(entry.read(), name=entry.name)
        if frame.deep_colour is None:
            return frame
        bits = max(self._likely_bits, bits_for(int(frame.deep_colour.max())))
        return replace(frame, colour=eight_bit(frame.deep_colour, bits))

    @cached_property
    def _likely_bits(self) -> int:
        """From frames all over, so that a dark one is not brightened."""
        peaks = [0]
        for group in _spread(self.groups):
            with suppress(InputError):  # a damaged file is refused when its turn comes
                entries = _spread(group.entries(), max(BITS_SAMPLE // len(self.groups), 1))
                frames = (entry.read() for entry in entries)
                peaks.extend(int(frame.deep_colour.max()) for frame in frames if frame.deep_colour is not None)
        return bits_for(max(peaks))

    def _case(self, entry: Entry) -> Case:
        frame = self._frame(entry)
        if entry.kind == GOOD or entry.mask is None:
            return Case(frame, entry.kind)
        mask = read_mask(entry.mask)
        if frame.size == KOLEKTOR_SIZE and _is_near_kolektor_size(mask.shape[::-1]):
            mask = cv2.resize(mask.astype(np.float32), KOLEKTOR_SIZE) >= 0.5
        if mask.shape[::-1] != frame.size:
            raise InputError(f"{entry.mask}: is {mask.shape[1]}x{mask.shape[0]}, unlike its frame {frame.origin}")
        return Case(frame, entry.kind, mask)


def frames_inventory(path: Path) -> Inventory:
    """The frames of a folder, or those below it if it has none; or the one frame that a file belongs to."""
    if not path.exists():
        raise InputError(f"{path}: does not exist")
    inventory = Inventory(path)
    if not path.is_dir():
        inventory.groups.append(Group.of("", path, [_entry_at(path)]))
        return inventory
    top = holder_of(path)
    _add_frames(inventory, top, prefix="")
    if not inventory.groups:
        unread = "".join(f"; {shown(path, file)} is not read ({why})" for file, why in inventory.unread[:1])
        raise InputError(f"{path}: holds no frames; expected rgb/, depth/, xyz/ or pictures{unread}")
    return inventory


def _add_frames(inventory: Inventory, folder: Folder, prefix: str) -> None:
    """Frames from below the root have their folders in their names, so that no two share one."""
    if folder.frames:
        found = [replace(entry, name=prefix + entry.name) for entry in entries_of(folder)]
        inventory.groups.append(Group.of("Folders" if prefix else "", folder.path, found))
        inventory.unread += [Unread(path, "a folder beside the frames") for path in folder.other_folders()]
        inventory.unread += [Unread(mask, "masks") for mask in folder.masks if mask.parent == folder.path]
    else:
        for child in folder.children:
            is_only_child = len(folder.children) == 1
            _add_frames(inventory, child, prefix if is_only_child else f"{prefix}{child.name}/")
    inventory.unread += folder.unread


def _entry_at(file: Path) -> Entry:
    """The frame that a file belongs to, with its partner. The folder's other frames need not be whole."""
    folder = holder_of(file.parent)
    for sample in folder.eyecandies:
        if file.name.startswith(f"{sample.name}_"):
            return Entry(sample.name, file, sample.read)
    files = folder.frame_with(file)
    if files is None:
        return entry_of(FrameReader(folder), FrameFiles(file.stem, file, None), None)
    return entry_of(FrameReader(folder), folder.checked(files), Partners(folder.masks).of(files.origin))


def channels_in_words(frame: Frame) -> str:
    if frame.colour is None:
        channels = "depth and no colour"
    else:
        channels = "colour and no depth" if frame.depth is None else "colour and depth"
    return "{}, at {}x{}".format(channels, *frame.size)


def unread_in_words(root: Path, unread: Iterable[Unread]) -> list[str]:
    """A line for each reason."""
    by_reason: dict[str, list[str]] = defaultdict(list)
    for path, why in sorted(set(unread), key=lambda item: (item.path.parent, name_order(item.path))):
        by_reason[why].append(shown(root, path))
    return [f"Not read ({why}): {listed(names)}." for why, names in by_reason.items()]


def shown(root: Path, path: Path) -> str:
    """From the root, and a folder with a slash."""
    relative = path.relative_to(root) if root in path.parents else path
    return f"{relative}/" if path.is_dir() else str(relative)


def listed(names: Sequence[str]) -> str:
    if len(names) > MAX_NAMED:
        return f"{', '.join(names[:MAX_NAMED])} and {len(names) - MAX_NAMED} more"
    return ", ".join(names)


def _spread(items: Sequence[T], most: int = BITS_SAMPLE) -> Sequence[T]:
    return items[:: max(len(items) // most, 1)][:most]


def _is_near_kolektor_size(size: tuple[int, ...]) -> bool:
    return bool(np.allclose(size, KOLEKTOR_SIZE, rtol=KOLEKTOR_TOLERANCE))


def _at_kolektor_size(read: Callable[[], Frame]) -> Frame:
    frame = read()
    if frame.colour is None or frame.depth is not None or not _is_near_kolektor_size(frame.size):
        return frame
    return replace(frame, colour=cv2.resize(frame.colour, KOLEKTOR_SIZE), lens=None, deep_colour=None)
