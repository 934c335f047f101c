"""Frames by label: {train,test}/<label>/, each a frames folder, and an optional empty/."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.methods.label.text import key_of
from depthgate.models.recipe import Contents

from ...datasets.folder import Folder
from ...datasets.images import SUFFIXES
from ...datasets.inventory import Inventory, frames_inventory
from ...datasets.listing import Lazy, Unread, entries, subfolder, subfolders
from ...datasets.names import Role, plain_role, roles_of
from ...samples import GOOD


def read_labelled(root: Path, split: str) -> dict[str, Lazy[Frame]]:
    """By label, as its folder spells it. Folders whose names are one label are joined. `root` may be the split."""
    frames_by_label: dict[str, Lazy[Frame]] = {}
    label_of_key: dict[str, str] = {}
    split_folder = _split_folder(root, split)
    for folder in _label_folders(root, split_folder):
        label = label_of_key.setdefault(_key_of_folder(folder), folder.name.strip())
        frames = frames_inventory(folder).frames()
        earlier = frames_by_label.get(label, Lazy(()))
        frames_by_label[label] = Lazy(earlier.readers + frames.readers)
    if not frames_by_label or list(label_of_key) == [GOOD]:
        raise _wrong_layout(split_folder, split)
    return frames_by_label


def read_empty(root: Path) -> Sequence[Frame]:
    folder = subfolder(root, "empty")
    return frames_inventory(folder).frames() if folder and entries(folder) else ()


def labels_found(root: Path, split: str) -> list[str]:
    """What a split holds, in words."""
    read_labelled(root, split)  # refuses a wrong layout
    split_folder = _split_folder(root, split)
    found = Inventory(root)
    for folder in _label_folders(root, split_folder):
        of_label = frames_inventory(folder)
        found.groups += [replace(group, title="Labels") for group in of_label.groups]
        found.unread += of_label.unread
    found.unread += [
        Unread(path, "under no label") for path in entries(split_folder) if path.suffix.lower() in SUFFIXES
    ]
    return found.in_words()


def is_labelled_test_data(recipe: Contents, data: Path) -> bool:
    """Any data tests a label check that is alone. Beside other checks, only folders by label do."""
    if len(recipe.checks) == 1:
        return True
    if not data.is_dir():
        return False
    tests = subfolder(data, "test") or data
    roles = roles_of([folder.name for folder in subfolders(tests)])
    return Role.GOOD not in roles and bool(roles) and not _is_frames_folder(tests)


def _label_folders(root: Path, split_folder: Path) -> list[Path]:
    empty = subfolder(root, "empty")
    return [folder for folder in subfolders(split_folder) if folder != empty]


def _is_frames_folder(path: Path) -> bool:
    """Whether its folders are channels. Beside other labels, `color` or `image` is a label too."""
    folder = Folder(path)
    others = [other for other in folder.other_folders() if plain_role(other.name) is not Role.EMPTY]
    return bool(subfolder(path, "rgb", "depth", "xyz") or (folder.frames and folder.channels and not others))


def _split_folder(root: Path, split: str) -> Path:
    """The folder that holds one folder for each label."""
    if not root.is_dir():
        raise InputError(f"{root}: {'is not a folder' if root.exists() else 'does not exist'}")
    folder = subfolder(root, split) or root
    has_only_the_other_split = folder == root and subfolder(root, "train", "test")
    if has_only_the_other_split or _is_frames_folder(folder):
        raise _wrong_layout(folder, split)
    return folder


def _key_of_folder(folder: Path) -> str:
    key = key_of(folder.name)
    has_undecoded_bytes = any("\ud800" <= character <= "\udfff" for character in key)
    if not key or has_undecoded_bytes:
        raise InputError(f"{folder}: its name is blank or not UTF-8, so it cannot be a label")
    return key


def _wrong_layout(folder: Path, split: str) -> InputError:
    return InputError(f"{folder}: expected {split}/<label>/, a folder of frames for each label")
