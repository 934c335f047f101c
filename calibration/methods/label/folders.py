"""Frames by label: {train,test}/<label>/, each a frames folder, and an optional empty/."""

from collections.abc import Sequence
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.methods.label.text import key_of
from depthgate.models.recipe import Contents

from ...datasets.frames import CHANNELS, frames_in
from ...datasets.listing import Lazy, subfolder, subfolders
from ...datasets.trees import GOOD_NAMES
from ...samples import GOOD


def read_labelled(root: Path, split: str) -> dict[str, Lazy[Frame]]:
    """By label, as its folder spells it. Folders whose names are one label are joined. `root` may be the split."""
    frames_by_label: dict[str, Lazy[Frame]] = {}
    label_of_key: dict[str, str] = {}
    split_folder = _split_folder(root, split)
    for folder in subfolders(split_folder):
        if split_folder == root and folder.name.lower() == "empty":
            continue
        label = label_of_key.setdefault(_key_of_folder(folder), folder.name.strip())
        frames = frames_in(folder)
        if not frames:
            raise InputError(f"{folder}: holds no frames; expected rgb/, depth/, xyz/ or pictures")
        earlier = frames_by_label.get(label, Lazy(()))
        frames_by_label[label] = Lazy(earlier.readers + frames.readers)
    if not frames_by_label or list(label_of_key) == [GOOD]:
        raise _wrong_layout(split_folder, split)
    return frames_by_label


def read_empty(root: Path) -> Sequence[Frame]:
    return frames_in(subfolder(root, "empty"))


def is_labelled_test_data(recipe: Contents, data: Path) -> bool:
    """Any data tests a label check that is alone. Beside other checks, only folders by label do."""
    if len(recipe.checks) == 1:
        return True
    if not data.is_dir():
        return False
    tests = subfolder(data, "test") or data
    return bool(subfolders(tests)) and not subfolder(tests, *GOOD_NAMES, *CHANNELS)


def _split_folder(root: Path, split: str) -> Path:
    """The folder that holds one folder for each label."""
    if not root.is_dir():
        raise InputError(f"{root}: {'is not a folder' if root.exists() else 'does not exist'}")
    folder = subfolder(root, split) or root
    has_only_the_other_split = folder == root and subfolder(root, "train", "test")
    if has_only_the_other_split or subfolder(folder, *CHANNELS):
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
