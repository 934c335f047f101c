"""Fitting the default detector. Each part is encoded once; every fit works on the cached features."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError, first_line
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.check import Reading
from depthgate.models.methods.crossmodal.check import CrossmodalCheck, Settings
from depthgate.models.methods.crossmodal.network import Crossmodal, Features, Head
from depthgate.models.methods.layers.encoder import PRETRAINED
from depthgate.models.methods.layers.mappings import Mapping
from depthgate.models.methods.pictures import CELL, TOKEN
from depthgate.models.view import View

from ..copies import turned_copies
from ..fit import FitInput, Fitted
from ..training import each, one_thread_each, side_by_side
from .head import HeadFit
from .weighing import Outputs, edge_tolerance, weighed


class Size(NamedTuple):
    """Fine marks show in the encoder's early blocks, and natural variation needs later ones."""

    taps_with_both: tuple[int, ...]  # the blocks after which there is a memory, with colour and depth
    taps_with_one: tuple[int, ...]  # one modality leaves the encoder time for more of them
    relief_blocks: int = 0  # as in `Settings`
    token_px: int = TOKEN  # unless the part is too small for enough of them
    prototypes: int = 1536  # in a memory of two modalities; one alone has twice the tokens, and twice these
    local_activation: str = "gelu"


SIZES = {
    "tiny": Size((1, 2), (2, 4), relief_blocks=1, token_px=2 * TOKEN, prototypes=768, local_activation="relu"),
    "small": Size((2, 4), (2, 4, 6), relief_blocks=1),
    "medium": Size((2, 4, 8), (2, 4, 8)),
    "full": Size((2, 4, 12), (2, 4, 12)),
}
AXES = 96
RANK = 24
MIN_LARGE_TOKENS = 40  # with fewer, fine marks are lost and a free form looks rigid


class CrossmodalFit:
    def __init__(self, fit_input: FitInput, known: Sequence[Features] = ()) -> None:
        """A study has the features of the first crops, or of them all and their copies, and gives them as `known`."""
        view, self._progress = fit_input.view, fit_input.progress
        self.check = check_for(view, fit_input.options.size)
        self._graph = untaught(self.check)
        self._originals = len(fit_input.crops)
        crops = [*fit_input.crops, *turned_copies(view.cutter, fit_input.crops)]
        with torch.no_grad(), one_thread_each():
            first = self.encoded(crops[0])
        self._features = Features(*(part.new_empty((len(crops), *part.shape[1:])) for part in first))

        def keep(row: int) -> None:
            features = known[row] if row < len(known) else self.encoded(crops[row])
            for cache, part in zip(self._features, features, strict=True):
                cache[row] = part[0]

        each(keep, range(len(crops)), "Encoding parts", self._progress)
        self.head_of: dict[int, Head] = {}  # by crop: the one that did not see it

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """Score each fold's parts by a fit on all the others, and scale the terms by what those parts showed."""
        heads = self._fitted([np.setdiff1d(np.arange(self._originals), fold) for fold in folds], "Fitting")
        self.head_of = {index: head for head, fold in zip(heads, folds, strict=True) for index in fold.tolist()}

        def outputs_of(index: int) -> Outputs:
            return _outputs(self.head_of[index], self.features_of(index))

        unseen = each(outputs_of, range(self._originals), "Scoring unseen parts", self._progress)
        patch_variance = float(self._features.patches[: self._originals].var((0, 1)).sum())
        self.check, scores = weighed(self.check, unseen, self._graph.head.neighbours.numpy(), patch_variance)
        return scores

    def scores_unseen(self, crops: Sequence[tuple[int, Crop]]) -> list[float]:
        def score(marked: tuple[int, Crop]) -> float:
            index, crop = marked
            return self.read(crop, index).score

        return each(score, crops, "Trying made marks", self._progress)

    def read(self, crop: Crop, unseen: int = 0) -> Reading:
        """By the fit that did not see the good crop with that index."""
        return self.check.finish(_outputs(self.head_of[unseen], self.encoded(crop)))

    def final(self, kept: Array) -> Fitted:
        [self._graph.head] = self._fitted([kept], "Final fit")
        return Fitted(self.check, asdict(self.check.settings), self._graph, dict(self.check.by_place))

    def same_modality(self) -> list[Mapping]:
        """For a study: mappings of the same make that reconstruct colour from colour, and shape from shape."""
        torch.manual_seed(0)
        head, fit = Head(self.check.settings), HeadFit(self._features, torch.arange(len(self._features.tokens)))
        mappings = [head.to_colour, head.to_shape]
        jobs = [partial(fit.fit_mapping, mapping, source, source) for source, mapping in enumerate(mappings)]
        side_by_side(jobs, "Fitting each modality to itself", self._progress)
        return mappings

    def features_of(self, index: int) -> Features:
        """What `encoded` gave for one of the good crops."""
        return Features(*(cache[index : index + 1] for cache in self._features))

    def encoded(self, crop: Crop) -> Features:
        inputs = (torch.from_numpy(array)[None] for array in self.check.prepare(crop))
        features: Features = self._graph.extractor(*inputs)
        return features._replace(tokens=features.tokens.half())

    def _fitted(self, sets: Sequence[Array], stage: str) -> list[Head]:
        """A head for each set of crops, with their copies. All start alike, so that their terms are on one scale."""
        heads, jobs = [], list[Callable[[], object]]()
        original_of = np.arange(len(self._features.tokens)) % self._originals
        for crops in sets:
            heads.append(deepcopy(self._graph.head))
            rows = torch.from_numpy(np.flatnonzero(np.isin(original_of, crops)))
            jobs += HeadFit(self._features, rows).jobs(heads[-1])
        side_by_side(jobs, stage, self._progress)
        return heads


