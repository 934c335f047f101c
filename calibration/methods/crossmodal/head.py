"""Fitting the default detector's learned half to cached features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import cast

import torch
from torch import Tensor

from depthgate.models.methods.crossmodal.network import Features, Head
from depthgate.models.methods.layers.descriptors import GAIN, MISSING
from depthgate.models.methods.layers.mappings import LocalMapping, Mapping, Memory, unit
from depthgate.models.methods.layers.whole import Subspace

from ..training import descend, farthest_first, seeded

MAX_CANDIDATES = 120_000  # tokens that a memory picks its prototypes from
AXES_SAMPLE = 6000  # tokens
MAX_LOCAL_CROPS = 200  # in one local fit, which is more than its steps can draw
MAX_ABSENCE_CROPS = 48
LOCAL_STEPS, MAPPING_STEPS = 450, 200
MIN_MATCH_SPREAD = 0.004  # of a prototype's best cosine among good parts


@dataclass(frozen=True, eq=False)
class HeadFit:
    features: Features  # of every crop and copy; the tokens in half precision
    rows: Tensor  # those that this head learns from

    def jobs(self, head: Head) -> Iterator[Callable[[], object]]:
        """Independent ones, which together fit the head."""
        settings = head.settings
        if "product" in settings.token_terms:
            yield partial(self.fit_mapping, head.to_shape, 0, 1)
            yield partial(self.fit_mapping, head.to_colour, 1, 0)
        yield partial(self._fit_whole, head)
        for source, memory in enumerate(head.early, settings.modalities):
            yield partial(self._fit_memory, cast(Memory, memory), source)
        cells = self.features.cells[self._some_rows(MAX_LOCAL_CROPS)]
        head.middle.copy_(cells.mean((0, 1)))
        head.scale.copy_(cells.std((0, 1)) + GAIN / 1000)
        head.scale[list(MISSING)] = GAIN / 4  # or a rare drop-out would be a thousand times anything seen
        head.usual_missing.copy_(head.missing(cells).amax(0))
        standard = head.standard(cells)
        for mapping in head.local.children():
            yield partial(_fit_local, cast(LocalMapping, mapping), standard, self._steps(LOCAL_STEPS))

    def fit_mapping(self, mapping: Mapping, given: int, predicted: int) -> None:
        draw = partial(torch.randint, self._token_count, (256,), generator=seeded())

        def loss() -> Tensor:
            picks = draw()
            return -mapping.cosine(self._tokens_at(picks, given), self._tokens_at(picks, predicted)).mean()

        descend(mapping, loss, self._steps(MAPPING_STEPS), 5e-3)

    @property
    def _token_count(self) -> int:
        return len(self.rows) * self.features.tokens.shape[2]

    def _steps(self, most: int) -> int:
        """Few parts are learned in fewer steps, and overfitted in more."""
        return round(most * min(0.4 + len(self.rows) / 100, 1))

    def _some_rows(self, most: int) -> Tensor:
        return self.rows[torch.randperm(len(self.rows), generator=seeded())[:most]]

    def _tokens_at(self, picks: Tensor, source: int) -> Tensor:
        """(picks, WIDTH) of one of the maps of tokens, counted through the rows."""
        per_crop = self.features.tokens.shape[2]
        return self.features.tokens[self.rows[picks // per_crop], source, picks % per_crop].float()

    def _fit_memory(self, memory: Memory, source: int) -> tuple[Tensor, Tensor]:
        """Returns every crop's tokens on the memory's axes, and the token on the part that each prototype came from."""
        axes = cast(Tensor, memory.axes)
        picks = torch.randperm(self._token_count, generator=seeded())
        sample = unit(self._tokens_at(picks[:AXES_SAMPLE], source))
        axes.copy_(torch.linalg.eigh(sample.T @ sample)[1][:, -axes.shape[1] :])
        projected = torch.stack([memory.projected(self.features.tokens[row, source].float()) for row in self.rows])
        # All tokens are candidates: a rare look that the draw missed would be a false reject.
        picks = picks[:MAX_CANDIDATES]
        candidates = projected.flatten(0, 1)[picks]
        chosen = farthest_first(candidates, len(memory.prototypes))
        memory.prototypes.copy_(unit(candidates[chosen]))
        return projected, picks[chosen] % projected.shape[1]

    def _fit_whole(self, head: Head) -> None:
        """The last block's memory, and the terms of the whole part, which share its axes and prototypes."""
        projected, origins = self._fit_memory(head.memory, 0)
        _fit_subspace(head.context, head.neighbours @ projected)
        _fit_subspace(head.layout, self.features.patches[self.rows])
        some = projected[torch.randperm(len(projected), generator=seeded())[:MAX_ABSENCE_CROPS]]
        best = torch.stack([head.memory.cosines(tokens).amax(0) for tokens in some])
        # From the low side alone, as a prototype always finds itself on the part that it came from.
        low, middle = best.quantile(torch.tensor([0.1, 0.5]), dim=0)
        head.absence.usual.copy_(middle)
        head.absence.spread.copy_(middle - low + (middle - low).median() / 2 + MIN_MATCH_SPREAD)
        near = (head.neighbours @ head.neighbours)[origins]
        head.absence.places.copy_(near / (near.sum(0) + near.sum(0).median() / 2 + 1e-3))


def _fit_subspace(subspace: Subspace, features: Tensor) -> None:
    """The principal components of whole parts (N, T, width), through their Gram matrix."""
    subspace.mean.copy_(features.mean(0))
    apart = (features - subspace.mean).flatten(1)
    variances, mixes = torch.linalg.eigh(apart @ apart.T)
    rank = min(len(subspace.basis), len(features) // 2, int((variances > 1e-5 * variances[-1].clamp(min=1e-3)).sum()))
    if rank:
        subspace.basis[:rank] = mixes[:, -rank:].T @ apart / variances[-rank:, None].sqrt()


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
        places = picks % cells.shape[1]
        errors, sigma = mapping.errors(given.index_select(0, picks), seen.index_select(0, picks), places)
        return (errors.square() / 2 + sigma.log()).mean()

    descend(mapping, loss, steps, 1e-2)
