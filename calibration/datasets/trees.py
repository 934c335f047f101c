"""Whole data sets: which folders hold good parts, an empty belt, known defects and labelled tests."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame

from ..samples import GOOD, Case, Samples
from .eyecandies import candies
from .flat import shots
from .frames import CHANNELS, FrameFolder, frames_in
from .images import read_mask
from .listing import Lazy, Unlisted, pictures, subfolder, subfolders

TEST_SPLITS = ("test", "test_public")
GOOD_NAMES = (GOOD, "ok")  # the second is BTAD's


def read_samples(root: Path) -> Samples:
    """The good, empty and bad frames of a tree or of a plain frames folder. Nothing under test/ is touched."""
    train, validation = subfolder(_folder(root), "train"), subfolder(root, "validation", "val")
    if train:
        good = Lazy([*_good_of(train), *_good_of(validation)])
    else:
        good = Lazy(_good_of(root) if shots(root) else frames_in(subfolder(root, GOOD) or root).readers)
    if not good:
        listed = ", ".join(category.name for category in categories(root))
        advice = f"name one of its categories: {listed}" if listed else "expected train/good/, rgb/ or pictures"
        raise InputError(f"{root}: holds no frames of good parts; {advice}")
    return Samples(good, frames_in(subfolder(root, "empty")), Unlisted(partial(_bad_of, train)))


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


def _good_of(split: Path | None) -> Sequence[Callable[[], Frame]]:
    if not subfolder(split, *GOOD_NAMES) and (found := shots(split)):
        return [shot.read for shot in found if shot.is_good()]
    return frames_in(split if split and candies(split) else subfolder(split, *GOOD_NAMES)).readers


def _bad_of(train: Path | None) -> Iterator[Callable[[], Case]]:
    if train is None or candies(train):
        return
    if not subfolder(train, *GOOD_NAMES):
        yield from (shot.case for shot in shots(train) if not shot.is_good())
        return
    for folder in subfolders(train):
        if folder.name.lower() not in (*GOOD_NAMES, "empty"):
            yield from _cases_of_kind(folder, folder.name, every_mask=False)


def _cases(split: Path) -> Iterator[Callable[[], Case]]:
    if found := candies(split):
        yield from (partial(_case, candy.read, candy.kind(), candy.file("_mask.png")) for candy in found)
    elif not subfolder(split, *GOOD_NAMES) and (flat := shots(split)):
        yield from (shot.case for shot in flat)
    elif split.name.lower() in TEST_SPLITS or subfolder(split, GOOD):
        for folder in subfolders(split):
            yield from _cases_of_kind(folder, GOOD if folder.name.lower() in GOOD_NAMES else folder.name)
    else:
        in_test = split.resolve().parent.name.lower() in TEST_SPLITS and split.resolve().name.lower() not in GOOD_NAMES
        yield from _cases_of_kind(split, split.resolve().name if in_test else GOOD)


def _cases_of_kind(folder: Path, kind: str, every_mask: bool = True) -> Iterator[Callable[[], Case]]:
    frames = FrameFolder.at(folder)
    marked = None if kind == GOOD else _mask_folder(folder)
    masks = pictures(marked)
    for name in frames.names():
        mask = masks.get(name) or masks.get(f"{name}_mask")
        if every_mask and masks and mask is None:
            raise InputError(f"{(frames.depths | frames.colours)[name]}: has no mask in {marked}")
        yield partial(_case, partial(frames.read, name), kind, mask)


def _mask_folder(folder: Path) -> Path | None:
    """gt/ beside rgb/, or MVTec AD's ground_truth/<kind>/ beside the splits."""
    places = (place.parent.parent / "ground_truth" / place.name for place in (folder.resolve(), folder.absolute()))
    return subfolder(folder, "gt") or next((place for place in places if place.is_dir()), None)


def _case(read: Callable[[], Frame], kind: str, mask_file: Path | None) -> Case:
    frame = read()
    if kind == GOOD or mask_file is None:
        return Case(frame, kind)
    mask = read_mask(mask_file)
    if mask.shape[::-1] != frame.size:
        raise InputError(f"{mask_file}: is {mask.shape[1]}x{mask.shape[0]}, unlike its frame {frame.origin}")
    return Case(frame, kind, mask)
