"""Whole data sets: which folders hold good parts, an empty belt, and labelled tests."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from ..samples import GOOD, Case, Samples
from .eyecandies import candies
from .frames import CHANNELS, FrameFolder, frames_in
from .images import read_mask
from .listing import Lazy, pictures, subfolder, subfolders

TEST_SPLITS = ("test", "test_public")


def read_samples(root: Path) -> Samples:
    """The good and empty frames of a tree or of a plain frames folder. Nothing under test/ is touched."""
    train, validation = subfolder(_folder(root), "train"), subfolder(root, "validation", "val")
    folders = [_good_of(train), _good_of(validation)] if train else [subfolder(root, GOOD) or root]
    good = Lazy(read for folder in folders for read in frames_in(folder).readers)
    if not good:
        listed = ", ".join(category.name for category in categories(root))
        advice = f"name one of its categories: {listed}" if listed else "expected train/good/, rgb/ or pictures"
        raise InputError(f"{root}: holds no frames of good parts; {advice}")
    return Samples(good, frames_in(subfolder(root, "empty")))


def read_cases(root: Path) -> Sequence[Case]:
    """The test/ frames of a tree, the kinds in a test folder itself, or a frames folder taken as good parts."""
    cases = Lazy(_cases(subfolder(_folder(root), *TEST_SPLITS) or root))
    if not cases:
        raise InputError(f"{root}: holds no frames to test on; expected test/good/ and test/<kind>/")
    return cases


def categories(root: Path) -> list[Path]:
    """The trees in a root that holds many; none when it is one itself."""
    if not root.is_dir() or subfolder(root, "train", GOOD, *TEST_SPLITS, *CHANNELS):
        return []
    return [folder for folder in subfolders(root) if subfolder(folder, "train", *TEST_SPLITS)]


def _folder(root: Path) -> Path:
    if not root.is_dir():
        raise InputError(f"{root}: {'is not a folder' if root.exists() else 'does not exist'}")
    return root


def _good_of(split: Path | None) -> Path | None:
    return split if split and candies(split) else subfolder(split, GOOD)


def _cases(split: Path) -> Iterator[Callable[[], Case]]:
    if found := candies(split):
        yield from (partial(_case, candy.read, candy.kind(), candy.file("_mask.png")) for candy in found)
    elif split.name.lower() in TEST_SPLITS or subfolder(split, GOOD):
        for folder in subfolders(split):
            yield from _cases_of_kind(folder, GOOD if folder.name.lower() == GOOD else folder.name)
    else:
        in_test = split.resolve().parent.name.lower() in TEST_SPLITS and split.resolve().name.lower() != GOOD
        yield from _cases_of_kind(split, split.resolve().name if in_test else GOOD)


def _cases_of_kind(folder: Path, kind: str) -> Iterator[Callable[[], Case]]:
    frames = FrameFolder.at(folder)
    marked = None if kind == GOOD else _mask_folder(folder)
    masks = pictures(marked)
    for name in frames.names():
        mask = masks.get(name) or masks.get(f"{name}_mask")
        if masks and mask is None:
            raise InputError(f"{(frames.depths | frames.colours)[name]}: has no mask in {marked}")
        yield partial(_case, partial(frames.read, name), kind, mask)


def _mask_folder(folder: Path) -> Path | None:
    """gt/ beside rgb/, or MVTec AD's ground_truth/<kind>/ beside test/."""
    apart = folder.resolve().parent.parent / "ground_truth" / folder.resolve().name
    return subfolder(folder, "gt") or (apart if apart.is_dir() else None)


def _case(read: Callable[[], Frame], kind: str, mask_file: Path | None) -> Case:
    frame = read()
    if kind == GOOD or mask_file is None:
        return Case(frame, kind)
    mask = read_mask(mask_file)
    if mask.shape[::-1] != frame.size:
        raise InputError(f"{mask_file}: is {mask.shape[1]}x{mask.shape[0]}, unlike its frame {frame.origin}")
    return Case(frame, kind, mask)
