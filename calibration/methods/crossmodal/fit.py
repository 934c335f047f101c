"""Fitting the default detector. Each part is encoded once; every fit works on the cached features."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError, first_line
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.crossmodal.check import CrossmodalCheck, Settings
from depthgate.models.methods.crossmodal.network import Crossmodal, Features, Head
from depthgate.models.methods.layers.descriptors import COLOUR, GAIN, MISSING, SHAPE
from depthgate.models.methods.layers.encoder import PRETRAINED, WIDTH
from depthgate.models.methods.layers.mappings import LocalMapping, Mapping, Memory, unit
from depthgate.models.methods.pictures import BLOCKS, CELL, TOKEN
from depthgate.models.view import View

from ..copies import turned_copies
from ..fit import FitInput, Fitted
from ..training import coreset, descend, each, scale_of, seeded, side_by_side

PROTOTYPES = 1536  # for two modalities; one alone has twice the tokens, and twice these
CANDIDATES = 16  # tokens drawn for each prototype, before the coreset picks
MAX_PARTS = 200  # in one local fit, which is more than its steps can draw
# A term that good parts never raise still needs a scale. For `missing` it makes a 4 mm drop-out a defect.
MIN_PEAK = {"memory": 0.03, "product": 0.01, "shape": 0.5, "detail": 0.5, "tint": 0.5, "missing": 0.15}


class CrossmodalFit:
    def __init__(self, fit_input: FitInput, known: Sequence[Features] = ()) -> None:
        """A study has the features of the first crops, or of them all and their copies, and gives them as `known`."""
        view, crops, progress = fit_input.view, fit_input.crops, fit_input.progress
        self.check, self._progress = check_for(view, fit_input.options.size), progress
        settings, self._graph = self.check.settings, untaught(self.check)
        self._parts, crops = len(crops), [*crops, *turned_copies(view.cutter, crops)]
        shape = len(crops), settings.colour + settings.depth, settings.tokens, WIDTH
        self._tokens = torch.empty(shape, dtype=torch.half)
        self._cells = torch.empty(len(crops), settings.cells, len(COLOUR + SHAPE))
        for index, features in enumerate(known):
            self._tokens[index], self._cells[index] = features
        each(lambda index: self._encode(index, crops[index]), range(len(known), len(crops)), "Encoding parts", progress)

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """Score each fold's parts by a fit on all the others, and scale the terms by what those parts showed."""
        heads = self._fitted([np.setdiff1d(np.arange(self._parts), fold) for fold in folds], "Fitting")
        head_of = {index: head for head, fold in zip(heads, folds, strict=True) for index in fold.tolist()}

        def score(index: int) -> tuple[Array, ...]:
            terms = head_of[index](self._tokens[index : index + 1].float(), self._cells[index : index + 1])
            return tuple(term[0].numpy() for term in terms)

        outputs = each(score, range(self._parts), "Scoring unseen parts", self._progress)
        self.check = replace(self.check, settings=replace(self.check.settings, scales=self._scales(outputs)))
        return np.array([self.check.finish(own).score for own in outputs])

    def final(self, kept: Array) -> Fitted:
        [self._graph.head] = self._fitted([kept], "Final fit")
        return Fitted(self.check, asdict(self.check.settings), self._graph)

    def same_modality(self) -> list[Mapping]:
        """For a study: mappings of the same make that reconstruct colour from colour, and shape from shape."""
        torch.manual_seed(0)
        head, parts = Head(self.check.settings), torch.arange(len(self._tokens))
        mappings = [head.to_colour, head.to_shape]
        jobs = [partial(self._fit_mapping, mapping, parts, own, own) for own, mapping in enumerate(mappings)]
        side_by_side(jobs, "Fitting each modality to itself", self._progress)
        return mappings

    def _encode(self, index: int, crop: Crop) -> None:
        inputs = (torch.from_numpy(one)[None] for one in self.check.prepare(crop))
        self._tokens[index], self._cells[index] = self._graph.extractor(*inputs)

    def _scales(self, outputs: Sequence[tuple[Array, ...]]) -> dict[str, tuple[float, float]]:
        maps = [self.check.term_maps(own) for own in outputs]
        return {
            name: scale_of((own[name].ravel()[self.check.cells] for own in maps), MIN_PEAK[name]) for name in maps[0]
        }

    def _fitted(self, sets: Sequence[Array], stage: str) -> list[Head]:
        """A head for each set of parts. All start alike, so that their terms come out on one scale."""
        heads = [deepcopy(self._graph.head) for _ in sets]
        with_copies = [torch.tensor(np.isin(np.arange(len(self._tokens)) % self._parts, one)).nonzero() for one in sets]
        jobs = [job for head, parts in zip(heads, with_copies, strict=True) for job in self._jobs(head, parts[:, 0])]
        side_by_side(jobs, stage, self._progress)
        return heads

    def _jobs(self, head: Head, parts: Tensor) -> Iterator[Callable[[], None]]:
        if "product" in self.check.settings.token_terms:
            yield partial(self._fit_mapping, head.to_shape, parts, 0, 1)
            yield partial(self._fit_mapping, head.to_colour, parts, 1, 0)
        yield partial(self._fit_memory, head.memory, parts)
        cells = self._cells[parts[torch.randperm(len(parts), generator=seeded())[:MAX_PARTS]]]
        head.middle.copy_(cells.mean((0, 1)))
        head.scale.copy_(cells.std((0, 1)) + GAIN / 1000)
        head.scale[list(MISSING)] = GAIN / 4  # or a rare drop-out would be a thousand times anything seen
        head.usual_missing.copy_(head.missing(cells).amax(0))
        standard = head.standard(cells)
        for mapping in head.local.children():
            yield partial(_fit_local, cast(LocalMapping, mapping), standard, _steps(450, parts))

    def _picked(self, parts: Tensor, picks: Tensor) -> Tensor:
        """Tokens (picks, modalities, WIDTH), counted through these parts."""
        count = self._tokens.shape[2]
        return self._tokens[parts[picks // count], :, picks % count]

    def _fit_memory(self, memory: Memory, parts: Tensor) -> None:
        count = len(memory.prototypes)
        picks = torch.randperm(len(parts) * self._tokens.shape[2], generator=seeded())[: CANDIDATES * count]
        candidates = self._picked(parts, picks)[:, 0]
        memory.prototypes.copy_(unit(candidates[coreset(candidates, count)].float()))

    def _fit_mapping(self, mapping: Mapping, parts: Tensor, given: int, predicted: int) -> None:
        draw = partial(torch.randint, len(parts) * self._tokens.shape[2], (256,), generator=seeded())

        def loss() -> Tensor:
            pairs = self._picked(parts, draw()).float()
            return -mapping.cosine(pairs[:, given], pairs[:, predicted]).mean()

        descend(mapping, loss, _steps(200, parts), 5e-3)


fit_for = CrossmodalFit


def check_for(view: View, size: str) -> CrossmodalCheck:
    """Its terms have no scales yet."""
    cutter = view.cutter
    tokens, cells = _squares(cutter.outline, TOKEN) > 0.1, _squares(cutter.outline, CELL) > 0.5
    settings = Settings(
        blocks=BLOCKS[size],
        size=cutter.size,
        colour=view.uses_colour,
        depth=view.uses_depth,
        top_mm=cutter.top_mm,
        noise=cutter.noise_mm / cutter.top_mm,
        tokens=int(tokens.sum()),
        cells=int(cells.sum()),
        prototypes=PROTOTYPES * (1 if view.uses_colour and view.uses_depth else 2),
    )
    return CrossmodalCheck(settings, np.flatnonzero(tokens), np.flatnonzero(cells))


def untaught(check: CrossmodalCheck) -> Crossmodal:
    """The graph with its pretrained encoder, and a head that has learned nothing."""
    torch.manual_seed(0)
    graph, tokens = Crossmodal(check.settings).eval(), torch.zeros(check.settings.grid(TOKEN), dtype=torch.bool)
    graph.extractor.descriptors.picked.copy_(torch.from_numpy(check.cells))
    tokens.view(-1)[check.tokens] = True
    try:
        graph.extractor.encoder.load_pretrained(tokens)
    except (OSError, RuntimeError) as error:
        raise InputError(f"calibration needs timm/{PRETRAINED} from huggingface.co once: {first_line(error)}") from None
    return graph


def _steps(most: int, parts: Tensor) -> int:
    """Few parts are learned in fewer steps, and overfitted in more."""
    return round(most * min(0.4 + len(parts) / 100, 1))


def _fit_local(mapping: LocalMapping, cells: Tensor, steps: int) -> None:
    """Maximise the likelihood of good cells under the predicted mean and spread."""
    given, seen = mapping.split(cells)
    mapping.usual.copy_(seen.mean(0))
    mapping.spread.copy_(seen.std(0, correction=0) + mapping.MIN_SPREAD)
    mapping.usual_given.copy_(given.mean(0))
    given, seen = given.flatten(0, 1), seen.flatten(0, 1)
    draw = partial(torch.randint, len(seen), (768,), generator=seeded())

    def loss() -> Tensor:
        picks = draw()
        errors, sigma = mapping.errors(
            given.index_select(0, picks), seen.index_select(0, picks), picks % cells.shape[1]
        )
        return (errors.square() / 2 + sigma.log()).mean()

    descend(mapping, loss, steps, 1e-2)


def _squares(outline: Array, pixels: int) -> Tensor:
    """How much of each square of this size lies on the outline."""
    return torch.nn.functional.avg_pool2d(torch.tensor(outline).float()[None], pixels, ceil_mode=True)[0]
