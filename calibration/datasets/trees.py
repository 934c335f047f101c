"""Whole data sets: which of their folders calibration learns from, and which a recipe is tested on."""

from pathlib import Path

from depthgate.models.errors import InputError

from .folder import Folder, holder_of
from .inventory import Group, Inventory, listed, shown
from .listing import Unread, readable_subfolders, subfolder, subfolders
from .names import (
    SPLIT_NAMES,
    TEST_NAMES,
    TRAIN_NAMES,
    VALIDATION_NAMES,
    Role,
    channel_of_folder,
    plain_role,
    roles_of,
    split_name,
)
from .walk import BAD_PARTS, EMPTY_BELT, GOOD_PARTS, HOW_TO_SORT, TITLES, UNCLEAR, Walk, child_named, parts_in_words

LEVELS_ABOVE = 2  # of folders that can say that the named one holds bad parts, as NG does in NG/dent/monday


def samples_inventory(root: Path) -> Inventory:
    """What calibration learns from. Bad parts are those of train/ alone, so that the rest can test the recipe."""
    top = _unwrapped(root)
    role = _role_of_named_folder(top)
    if role in (Role.BAD, Role.EMPTY):
        found = f"by the names in its path it holds {parts_in_words(role)}"
        raise InputError(f"{root}: {found}; calibration needs a folder of good parts")
    walk = Walk(Inventory(root), every_mask=False)
    if train := child_named(top, TRAIN_NAMES):
        validation = child_named(top, VALIDATION_NAMES)
        empty = [child for child in top.children if plain_role(child.name) is Role.EMPTY]
        walk.leave_out_all_but(top, [train, validation, *empty])
        walk.unlabelled(train, may_be_good=True)
        if validation:
            walk.without_bad_parts().unlabelled(validation, may_be_good=False)
        for child in empty:
            walk.labelled(child, Role.EMPTY)
    elif role is Role.GOOD:
        walk.labelled(top, role)
    else:
        walk.without_bad_parts().unlabelled(top, may_be_good=True)

    inventory = walk.inventory
    inventory.groups.sort(key=lambda group: group.title != GOOD_PARTS)
    if not any(group.title == GOOD_PARTS for group in inventory.groups):
        raise _no_good_parts(root, walk)
    inventory.unread += [Unread(path, UNCLEAR) for path in walk.unclear]
    return inventory


def cases_inventory(root: Path) -> Inventory:
    """What a recipe is tested on. A folder that may hold good parts as well as bad ones is refused."""
    top = _unwrapped(root)
    walk = Walk(Inventory(root), every_mask=True, takes_tests=True)
    has_tests = split_name(top.name) in TEST_NAMES or child_named(top, TEST_NAMES)
    if child_named(top, TRAIN_NAMES) and not has_tests:
        raise InputError(f"{root}: holds no frames to test on; expected test/good/ and test/<kind>/")
    role = _role_of_named_folder(top)
    if role in TITLES:
        walk.labelled(top, role, top.name)
    else:
        walk.unlabelled(top, may_be_good=not has_tests and role is not Role.UNSURE)
    if walk.unclear:
        raise _unclear(root, walk.unclear)

    inventory = walk.inventory
    inventory.unread += [Unread(group.folder, "the empty belt") for group in inventory.groups if _is_empty(group)]
    inventory.groups = [group for group in inventory.groups if not _is_empty(group)]
    if not inventory.groups:
        raise InputError(f"{root}: holds no frames to test on; expected test/good/ and test/<kind>/")
    if not has_tests and {group.title for group in inventory.groups} == {GOOD_PARTS, BAD_PARTS}:
        inventory.notes.append("If the recipe learned from these good parts, new ones will be stopped more often.")
    return inventory


def categories(root: Path) -> list[Path]:
    """The trees in a root that holds many; none when it is one itself."""
    if not root.is_dir() or subfolder(root, *TRAIN_NAMES, *TEST_NAMES):
        return []
    folders = subfolders(root)
    if any(plain_role(folder.name) is Role.GOOD or channel_of_folder(folder.name) for folder in folders):
        return []
    return [folder for folder in folders if subfolder(folder, *TRAIN_NAMES, *TEST_NAMES)]


def _unwrapped(root: Path) -> Folder:
    """The folder at the root, or the one inside it if it holds nothing else, as an unpacked archive does."""
    if not root.is_dir():
        raise InputError(f"{root}: {'is not a folder' if root.exists() else 'does not exist'}")
    folder = holder_of(root)
    while not folder.frames and len(folder.children) == 1 and plain_role(folder.name) is None:
        [child] = folder.children
        if not (child_named(child, TRAIN_NAMES) or child_named(child, TEST_NAMES)) or plain_role(child.name):
            break
        child.unread += folder.unread
        folder = child
    return folder


def _holds_bad_parts(path: Path) -> bool:
    """Whether its name says so, and its surroundings bear that out: `scratch` beside `good`, or inside `bad`."""
    [role] = roles_of([path.name])
    parent = path.parent
    if role is Role.BAD and (plain_role(parent.name) is Role.BAD or split_name(parent.name) in TEST_NAMES):
        return True
    may_be_a_defect = role is Role.BAD or (role is Role.OTHER and split_name(parent.name) in SPLIT_NAMES)
    return may_be_a_defect and Role.GOOD in roles_of([sibling.name for sibling in readable_subfolders(parent)])


def _is_empty(group: Group) -> bool:
    return group.title == EMPTY_BELT


def _role_of_named_folder(folder: Folder) -> Role | None:
    """For the folder that the user named. That may be a project's name, so alone it counts only if it is plain."""
    if any(split_name(child.name) in SPLIT_NAMES or plain_role(child.name) is Role.GOOD for child in folder.children):
        return None
    if role := plain_role(folder.name):
        return role
    path = folder.path.resolve()
    if any(map(_holds_bad_parts, (path, *path.parents[:LEVELS_ABOVE]))):
        return Role.BAD
    return Role.UNSURE if split_name(path.parent.name) in TEST_NAMES else None


def _no_good_parts(root: Path, walk: Walk) -> InputError:
    if names := ", ".join(category.name for category in categories(root)):
        return InputError(f"{root}: holds no frames of good parts; name one of its categories: {names}")
    if walk.unclear:
        return _unclear(root, walk.unclear)
    unread = "".join(f"; {shown(root, path)} is not read ({why})" for path, why in walk.inventory.unread[:1])
    return InputError(f"{root}: holds no frames of good parts; expected train/good/, rgb/ or pictures{unread}")


def _unclear(root: Path, folders: list[Path]) -> InputError:
    names = listed([shown(root, path) for path in folders])
    return InputError(f"{root}: cannot tell whether the parts in {names} are good or bad; {HOW_TO_SORT}")
