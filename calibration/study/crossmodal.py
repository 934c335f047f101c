"""The default detector as the subject of the studies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from depthgate.models.arrays import Array
from depthgate.models.checks.crossmodal import BLOCKS, CELL, TOKEN, CrossmodalCheck
from depthgate.models.crop import Crop
from depthgate.models.networks import mappings
from depthgate.models.networks.crossmodal import Crossmodal, Features, Head

from ..fit.copies import turned_copies
from ..fit.crossmodal import CrossmodalFit, check_for, untaught
from ..fit.lesson import Lesson
from ..fit.training import each
from .plan import Trial
from .subject import Errors

FOLDS = 3  # whose unseen parts scale the terms


class Taps(nn.Sequential):
    """Blocks that give the tokens after each of several, so that one pass serves every size."""

    cuts: Sequence[int]

    def forward(self, input: Tensor) -> Tensor:
        """(N, T, width) -> (N * cuts, T, width)."""
        after = [input := block(input) for block in self]
        return torch.stack([after[cut - 1] for cut in self.cuts], 1).flatten(0, 1)


@dataclass(frozen=True, eq=False)
class Detector:
    check: CrossmodalCheck
    head: Head
    mappings: Sequence[mappings.Mapping]  # to colour, and to shape
    sources: tuple[int, int]  # the modality that each is given

    def errors(self, features: Features) -> Errors:
        tokens, check, grid = features.tokens[0], self.check, self.check.settings.grid(TOKEN)
        outputs = tuple(term[0].numpy() for term in self.head(*features))
        directions = list(zip(self.mappings, tokens[list(self.sources)], tokens, strict=True))
        colour, shape = (mapping(given, seen).numpy() for mapping, given, seen in directions)

        def drawn(values: Array) -> Array:  # in the product's place, so that it is smoothed as that is
            return check.term_maps((np.stack([values, values]), outputs[1]))["product"]

        def pairs() -> list[tuple[Array, Array]]:
            return [(seen.numpy(), mapping.layers(given).detach().numpy()) for mapping, given, seen in directions]

        places = np.column_stack(np.unravel_index(check.tokens, grid))
        return Errors(colour, shape, drawn, CELL, pairs, places, grid, check.finish(outputs).map)


class CrossmodalSubject:
    def __init__(self, lesson: Lesson, trials: Mapping[Trial, Array]) -> None:
        """Each trial learns from the crops with its indices."""
        self._sizes = sorted({trial.size for trial in trials}, key=BLOCKS.__getitem__)
        self._check = check_for(lesson.view, self._sizes[-1])
        self._extractor = untaught(self._check).extractor
        self._extractor.encoder.blocks = taps = Taps(*self._extractor.encoder.blocks)
        taps.cuts = [BLOCKS[size] for size in self._sizes]
        crops = [*lesson.crops, *turned_copies(lesson.view.cutter, lesson.crops)]

        def halved(crop: Crop) -> dict[str, Features]:
            return {size: Features(one.tokens.half(), one.cells) for size, one in self._encode(crop).items()}

        encoded = each(halved, crops, "Encoding parts", lesson.progress)
        self._detectors: dict[Trial, Detector] = {}
        for trial, parts in trials.items():
            if trial.crossed:  # fewer parts get other copies, which their fit encodes
                known = [encoded[index][trial.size] for index in (parts if trial.shots else range(len(crops)))]
                self._fit(_for_trial(lesson, trial, parts), known, trial, replace(trial, crossed=False) in trials)

    @torch.no_grad()
    def read(self, crop: Crop) -> dict[Trial, Errors]:
        features = self._encode(crop)
        return {trial: detector.errors(features[trial.size]) for trial, detector in self._detectors.items()}

    @torch.no_grad()
    def _encode(self, crop: Crop) -> dict[str, Features]:
        tokens, cells = self._extractor(*(torch.from_numpy(one)[None] for one in self._check.prepare(crop)))
        each = zip(self._sizes, tokens.chunk(len(self._sizes), 2), strict=True)
        return {size: Features(own, cells) for size, own in each}

    def _fit(self, lesson: Lesson, known: Sequence[Features], trial: Trial, same_modality: bool) -> None:
        fit, parts = CrossmodalFit(lesson, known), np.arange(len(lesson.crops))
        fit.unseen_scores([parts[fold::FOLDS] for fold in range(FOLDS)])
        head = cast(Crossmodal, fit.final(parts).graph).head
        self._detectors[trial] = Detector(fit.check, head, (head.to_colour, head.to_shape), (1, 0))
        if same_modality:
            self._detectors[replace(trial, crossed=False)] = Detector(fit.check, head, fit.same_modality(), (0, 1))


subject_for = CrossmodalSubject


def _for_trial(lesson: Lesson, trial: Trial, parts: Array) -> Lesson:
    def progress(stage: str, done: int, total: int) -> None:
        lesson.progress(f"{trial.size}, {trial.shots or 'all'} parts: {stage}", done, total)

    crops, options = [lesson.crops[index] for index in parts], replace(lesson.options, size=trial.size)
    return replace(lesson, crops=crops, options=options, progress=progress)
