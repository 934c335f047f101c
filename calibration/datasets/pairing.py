"""Which files make one frame: by the folders that they are in, such as color/ and depth/, or by their own names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .camera import CAMERA_FILE, OTHER_CAMERA_FILES
from .cloud import PCD, PLY
from .depth import NPY, RAW
from .images import SUFFIXES, TIFF_SUFFIXES, is_deep
from .listing import Unread, name_order
from .names import Channel, channel_of_file, frame_key, is_aligned, without_channel
from .viewer import METADATA_ENDING

SUFFIXES_OF = {
    Channel.COLOUR: SUFFIXES,
    Channel.DEPTH: SUFFIXES | {NPY, RAW, PLY, PCD},
    Channel.CLOUD: TIFF_SUFFIXES | {NPY, PLY, PCD},
    Channel.MASK: SUFFIXES,
}
ABOUT_FRAMES = (CAMERA_FILE, *OTHER_CAMERA_FILES, METADATA_ENDING, "made_for.json", "truth.json")  # name endings
MAP_ENDING = ".map.png"  # of what `inspect --maps` writes, beside NAME.npy
KOLEKTOR_MASK, KOLEKTOR_STRAY = "_GT", " (copy)"  # KolektorSDD2's download holds one picture and its mask twice


class FrameFiles(NamedTuple):
    name: str
    colour: Path | None
    depth: Path | None  # or a cloud

    @property
    def origin(self) -> Path:
        origin = self.colour or self.depth
        assert origin
        return origin


class Partners:
    """Finds the file that belongs to another: one with its stem, or else the only one with its `frame_key`."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._by_stem = {file.stem: file for file in files}
        self._by_key: dict[tuple[str, ...], list[Path]] = defaultdict(list)

    def of(self, file: Path) -> Path | None:
        if file.stem in self._by_stem or not self._by_stem:
            return self._by_stem.get(file.stem)
        if not self._by_key:  # most folders never need it
            for stem, candidate in self._by_stem.items():
                self._by_key[frame_key(stem)].append(candidate)
        candidates = self._by_key.get(frame_key(file.stem), [])
        return candidates[0] if len(candidates) == 1 else None