fit_for = CrossmodalFit


def check_for(view: View, size: str) -> CrossmodalCheck:
    """Its terms have no scales yet."""
    cutter, both = view.cutter, view.uses_colour and view.uses_depth
    chosen = SIZES[size]
    outline = torch.tensor(cutter.outline).float()[None]
    token_px = chosen.token_px if _tokens_on(outline, chosen.token_px).sum() >= MIN_LARGE_TOKENS else TOKEN
    tokens = _tokens_on(outline, token_px)
    cells = avg_pool2d(outline, CELL, ceil_mode=True)[0] > 0.5
    *early_blocks, blocks = chosen.taps_with_both if both else chosen.taps_with_one
    settings = Settings(
        blocks=blocks,
        size=cutter.size,
        colour=view.uses_colour,
        depth=view.uses_depth,
        top_mm=cutter.top_mm,
        noise=cutter.noise_mm / cutter.top_mm,
        tokens=int(tokens.sum()),
        cells=int(cells.sum()),
        prototypes=chosen.prototypes if both else 2 * chosen.prototypes,
        early_blocks=tuple(early_blocks),
        axes=AXES,
        rank=RANK,
        token_px=token_px,
        relief_blocks=chosen.relief_blocks,
        local_activation=chosen.local_activation,
    )
    on_part = np.flatnonzero(cells)
    return CrossmodalCheck(settings, np.flatnonzero(tokens), on_part, edge_tolerance(cutter, on_part))


def _tokens_on(outline: Tensor, token_px: int) -> Tensor:
    """(rows, columns): which tokens of this size lie on the part."""
    rows, columns = (math.ceil(side / token_px) for side in outline.shape[1:])
    return adaptive_avg_pool2d(outline, (rows, columns))[0] > 0.1


def untaught(check: CrossmodalCheck) -> Crossmodal:
    """The graph with its pretrained encoder, and a head that has learned nothing."""
    torch.manual_seed(0)
    graph, tokens = Crossmodal(check.settings).eval(), torch.zeros(check.settings.token_grid, dtype=torch.bool)
    graph.extractor.descriptors.picked.copy_(torch.from_numpy(check.cells))
    tokens.view(-1)[check.tokens] = True
    places = tokens.nonzero()
    adjacent = ((places[:, None] - places).abs().amax(2) <= 1).float()
    graph.head.neighbours.copy_(adjacent / adjacent.sum(1, keepdim=True))
    try:
        graph.extractor.encoder.load_pretrained(tokens)
    except (OSError, RuntimeError) as error:
        raise InputError(f"calibration needs timm/{PRETRAINED} from huggingface.co once: {first_line(error)}") from None
    return graph


def _outputs(head: Head, features: Features) -> Outputs:
    return tuple(term[0].numpy() for term in head(*features._replace(tokens=features.tokens.float())))
