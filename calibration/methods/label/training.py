"""Fitting the label check. Each part is encoded once; every fit works on the cached features."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError, first_line
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.label.check import Settings, pictures_of
from depthgate.models.methods.label.network import GRAIN, NEIGHBOURS, STRIDES, Extractor, Head, Neighbours

from ...options import Options
from ...progress import Progress, silent
from ..training import coreset, each, seeded, side_by_side
from .loss import BATCH, WITHIN, train

AXES = 64  # along which the parts of a label vary most; the labels' own directions are added to them
PROTOTYPES = 1280  # for all labels together
GRAIN_WEIGHT = 3.0
MIN_GRAIN, LIGHT = 0.04, 0.1  # shares by which one band, and all of them together, may always vary
EPOCHS, MIN_STEPS = 12, 250
CHUNK = 16  # crops through a network at once


def pretrained(settings: Settings) -> Extractor:
    try:
        extractor = Extractor(settings, pretrained=True).eval()
    except (OSError, RuntimeError, ValueError, AssertionError, IndexError) as error:
        raise InputError(f"the encoder timm/{settings.encoder} cannot be loaded: {first_line(error)}") from None
    if tuple(extractor.encoder.feature_info.reduction()) != STRIDES:  # type: ignore[union-attr, operator]
        raise InputError(f"--encoder {settings.encoder}: must be a convolutional network, such as a ResNet")
    return extractor


def encoded(extractor: Extractor, crops: Sequence[Crop]) -> list[Tensor]:
    """The groups of features, in half precision to bound the memory."""

    def encode(start: int) -> list[Tensor]:
        pictures = zip(*(pictures_of(crop, extractor.settings) for crop in crops[start : start + CHUNK]), strict=True)
        return [group.half() for group in extractor(*(torch.from_numpy(np.stack(one)) for one in pictures))]

    return [torch.cat(same) for same in zip(*each(encode, range(0, len(crops), CHUNK), "", silent), strict=True)]


class LabelFit:
    """Rows of features, each with its label. Heads are fitted to any choice of the rows."""

    def __init__(
        self, settings: Settings, groups: Sequence[Tensor], labels: Array, texts: Array, options: Options
    ) -> None:
        self._features, self._widths = torch.cat(list(groups), 1), [group.shape[1] for group in groups]
        self._labels, self._texts = torch.from_numpy(labels), torch.from_numpy(texts)
        self._within = 0 if "within" in options.without else WITHIN
        steps = -(-(options.epochs or EPOCHS) * len(labels) // BATCH)
        self._steps = steps if options.epochs else max(steps, MIN_STEPS)
        self.settings = replace(
            settings,
            width=sum(self._widths),
            axes=min(AXES, len(labels) // 6) + len(texts),
            prototypes=max(min(PROTOTYPES // len(texts), int(np.bincount(labels).max())), 4 * NEIGHBOURS),
        )
        torch.manual_seed(0)
        self._blank = Head(self.settings)
        self._blank.known.copy_(self._texts)

    def heads(self, choices: Sequence[Array], stage: str, progress: Progress) -> list[Head]:
        """One for each choice of rows. All start alike, so that their scores come out on one scale."""
        heads = [deepcopy(self._blank) for _ in choices]
        side_by_side([partial(self._fit, *own) for own in zip(heads, choices, strict=True)], stage, progress)
        return heads

    @torch.no_grad()
    def read(self, head: Head, rows: Array) -> tuple[Array, Array]:
        """Each row's cosine with every label, and its distance to every label."""
        chunks = torch.split(torch.from_numpy(rows), 4 * CHUNK)
        outputs = [head(self._texts[self._labels[some]], self._features[some].float()) for some in chunks]
        return torch.cat([own[1] for own in outputs]).numpy(), torch.cat([own[2] for own in outputs]).numpy()

    def _fit(self, head: Head, rows: Array) -> None:
        features, labels = self._features[rows].float(), self._labels[rows]
        _fit_space(head.neighbours, features, labels, self._widths)
        places = torch.cat([head.neighbours.place(some)[0] for some in torch.split(features, 256)])
        for label, prototypes in enumerate(head.neighbours.prototypes):
            own = places[labels == label]
            picked = coreset(own, min(len(own), len(prototypes)))
            prototypes.copy_(own[picked[torch.arange(len(prototypes)) % len(picked)]])
        head.branches.gain.copy_(1 / places.std(0).clamp(min=1))
        train(head.branches, places, labels, self._texts, self._steps, self._within)


def _fit_space(layer: Neighbours, features: Tensor, labels: Tensor, widths: Sequence[int]) -> None:
    """What never varies within a label counts most, however faint."""
    count = len(layer.prototypes)
    layer.middle.copy_(features.mean(0))
    means = torch.stack([features[labels == label].mean(0) for label in range(count)])
    within = features - means[labels]
    # A label whose parts all differ, such as a biscuit, must not hide what is steady on the others.
    spreads = torch.stack([within[labels == label].square().mean() for label in range(count)]).sqrt() + 1e-4
    within *= (spreads.min() / spreads).clamp(min=0.1)[labels, None]
    variances = within.square().mean(0)
    floors = torch.cat([group.mean().expand(len(group)) for group in torch.split(variances, list(widths))])
    layer.scale.copy_((variances + floors + 1e-6).sqrt())
    layer.scale[-GRAIN:] = 1
    within /= layer.scale
    layer.grain.copy_(GRAIN_WEIGHT * _whitening(within[:, -GRAIN:], MIN_GRAIN**2 * torch.eye(GRAIN) + LIGHT**2))
    _fit_axes(layer, within[:, :-GRAIN], ((means - layer.middle) / layer.scale)[:, :-GRAIN])


def _fit_axes(layer: Neighbours, within: Tensor, means: Tensor) -> None:
    """Turned so that each way in which the labels differ, however slight, has an axis to itself."""
    varying = _leading(within, layer.axes.shape[1] - len(means))
    layer.axes.copy_(torch.linalg.qr(torch.cat([varying, means.T], 1)).Q)
    along = within @ layer.axes
    rest = float(within.addmm_(along, layer.axes.T, alpha=-1).square_().mean()) + 1e-3
    # With fewer parts than features, the labels' own axes look steadier than they will be on new parts.
    whiten = _whitening(along, rest * max(within.shape[1] / len(within), 1) * torch.eye(along.shape[1]))
    layer.whiten.copy_(whiten @ torch.linalg.svd(means @ layer.axes @ whiten).Vh.T)
    layer.rest.fill_(rest**0.5)


def _whitening(rows: Tensor, least: Tensor) -> Tensor:
    variances, turn = torch.linalg.eigh(rows.T @ rows / len(rows) + least)
    return torch.as_tensor(turn / variances.clamp(min=1e-6).sqrt())


def _leading(rows: Tensor, count: int) -> Tensor:
    """(width, count): about the leading principal axes, by subspace iteration from a seeded start."""
    axes = torch.randn(rows.shape[1], count, generator=seeded())
    for _ in range(3):
        axes = torch.linalg.qr(rows.T @ (rows @ axes)).Q
    return axes
