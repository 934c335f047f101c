"""Frames by label: {train,test}/<label>/, each a frames folder, and an optional empty/."""

from collections.abc import Sequence
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.methods.label.text import key_of

from ..samples import GOOD
from .frames import CHANNELS, frames_in
from .listing import Lazy, subfolder, subfolders


def read_labelled(root: Path, split: str) -> dict[str, Lazy[Frame]]:
    """By label, as its folder spells it. Folders whose names are one label are joined. `root` may be the split."""
    if not root.is_dir():
        raise InputError(f"{root}: {'is not a folder' if root.exists() else 'does not exist'}")
    folder = subfolder(root, split) or root
    expected = f"expected {split}/<label>/, a folder of frames for each label"
    if subfolder(folder, *CHANNELS) or (folder == root and subfolder(root, "train", "test")):
        raise InputError(f"{folder}: {expected}")
    names: dict[str, str] = {}
    found: dict[str, Lazy[Frame]] = {}
    for own in subfolders(folder):
        if folder == root and own.name.lower() == "empty":
            continue
        if not (key := key_of(own.name)) or any("\ud800" <= sign <= "\udfff" for sign in key):
            raise InputError(f"{own}: its name is blank or not UTF-8, so it cannot be a label")
        if not (frames := frames_in(own)):
            raise InputError(f"{own}: holds no frames; expected rgb/, depth/, xyz/ or pictures")
        label = names.setdefault(key, own.name.strip())
        found[label] = Lazy(found.get(label, Lazy(())).readers + frames.readers)
    if not found or list(names) == [GOOD]:
        raise InputError(f"{folder}: {expected}")
    return found


def read_empty(root: Path) -> Sequence[Frame]:
    return frames_in(subfolder(root, "empty"))
