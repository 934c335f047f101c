"""One folder as people keep it: its frames' files, their masks, the folders below it, and what is left over."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from depthgate.models.errors import InputError

from .camera import CameraFile
from .eyecandies import COLOUR, eyecandies_samples
from .images import SUFFIXES, is_deep_grey
from .listing import Unread, entries
from .names import (
    CHANNEL_WORDS,
    TEST_NAMES,
    Channel,
    Role,
    channel_of_folder,
    is_aligned,
    plain_role,
    split_name,
    without_numbers,
    words_of,
)
from .pairing import FrameFiles, Partners, SortedFiles, paired

MAX_LEVELS = 8  # of folders below the one that was named; links may lead round in a circle
OUR_CHANNELS = ("rgb", "depth", "xyz", "gt")

Channels = dict[Channel, Path]


class Folder:
    """Listing it raises nothing about its frames. `checked_frames` does, so a folder that nobody reads stops nobody."""

    def __init__(self, path: Path, level: int = 0, channels: Channels | None = None) -> None:
        """`channels` are given where they stand above the folder, as for `good` in rgb/good and depth/good."""
        self.path = path
        self.name = path.resolve().name if path.name in ("", "..") else path.name
        self.unread: list[Unread] = []
        self._level = level
        self._rivals: list[Path] = []  # folders of which any could be the colour, or the depth
        loose, self._subfolders = ([], []) if channels else _files_and_folders(path)
        self.channels = channels or self._choose_channels(loose)
        self.eyecandies = eyecandies_samples(loose)
        if self.eyecandies:
            self._files = SortedFiles(colours=[sample.file(COLOUR) for sample in self.eyecandies])
        else:
            self._files = self._sorted_files(loose)
        self.unread += self._files.unread
        self.frames = paired(self._files.colours, self._files.depths)
        self.masks = self._files.masks
        if self.masks and not self.frames:  # they may be pictures of labels
            self.unread.append(Unread(self.masks[0].parent, "masks by its name, with no frames beside it"))

    @cached_property
    def children(self) -> list["Folder"]:
        """The folders below it that hold frames, however deep. Asking for them adds the others to `unread`."""
        below = [(path, None) for path in self._subfolders] + [*self._below_channels()]
        children = []
        for path, channels in below:
            if self._level >= MAX_LEVELS or (path.is_symlink() and path.resolve() in self.path.resolve().parents):
                self.unread.append(Unread(path, "too deep"))
                continue
            try:
                child = Folder(path, self._level + 1, channels)
            except PermissionError:  # such as a disk's lost+found
                self.unread.append(Unread(path, "no permission"))
                continue
            if child.frames or child.children:
                children.append(child)
            else:
                self.unread += child.unread
        return children

    def other_folders(self) -> list[Path]:
        """Those below it that are not its channels, without looking into them."""
        return self._subfolders + [path for path, _ in self._below_channels()]

    def checked_frames(self) -> list[FrameFiles]:
        """A frame that lacks one of its two files is refused now, not halfway through a run."""
        if self._rivals:
            names = " and ".join(f"{path.name}/" for path in self._rivals)
            raise InputError(f"{self.path}: {names} could each be the frames' own; name that one rgb/ or depth/")
        for files in (self._files.colours, self._files.depths):
            _require_different_stems(files)
        if self.frames and not self._files.colours:
            self._require_no_unknown_colour()
        if not self._files.depths:
            _require_no_depth_among(self._files.colours)
        return [self.checked(frame) for frame in self.frames]

    def checked(self, frame: FrameFiles) -> FrameFiles:
        depth_folder = self.channels.get(Channel.DEPTH) or self.channels.get(Channel.CLOUD)
        if frame.depth is None and (depth_folder or self._files.depths):
            expected = "16-bit depth, or a point cloud, of the same name"
            raise InputError(f"{frame.colour}: has no partner in {depth_folder or self.path}; expected {expected}")
        if frame.colour is None and (Channel.COLOUR in self.channels or self._files.colours):
            colour_folder = self.channels.get(Channel.COLOUR, self.path)
            raise InputError(f"{frame.depth}: has no partner in {colour_folder}; expected a picture of the same name")
        return frame

    def frame_with(self, file: Path) -> FrameFiles | None:
        """The frame that a file belongs to. A colourised picture of depth stands for the depth beside it."""
        for path in (file, Partners(self._files.depths).of(file)):
            for frame in self.frames:
                for member in (frame.colour, frame.depth):
                    if member and path and member.name == path.name and member.parent.samefile(file.parent):
                        return frame
        return None

    def _choose_channels(self, loose: list[Path]) -> Channels:
        """Takes those of its subfolders that are channels out of `_subfolders`."""
        if normals := _surface_normals(self._subfolders):
            self._subfolders.remove(normals)
            self.unread.append(Unread(normals, "another channel"))
        candidates: dict[Channel, list[Path]] = defaultdict(list)
        for path in self._subfolders:
            if channel := channel_of_folder(path.name):
                candidates[channel].append(path)
        if self._are_ordinary_folders(candidates, loose):
            candidates = {channel: paths for channel, paths in candidates.items() if channel is Channel.MASK}
        chosen = {channel: self._best(paths) for channel, paths in candidates.items()}
        chosen.pop(Channel.OTHER, None)
        if Channel.DEPTH in chosen:
            chosen.pop(Channel.CLOUD, None)
        named = [path for paths in candidates.values() for path in paths]
        self._subfolders = [path for path in self._subfolders if path not in named]
        if set(chosen) <= {Channel.MASK} and self._subfolders:  # such as ground_truth/ beside the splits
            return chosen if any(_holds_files(path) for path in chosen.values()) else {}
        self.unread += [Unread(path, "another channel") for path in named if path not in chosen.values()]
        return chosen

    def _are_ordinary_folders(self, candidates: dict[Channel, list[Path]], loose: list[Path]) -> bool:
        """Whether folders with the names of channels are something else."""
        names = [path.name.lower() for path in self._subfolders]
        if "rgb" in names:
            return False
        if any(plain_role(name) is Role.GOOD for name in names):  # MVTec's test/color/ is a kind of defect
            return True
        if set(candidates) != {Channel.COLOUR}:
            return False
        if split_name(self.name) in TEST_NAMES and len(names) > 1:
            return True
        inside = entries(candidates[Channel.COLOUR][0])
        if len(_pictures(loose)) > len(inside):  # photos/ among many pictures is an aside
            return True
        files = SortedFiles()
        files.add_loose(inside)
        return bool(files.depths or files.masks)  # images/ may hold 7_color.png and 7_depth.png

    def _best(self, paths: list[Path]) -> Path:
        """Of the folders of one channel."""
        if len(paths) == 1:
            return paths[0]
        camera = CameraFile.find(self.path)
        wants_aligned = not (camera and camera.rig)

        def rank(path: Path) -> tuple[bool, bool, bool]:
            says_colour = not CHANNEL_WORDS[Channel.COLOUR].isdisjoint(words_of(path.name))
            return is_aligned(path.name) != wants_aligned, path.name.lower() not in OUR_CHANNELS, not says_colour

        best, second, *_ = sorted(paths, key=rank)
        if rank(best) == rank(second) and channel_of_folder(best.name) in (Channel.COLOUR, Channel.DEPTH):
            self._rivals = [best, second]
        return best

    def _sorted_files(self, loose: list[Path]) -> SortedFiles:
        files = SortedFiles()
        for channel, path in self.channels.items():
            files.add_channel(channel, _files_and_folders(path)[0])
        if not files.colours and not files.depths:
            files.add_loose(loose)
            return files
        beside = SortedFiles()
        beside.add_channel(Channel.COLOUR, loose)
        depth_for = Partners(files.depths)
        if not files.colours and any(map(depth_for.of, beside.colours)):  # the pictures lie beside depth/
            files.colours = beside.colours
        else:
            files.unread += [Unread(file, "outside the frames' folders") for file in beside.colours]
        files.unread += beside.unread
        return files

    def _below_channels(self) -> list[tuple[Path, Channels | None]]:
        """The folders inside its channels, those of one name as one."""
        by_name: dict[str, Channels] = defaultdict(dict)
        for channel, path in self.channels.items():
            for below in self._channel_subfolders[path]:
                by_name[below.name][channel] = below
        found: list[tuple[Path, Channels | None]] = []
        for channels in by_name.values():
            paths = [path for channel, path in channels.items() if channel is not Channel.MASK]
            if paths:
                is_ordinary = set(self.channels) == {Channel.COLOUR}  # as images/ is, when it stands alone
                found.append((channels.get(Channel.COLOUR, paths[0]), None if is_ordinary else channels))
        return found

    @cached_property
    def _channel_subfolders(self) -> dict[Path, list[Path]]:
        return {path: _files_and_folders(path)[1] for path in self.channels.values()}

    def _require_no_unknown_colour(self) -> None:
        """A recipe that learned depth alone would pass every stain."""
        depth_for = Partners(self._files.depths)
        for folder in self._subfolders:
            pictures = _pictures(entries(folder))
            if plain_role(folder.name) is None and any(map(depth_for.of, pictures)):
                advice = "if they are its colour, name the folder rgb/, and otherwise move it away"
                raise InputError(f"{folder}: its pictures have the names of the depth files; {advice}")


def holder_of(path: Path) -> Folder:
    """The folder at this path, or the one above it if this is one of its channels."""
    absolute = path.resolve() if path.name in ("", "..") else path
    channel = channel_of_folder(absolute.name)
    if channel in (Channel.COLOUR, Channel.DEPTH, Channel.CLOUD) and os.access(absolute.parent, os.R_OK):
        parent = Folder(absolute.parent)
        is_one_of_several = absolute.name.lower() == "rgb" or channel is not Channel.COLOUR or len(parent.channels) > 1
        if parent.frames and parent.channels.get(channel) == absolute and is_one_of_several:
            return parent
        alone = Folder(absolute, channels={channel: absolute})  # its parent chose another for this channel
        if channel is not Channel.COLOUR and alone.frames:
            return alone
    return Folder(path)


def _files_and_folders(path: Path) -> tuple[list[Path], list[Path]]:
    files, folders = [], []
    for entry in entries(path):
        if entry.is_dir():
            folders.append(entry)
        else:
            files.append(entry)
    return files, folders


def _pictures(files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def _holds_files(path: Path) -> bool:
    return any(not entry.is_dir() for entry in entries(path))


def _surface_normals(folders: list[Path]) -> Path | None:
    """Beside channels alone, of which one is 3D, normal/ holds the directions of the surface and not good parts."""
    normals = next((path for path in folders if path.name.lower() == "normal"), None)
    channels = {channel_of_folder(path.name) for path in folders if path != normals}
    is_3d = Channel.DEPTH in channels or Channel.CLOUD in channels
    return normals if is_3d and None not in channels else None


def _require_no_depth_among(pictures: list[Path]) -> None:
    """Depth under a name such as 7_d.png would be learned as a picture. Three headers show it in either name order."""
    like_depth, others = [], []
    for file in pictures[:2] + pictures[-1:]:
        with suppress(InputError):  # a damaged file is refused when its turn comes
            if is_deep_grey(file):
                like_depth.append(file)
            else:
                others.append(file)
    if like_depth and others and without_numbers(like_depth[0].stem) != without_numbers(others[0].stem):
        advice = "if it is depth, put such files in depth/ and the pictures in rgb/"
        raise InputError(f"{like_depth[0]}: is 16-bit grey, unlike {others[0].name}; {advice}")


def _require_different_stems(files: list[Path]) -> None:
    by_stem: dict[str, Path] = {}
    for file in files:
        if by_stem.setdefault(file.stem, file) != file:
            raise InputError(f"{file}: has the same name as {by_stem[file.stem].name}; remove one of them")
