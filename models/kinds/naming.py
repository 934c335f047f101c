"""Naming a defect after the examples that it is like, and grouping those that have no name."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..verdict import UNKNOWN_KIND, Defect
from .traits import Traits

MAX_NAME = 64  # characters
MAX_EXAMPLES = 50  # of a kind; the latest count
# By how much the defects of one kind usually differ. These and the distances were set on rendered parts.
USUAL_SPREAD = np.array(
    Traits(
        rise=0.25, light=0.47, tint=0.4, log_length=0.23, log_width=0.21, at_edge=0.1, on_feature=0.27, fine=0.2,
        in_colour=0.15,
    )
)  # fmt: skip
USUAL_EXAMPLES = 5  # as how many examples the usual spread counts, beside those of a kind itself
# Degrees of freedom of Student's t. With few, one odd trait does not outweigh the rest. Two traits tell a mark from
# a change of shape, and for those it must.
TAILS = np.array([50 if name in ("rise", "in_colour") else 4 for name in Traits._fields])
MAX_DISTANCE = 17.0  # to a kind, beyond which a defect is unknown
MAX_GROUP_DISTANCE = 10.0  # to the middle one of a group


@dataclass(frozen=True)
class NamedDefect:
    kind: str
    traits: tuple[float, ...]


def checked_kind(text: str) -> str:
    """As it is stored: one form of spaces, case, accents and wide letters, so that one kind does not become two."""
    kind = " ".join(unicodedata.normalize("NFKC", text).split()).lower()
    if not (kind.isprintable() and 0 < len(kind) <= MAX_NAME):
        raise InputError(f"{text[: MAX_NAME + 1]!r}: the name of a kind is 1 to {MAX_NAME} printable characters")
    return kind


class Namer:
    """A defect's distance to a kind is the mean of two: to the kind's centre, and to its nearest example."""

    def __init__(self, examples: Sequence[NamedDefect]) -> None:
        by_kind = defaultdict(list)
        for example in examples:
            if len(example.traits) == len(Traits._fields):
                by_kind[example.kind].append(example.traits)
        self.kinds = sorted(by_kind)
        if not self.kinds:
            return
        groups = [np.array(by_kind[kind][-MAX_EXAMPLES:]) for kind in self.kinds]
        variances = np.array(list(map(_variances, groups)))
        sizes = [1 + len(group) for group in groups]
        # Each kind's rows are its centre, and then its examples.
        self._rows = np.concatenate([rows for group in groups for rows in (group.mean(0, keepdims=True), group)])
        self._variances = variances.repeat(sizes, axis=0)
        self._centres = np.cumsum([0, *sizes[:-1]])
        self._breadths = np.log(variances).sum(1)  # so that a broad kind does not take what fits a narrow one

    def kind_of(self, traits: Sequence[float]) -> str:
        if not (self.kinds and traits):
            return UNKNOWN_KIND
        to_rows = _distances(self._rows - traits, self._variances)
        to_kinds = (to_rows[self._centres] + np.minimum.reduceat(to_rows, self._centres)) / 2
        nearest = int(np.argmin(to_kinds + self._breadths))
        return self.kinds[nearest] if to_kinds[nearest] <= MAX_DISTANCE else UNKNOWN_KIND

    def named(self, defects: tuple[Defect, ...]) -> tuple[Defect, ...]:
        if not self.kinds:
            return defects
        return tuple(
            replace(defect, kind=self.kind_of(defect.traits)) if defect.traits else defect for defect in defects
        )


def groups_alike(all_traits: Sequence[Sequence[float]]) -> list[list[int]]:
    """Indices, with the largest group first. Each begins with the one that the others are most like."""
    if not all_traits:
        return []
    points = np.array(all_traits, np.float32)
    distances = _distances(points[:, None] - points, USUAL_SPREAD**2)
    is_near, is_left = distances <= MAX_GROUP_DISTANCE, np.ones(len(points), bool)
    groups = []
    while is_left.any():
        middle = int(np.argmax(np.where(is_left, is_near[:, is_left].sum(1), -1)))
        members = np.flatnonzero(is_near[middle] & is_left)
        groups.append(members[np.argsort(distances[middle, members], kind="stable")].tolist())
        is_left[members] = False
    return groups


def _variances(examples: Array) -> Array:
    squares = examples.var(0) * len(examples) + USUAL_EXAMPLES * USUAL_SPREAD**2
    return np.asarray(squares / (len(examples) - 1 + USUAL_EXAMPLES))


def _distances(differences: Array, variances: Array) -> Array:
    return np.asarray(np.log1p(differences**2 / (TAILS * variances)) @ TAILS)
