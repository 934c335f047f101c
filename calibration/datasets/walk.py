"""Going down through folders, and telling good parts from bad by the names and the masks on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from depthgate.models.errors import InputError

from ..samples import GOOD
from .folder import Folder
from .images import SUFFIXES, read_mask
from .inventory import DEFECT, Entry, Group, Inventory, entries_of
from .listing import Unread, entries, readable_subfolders
from .names import (
    SPLIT_NAMES,
    TEST_NAMES,
    Channel,
    Role,
    channel_of_folder,
    plain_role,
    roles_of,
    roles_of_files,
    split_name,
)

GOOD_PARTS, BAD_PARTS, EMPTY_BELT = "Good", "Bad", "Empty belt"
TITLES = {Role.GOOD: GOOD_PARTS, Role.BAD: BAD_PARTS, Role.EMPTY: EMPTY_BELT}
NOT_LEARNED = "bad parts, kept for evaluate"
UNCLEAR = "nothing says whether good or bad"
HOW_TO_SORT = "put good parts in good/, and bad ones in bad/, or in bad/<kind>/"


@dataclass
class Walk:
    """Goes down through folders, and enters each in the inventory as a group, or as not read."""

    inventory: Inventory
    every_mask: bool  # whether a bad folder with masks needs one for every frame
    takes_tests: bool = False  # test/ alone wherever there is one; otherwise everything but test/
    takes_bad_parts: bool = True
    unclear: list[Path] = field(default_factory=list)

    def without_bad_parts(self) -> "Walk":
        return replace(self, takes_bad_parts=False)

    def leave_out_all_but(self, folder: Folder, taken: Sequence[Folder | None]) -> None:
        for child in folder.children:
            if child not in taken:
                why = "kept for evaluate" if split_name(child.name) in TEST_NAMES else "not in this split"
                self._leave_out(child.path, why)
        self.inventory.unread += folder.unread
        self._leave_out_frames(folder, "not in this split")

    def unlabelled(self, folder: Folder, may_be_good: bool) -> None:
        """A folder whose name says nothing. `may_be_good` if nothing around it suggests that it holds bad parts."""
        if self.takes_tests and (test := child_named(folder, TEST_NAMES)):
            self.leave_out_all_but(folder, [test])
            return self.unlabelled(test, may_be_good=False)
        children = self._children(folder)
        roles = roles_of([child.name for child in children])
        has_good = Role.GOOD in roles
        if has_good:
            self._leave_out_frames(folder, UNCLEAR)
        elif folder.frames:
            self._unlabelled_frames(folder, may_be_good)
        # Beside good/ alone, other names are kinds of defect. Beside good/ and bad/ they may be anything.
        is_split = split_name(folder.name) in SPLIT_NAMES
        has_bad = any(plain_role(child.name) is Role.BAD for child in children)
        for child, role in zip(children, roles, strict=True):
            if role in TITLES:
                self.labelled(child, role, child.name)
            elif role is Role.OTHER and has_good and (is_split or not has_bad):
                self.labelled(child, Role.BAD, child.name)
            elif role is Role.LOT:
                self.unlabelled(child, may_be_good and set(roles).isdisjoint({Role.GOOD, Role.BAD}))
            elif folder.frames and not has_good:
                self._leave_out(child.path, "a folder beside the frames")
            elif role is Role.OTHER and len(roles) - roles.count(Role.EMPTY) == 1:
                self.unlabelled(child, may_be_good)
            elif child.masks:
                self.unlabelled(child, may_be_good=False)
            else:
                self.unclear.append(child.path)
        self.inventory.unread += folder.unread

    def labelled(self, folder: Folder, role: Role, kind: str = GOOD) -> None:
        """A folder of good parts, of bad ones of one kind, or of the empty belt; and those below it that agree."""
        if role is Role.BAD and not self.takes_bad_parts:
            return self._leave_out(folder.path, NOT_LEARNED)
        if self.takes_tests and (test := child_named(folder, TEST_NAMES)):
            self.leave_out_all_but(folder, [test])
            return self.labelled(test, role, kind)
        if folder.frames:
            read = partial(self._bad_entries, folder, kind) if role is Role.BAD else partial(entries_of, folder)
            self.inventory.groups.append(Group(TITLES[role], folder.path, len(folder.frames), cache(read)))
        children = self._children(folder)
        for child, child_role in zip(children, roles_of([child.name for child in children]), strict=True):
            is_kind = child_role in (Role.BAD, Role.EMPTY, Role.OTHER)
            if child_role is Role.LOT:
                self.labelled(child, role, kind)
            elif role is Role.BAD and is_kind and (child_role is Role.BAD or not folder.frames):
                self.labelled(child, role, child.name)
            elif child_role is Role.EMPTY and role is not Role.BAD:
                self.labelled(child, Role.EMPTY)
            elif child_role is role or (child_role is Role.OTHER and not folder.frames):
                self.labelled(child, role, kind)
            else:
                self._leave_out(child.path, f"perhaps not {parts_in_words(role)}, like the folder above")
        self.inventory.unread += folder.unread

    def _children(self, folder: Folder) -> list[Folder]:
        tests = [child for child in folder.children if split_name(child.name) in TEST_NAMES]
        for test in tests:
            self._leave_out(test.path, "kept for evaluate")
        return [child for child in folder.children if child not in tests]

    def _unlabelled_frames(self, folder: Folder, may_be_good: bool) -> None:
        """Their masks or their names may tell good from bad."""
        found = entries_of(folder)
        if folder.eyecandies:
            if self.takes_tests:  # its other splits hold only good parts
                kinds = [sample.kind() for sample in folder.eyecandies]
                found = [replace(entry, kind=kind) for entry, kind in zip(found, kinds, strict=True)]
        elif any(entry.mask for entry in found):
            found = _told_by_masks(found)
        elif told := _told_by_names(folder, found):
            found = told
        elif not may_be_good:
            return self.unclear.append(folder.path)
        good = [entry for entry in found if entry.kind == GOOD]
        bad = [entry for entry in found if entry.kind != GOOD]
        if good:
            self.inventory.groups.append(Group.of(GOOD_PARTS, folder.path, good))
        if bad and self.takes_bad_parts:
            self.inventory.groups.append(Group.of(BAD_PARTS, folder.path, bad))
        else:
            self.inventory.unread += [Unread(entry.file, NOT_LEARNED) for entry in bad]

    def _bad_entries(self, folder: Folder, kind: str) -> list[Entry]:
        masks = folder.masks or _masks_elsewhere(folder.path)
        found = [replace(entry, kind=kind) for entry in entries_of(folder, masks)]
        for entry in found:
            if self.every_mask and masks and entry.mask is None:
                raise InputError(f"{entry.file}: has no mask in {masks[0].parent}")
        return found

    def _leave_out(self, path: Path, why: str) -> None:
        self.inventory.unread.append(Unread(path, why))

    def _leave_out_frames(self, folder: Folder, why: str) -> None:
        self.inventory.unread += [Unread(files.origin, why) for files in folder.frames]


def child_named(folder: Folder, names: Sequence[str]) -> Folder | None:
    """The split with the first of these names. `test` is taken before `test_images`."""
    by_name = {split_name(child.name): child for child in folder.children}
    by_name |= {child.name.lower(): child for child in folder.children}
    return next((by_name[name] for name in names if name in by_name), None)


def parts_in_words(role: Role) -> str:
    return {Role.GOOD: "good parts", Role.BAD: "bad parts", Role.EMPTY: "the empty belt"}[role]


def _told_by_masks(found: list[Entry]) -> list[Entry]:
    """A frame is bad if its mask marks anything. DAGM leaves out the masks of good ones from their folder."""
    masks_lie_beside = any(entry.mask and entry.mask.parent == entry.file.parent for entry in found)
    for entry in found:
        if masks_lie_beside and entry.mask is None:
            raise InputError(f"{entry.file}: has no mask beside it, as the other pictures have")
    return [replace(entry, kind=DEFECT) if entry.mask and read_mask(entry.mask).any() else entry for entry in found]


def _told_by_names(folder: Folder, found: list[Entry]) -> list[Entry] | None:
    """For names such as ok_1.png and ng_2.png. Raises if something suggests bad parts, and does not tell them all."""
    roles = roles_of_files([entry.name for entry in found])
    if set(roles) == {Role.GOOD, Role.BAD}:
        return [
            replace(entry, kind=DEFECT if role is Role.BAD else GOOD) for entry, role in zip(found, roles, strict=True)
        ]
    if set(roles) not in ({Role.GOOD}, {None}):
        telling_role = next(role for role in (Role.BAD, Role.UNSURE, Role.GOOD) if role in roles)
        example = found[roles.index(telling_role)].file.name
        raise InputError(f"{folder.path}: names such as {example} suggest that not all parts are good; {HOW_TO_SORT}")
    for path, _ in folder.unread:
        if Channel.MASK in (channel_of_folder(path.stem), channel_of_folder(path.parent.name)):
            raise InputError(f"{path}: may say that some parts are bad, and is not read; {HOW_TO_SORT}")
    return None


def _masks_elsewhere(folder: Path) -> list[Path]:
    """Those in ground_truth/<kind>/ or masks/<kind>/, beside the folder or beside its split."""
    for place in _mask_folders(folder):
        if place.is_dir():
            return [path for path in entries(place) if path.suffix.lower() in SUFFIXES]
    return []


def _mask_folders(folder: Path) -> Iterator[Path]:
    for path in (folder.resolve(), folder.absolute()):
        is_in_split = split_name(path.parent.name) in SPLIT_NAMES
        for above in path.parents[: 2 if is_in_split else 1]:
            for sibling in readable_subfolders(above):
                if channel_of_folder(sibling.name) is Channel.MASK:
                    yield sibling / path.name
                    yield sibling / path.parent.name / path.name
