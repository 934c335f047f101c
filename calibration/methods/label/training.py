"""Fitting the label check's head. Each part is encoded once, and every fit works on the cached features."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.methods.label.check import Settings
from depthgate.models.methods.label.features import GRAIN_BANDS
from depthgate.models.methods.label.network import NEIGHBOURS, Head

from ...options import Options
from ...progress import Progress
from ..training import coreset, side_by_side
from .features import FeatureRows
from .loss import BATCH, WITHIN_WEIGHT, train_branches
from .whitening import fit_whitening, means_by_label

# The axes along which the parts of a label vary most. One more is added for each label.
MAX_AXES, ROWS_PER_AXIS = 64, 6
MAX_PROTOTYPES = 1280  # for all labels together, which bounds the time of an inspection
MIN_PROTOTYPES = 4 * NEIGHBOURS  # for each label
EPOCHS, MIN_STEPS = 12, 250
# Against the cosine, for each nat. The surprise then ranks the parts past the margin, and leaves room under MAX_SCORE.
DISCRIMINANT_WEIGHT = 0.1
PROJECTED_AT_ONCE, COMPARED_AT_ONCE = 256, 64  # rows, which bounds the memory


class HeadTrainer:
    """Fits heads to any choice of the rows. All start alike, so that their scores come out on one scale."""

    def __init__(self, settings: Settings, rows: FeatureRows, texts: Array, options: Options) -> None:
        self.rows = rows
        self._labels = torch.from_numpy(rows.labels)
        self._texts = torch.from_numpy(texts)
        self._within_weight = 0 if "within" in options.without else WITHIN_WEIGHT
        steps = math.ceil((options.epochs or EPOCHS) * len(rows.labels) / BATCH)
        self._steps = steps if options.epochs else max(steps, MIN_STEPS)
        axes = min(MAX_AXES, len(rows.labels) // ROWS_PER_AXIS) + len(texts)
        width = sum(rows.group_widths)
        most_rows = int(np.bincount(rows.labels).max())
        self.settings = replace(
            settings,
            width=width,
            axes=min(axes, width - GRAIN_BANDS),
            prototypes=max(min(MAX_PROTOTYPES // len(texts), most_rows), MIN_PROTOTYPES),
        )

    def fit(self, choices: Sequence[Array], discriminant_weight: float, stage: str, progress: Progress) -> list[Head]:
        """A head for each choice of rows."""
        torch.manual_seed(0)
        untrained = Head(replace(self.settings, discriminant_weight=discriminant_weight))
        untrained.known.copy_(self._texts)
        heads = [deepcopy(untrained) for _ in choices]
        jobs = [partial(self._fit_head, head, chosen) for head, chosen in zip(heads, choices, strict=True)]
        side_by_side(jobs, stage, progress)
        return heads

    @torch.no_grad()
    def compare(self, head: Head, chosen: Array) -> Array:
        """(3, chosen rows, labels): the cosines, the surprises and the distances."""
        pieces = []
        for chunk in torch.split(torch.from_numpy(chosen), COMPARED_AT_ONCE):
            _, *by_label = head.compare(self.rows.features[chunk].float())
            pieces.append(torch.stack(by_label))
        return torch.cat(pieces, 1).numpy()

    def _fit_head(self, head: Head, chosen: Array) -> None:
        features, labels = self.rows.features[chosen].float(), self._labels[chosen]
        fit_whitening(head.neighbours, features, labels, self.rows.group_widths)
        chunks = torch.split(features, PROJECTED_AT_ONCE)
        whitened = torch.cat([head.neighbours.project(chunk)[0] for chunk in chunks])
        for label, prototypes in enumerate(head.neighbours.prototypes):
            prototypes.copy_(_prototypes(whitened[labels == label], len(prototypes)))
        if head.discriminant:
            head.discriminant.centres.copy_(means_by_label(whitened[:, :-GRAIN_BANDS], labels))
        head.branches.gain.copy_(1 / whitened.std(0).clamp(min=1))
        train_branches(head.branches, whitened, labels, self._texts, self._steps, self._within_weight)


def _prototypes(rows: Tensor, count: int) -> Tensor:
    """A coreset of the rows. Where they are fewer than `count`, they are repeated."""
    picked = coreset(rows, min(len(rows), count))
    return rows[picked[torch.arange(count) % len(picked)]]
