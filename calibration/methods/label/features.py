"""The parts of every label as rows of features. Their crops are not kept: the few that are needed are cut again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop
from depthgate.models.geometry.parts import Part
from depthgate.models.methods.label.check import pictures_of
from depthgate.models.methods.label.features import Extractor
from depthgate.models.view import View

from ...datasets.listing import Lazy
from ...gather import MIN_DISTINCT, Example, LeftOut, asked_for
from ...options import MIN_PARTS
from ...progress import Progress, counted, silent
from ...view import evenly
from ..training import each
from .parts import copies_of, is_picture, parts_of

CROPS_AT_ONCE = 16  # through the encoder
MIN_FRAMES, MAX_FRAMES = 30, 600  # that are read of one label, whatever the budget


@dataclass(frozen=True)
class Budget:
    """What bounds the time of a calibration, for all labels together."""

    pictures: int  # small ones that are read
    camera_frames: int  # or else these
    rows: int  # crops and their copies, past which no more copies are made


CONVOLUTIONAL_BUDGET = Budget(pictures=6000, camera_frames=1500, rows=6000)
TRANSFORMER_BUDGET = Budget(pictures=2000, camera_frames=1000, rows=600)


@dataclass(frozen=True, eq=False)
class LabelledPart:
    """One part in one frame of a label's folder."""

    origin: str
    part: Part
    read_frame: Callable[[], Frame]
    must_keep: bool  # by --keep

    def crop(self, view: View) -> Crop:
        return view.crop(self.read_frame(), self.part)


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """A row for each crop and each copy of one."""

    features: Tensor  # (rows, width), in half precision to bound the memory
    group_widths: Sequence[int]  # of the groups of columns that are of one kind
    labels: Array  # (rows,) indices
    parts: Array  # (rows,) numbers, counted label by label and shared by the crops and copies of one part
    is_copy: Array  # (rows,) bool
    sources: Sequence[LabelledPart]  # by row: what it shows, or is a copy of
    left_out: Sequence[LeftOut]
    frames_read: int


def encode_labels(
    view: View,
    frames_by_label: Mapping[str, Lazy[Frame]],
    extractor: Extractor,
    keep: Sequence[str],
    progress: Progress,
) -> FeatureRows:
    budget = TRANSFORMER_BUDGET if extractor.settings.transformer else CONVOLUTIONAL_BUDGET
    count = len(frames_by_label)
    stage = f"Encoding parts with {extractor.settings.encoder}"
    groups_by_label, labels, parts, is_copy = [], [], [], []
    sources: list[LabelledPart] = []
    left_out: list[LeftOut] = []
    frames_read = 0
    for index, (label, all_frames) in enumerate(counted(list(frames_by_label.items()), stage, progress)):
        frames = _within_budget(view, all_frames, budget, count)
        examples, unfit = parts_of(view, frames)
        if len(examples) < MIN_PARTS:
            raise InputError(f"{frames[0].origin}: each label needs {MIN_PARTS} parts, and {label} has {len(examples)}")
        crops = [example.crop for example in examples]
        with_copies = [*crops, *copies_of(view.cutter, crops, budget.rows // count)]
        rounds = len(with_copies) // len(crops)

        groups_by_label.append(_encode(extractor, with_copies))
        labels.append(np.full(len(with_copies), index))
        parts.append(np.tile(len(sources) + _part_numbers(examples), rounds))
        is_copy.append(np.arange(len(with_copies)) >= len(crops))
        sources += [_labelled_part(example, frames, keep) for example in examples] * rounds
        left_out += unfit
        frames_read += len(frames)
    return FeatureRows(
        features=torch.cat([torch.cat(groups, 1) for groups in groups_by_label]),
        group_widths=[group.shape[1] for group in groups_by_label[0]],
        labels=np.concatenate(labels),
        parts=np.concatenate(parts),
        is_copy=np.concatenate(is_copy),
        sources=sources,
        left_out=left_out,
        frames_read=frames_read,
    )


def _within_budget(view: View, frames: Lazy[Frame], budget: Budget, labels: int) -> Lazy[Frame]:
    """An even choice of one label's frames."""
    are_pictures = not view.scene.has_parts and is_picture(frames[0])
    share = (budget.pictures if are_pictures else budget.camera_frames) // labels
    return Lazy(evenly(frames.readers, min(max(share, MIN_FRAMES), MAX_FRAMES)))


def _labelled_part(example: Example, frames: Lazy[Frame], keep: Sequence[str]) -> LabelledPart:
    return LabelledPart(example.origin, example.part, frames.readers[example.frame], asked_for(example, keep))


def _encode(extractor: Extractor, crops: Sequence[Crop]) -> list[Tensor]:
    """The groups of features, each (crops, width)."""

    def encode_batch(start: int) -> list[Tensor]:
        by_crop = [pictures_of(crop, extractor.settings) for crop in crops[start : start + CROPS_AT_ONCE]]
        inputs = [torch.from_numpy(np.stack(pictures)) for pictures in zip(*by_crop, strict=True)]
        return [group.half() for group in extractor(*inputs)]

    by_batch = each(encode_batch, range(0, len(crops), CROPS_AT_ONCE), "", silent)
    return [torch.cat(pieces) for pieces in zip(*by_batch, strict=True)]


def _part_numbers(examples: Sequence[Example]) -> Array:
    """From 0. Where a label has hardly any different parts, each frame has to stand in for one."""
    _, numbers = np.unique([example.same_as for example in examples], return_inverse=True)
    return numbers if numbers.max() + 1 >= MIN_DISTINCT else np.arange(len(examples))