@dataclass
class SortedFiles:
    """One folder's files by what they hold."""

    colours: list[Path] = field(default_factory=list)
    depths: list[Path] = field(default_factory=list)  # and clouds
    masks: list[Path] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)

    def add_channel(self, channel: Channel, files: Iterable[Path]) -> None:
        """The files of a folder such as rgb/."""
        readable = self._readable(files, SUFFIXES_OF[channel])
        if channel is Channel.COLOUR:
            self.colours += readable
        elif channel is Channel.MASK:
            self.masks += readable
        else:
            has_several_forms = len({file.suffix for file in readable}) > 1
            self.depths += self._best_forms(readable) if has_several_forms else readable

    def add_loose(self, files: Iterable[Path]) -> None:
        """Files whose own names have to say what they hold. A word such as `mask` counts only beside a partner."""
        readable = self._readable(files, SUFFIXES_OF[Channel.DEPTH])
        if any(file.stem.endswith(KOLEKTOR_MASK) for file in readable):
            readable = self._without(readable, [file for file in readable if KOLEKTOR_STRAY in file.stem], "a copy")
        by_channel: dict[Channel | None, list[Path]] = defaultdict(list)
        for file in readable:
            by_channel[_channel_of(file)].append(file)
        pictures = by_channel[Channel.COLOUR] + by_channel[None]
        depths = self._best_forms(by_channel[Channel.DEPTH] + by_channel[Channel.CLOUD])
        if len(by_channel[None]) > len(by_channel[Channel.COLOUR]) and not _any_pair(depths, pictures):
            pictures, depths = self._without_false_depths(pictures, depths)

        masks, others = by_channel[Channel.MASK], by_channel[Channel.OTHER]
        if _any_pair(masks, pictures + depths):
            self.masks += masks
        else:
            pictures += masks
        if not _any_pair(others, pictures + depths):  # such as snapshots of infrared alone
            pictures += [file for file in others if file.suffix.lower() in SUFFIXES]
        self.unread += [Unread(file, "neither colour nor depth") for file in set(others) - set(pictures)]
        self.colours += sorted(pictures, key=name_order)
        self.depths += sorted(depths, key=name_order)

    def _readable(self, files: Iterable[Path], suffixes: set[str]) -> list[Path]:
        files = [file for file in files if not file.name.endswith(ABOUT_FRAMES)]
        maps = [file for file in files if file.name.endswith(MAP_ENDING)]
        maps += [file.with_name(file.name.removesuffix(MAP_ENDING) + NPY) for file in maps]
        files = self._without(files, maps, "maps that inspect wrote")
        others = [file for file in files if file.suffix.lower() not in suffixes]
        return self._without(files, others, "not a format for frames")

    def _without(self, files: list[Path], unwanted: Iterable[Path], why: str) -> list[Path]:
        if not (dropped := set(unwanted)):
            return files
        self.unread += [Unread(file, why) for file in files if file in dropped]
        return [file for file in files if file not in dropped]

    def _best_forms(self, depths: list[Path]) -> list[Path]:
        """A frame's depth may be there in several forms, such as the Viewer's .raw and its colourised .png."""
        best: dict[tuple[str, ...], tuple[bool, int]] = {}
        for file in depths:
            key = frame_key(file.stem)
            best[key] = min(best.get(key, _rank(file)), _rank(file))
        lesser = [file for file in depths if _rank(file) > best[frame_key(file.stem)]]
        return self._without(depths, lesser, "depth that is read from another file")

    def _without_false_depths(self, pictures: list[Path], depths: list[Path]) -> tuple[list[Path], list[Path]]:
        """Among plain pictures, `wrong_depth.jpg` is one more of them, and `model.ply` is no frame."""
        photos = [file for file in depths if file.suffix.lower() in SUFFIXES and not is_deep(file)]
        strays = [file for file in depths if channel_of_file(file.stem) is None and len(depths) < len(pictures)]
        depths = self._without(depths, strays, "no picture has such a name")
        return pictures + photos, [file for file in depths if file not in photos]


def paired(colours: Sequence[Path], depths: Sequence[Path]) -> list[FrameFiles]:
    """A frame for each colour file, and then one for each depth file that has none."""
    depth_for, colour_for = Partners(depths), Partners(colours)
    frames = []
    for colour in colours:
        depth = depth_for.of(colour)
        if depth is None or depth.stem == colour.stem:
            frames.append(FrameFiles(colour.stem, colour, depth))
        elif colour_for.of(depth) == colour:
            frames.append(FrameFiles(without_channel(colour.stem), colour, depth))
        else:
            frames.append(FrameFiles(colour.stem, colour, None))
    taken = {frame.depth for frame in frames}
    return frames + [FrameFiles(depth.stem, None, depth) for depth in depths if depth not in taken]


def _channel_of(file: Path) -> Channel | None:
    named, suffix = channel_of_file(file.stem), file.suffix.lower()
    if suffix in (PLY, PCD):
        return Channel.CLOUD
    if suffix in (NPY, RAW):
        return Channel.DEPTH if named in (None, Channel.DEPTH, Channel.CLOUD) else Channel.OTHER
    if named is Channel.CLOUD and suffix not in TIFF_SUFFIXES:  # a picture of a cloud
        return Channel.OTHER
    return named


def _rank(depth: Path) -> tuple[bool, int]:
    """The lowest is read. A picture beside an array is often only for looking at, and a cloud may be unorganised."""
    form = {NPY: 0, RAW: 0, PLY: 2, PCD: 2}.get(depth.suffix.lower(), 1)
    return not is_aligned(depth.stem), form


def _any_pair(files: list[Path], others: list[Path]) -> bool:
    keys = {frame_key(file.stem) for file in files}
    return bool(keys) and any(frame_key(other.stem) in keys for other in others)
