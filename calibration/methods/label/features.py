"""The parts of every label as rows of features. Their crops are not kept: the few that are needed are cut again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop
from depthgate.models.geometry.parts import Part
from depthgate.models.methods.label.network import Extractor
from depthgate.models.view import View

from ...datasets.listing import Lazy
from ...gather import MIN_DISTINCT, Example, LeftOut, asked_for
from ...options import MIN_PARTS
from ...progress import Progress, counted
from .parts import copies_of, parts_of
from .training import encoded

MAX_ROWS = 6000  # crops and their copies, past which no more copies are made


@dataclass(frozen=True, eq=False)
class Filed:
    """One part in one frame of a label's folder."""

    origin: str
    part: Part
    read: Callable[[], Frame]
    vouched: bool  # by --keep

    def crop(self, view: View) -> Crop:
        return view.crop(self.read(), self.part)


@dataclass(frozen=True, eq=False)
class Rows:
    """What each row of features is."""

    labels: Array
    parts: Array  # numbered label by label; shared by the crops and copies of one part
    real: Array  # bool: not a copy


@dataclass(frozen=True, eq=False)
class Shelf:
    filed: Sequence[Filed]  # by row: what it is, or is a copy of
    rows: Rows
    left_out: Sequence[LeftOut]
    frames: int  # that were read


def shelved(
    view: View, frames: Mapping[str, Lazy[Frame]], extractor: Extractor, keep: Sequence[str], progress: Progress
) -> tuple[Shelf, list[torch.Tensor]]:
    """Also gives the groups of features."""
    filed: list[Filed] = []
    left_out: list[LeftOut] = []
    columns, groups, read = [], [], 0
    for index, (label, own) in enumerate(counted(list(frames.items()), "Encoding parts", progress)):
        found, unfit, some = parts_of(view, own, len(frames))
        if len(found) < MIN_PARTS:
            raise InputError(f"{own[0].origin}: each label needs {MIN_PARTS} parts, and {label} has {len(found)}")
        crops = [one.crop for one in found]
        copies = list(copies_of(view.cutter, crops, MAX_ROWS // len(frames)))
        groups.append(encoded(extractor, crops + copies))
        rounds = 1 + len(copies) // len(crops)
        parts = np.tile(len(filed) + _numbers(found), rounds)
        columns.append((np.full(len(parts), index), parts, np.arange(len(parts)) < len(crops)))
        filed += [Filed(one.origin, one.part, some.readers[one.frame], asked_for(one, keep)) for one in found] * rounds
        left_out, read = left_out + unfit, read + len(some)
    rows = Rows(*map(np.concatenate, zip(*columns, strict=True)))
    return Shelf(filed, rows, left_out, read), [torch.cat(same) for same in zip(*groups, strict=True)]


def _numbers(examples: Sequence[Example]) -> Array:
    """Of their parts, from 0. Where a label has hardly any different ones, each frame has to stand in for one."""
    _, numbers = np.unique([one.same_as for one in examples], return_inverse=True)
    return numbers if numbers.max() + 1 >= MIN_DISTINCT else np.arange(len(examples))
