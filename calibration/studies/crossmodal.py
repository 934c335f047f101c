"""The default detector as the subject of the studies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.crossmodal.check import CrossmodalCheck
from depthgate.models.methods.crossmodal.network import Crossmodal, Features, Head
from depthgate.models.methods.layers import mappings
from depthgate.models.methods.pictures import CELL

from ..methods.copies import turned_copies
from ..methods.crossmodal.fit import CrossmodalFit, check_for, untaught
from ..methods.fit import FitInput
from ..methods.training import each
from .plan import Variant
from .subject import Errors

FOLDS = 3  # whose unseen parts scale the terms


@dataclass(frozen=True, eq=False)
class Detector:
    check: CrossmodalCheck
    head: Head
    mappings: Sequence[mappings.Mapping]  # to colour, and to shape
    sources: tuple[int, int]  # the modality that each is given

    def errors(self, features: Features) -> Errors:
        tokens, check, grid = features.tokens[0, :2], self.check, self.check.settings.token_grid
        outputs = tuple(term[0].numpy() for term in self.head(*features))
        directions = list(zip(self.mappings, tokens[list(self.sources)], tokens, strict=True))
        colour, shape = (mapping(given, seen).numpy() for mapping, given, seen in directions)

        def drawn(values: Array) -> Array:  # in the product's place, so that it is smoothed as that is
            terms = check.smoothed((np.stack([values] * len(outputs[0])), outputs[1]))
            return check.drawn(terms[check.settings.terms.index("product")])

        def pairs() -> list[tuple[Array, Array]]:
            return [(seen.numpy(), mapping.layers(given).detach().numpy()) for mapping, given, seen in directions]

        places = np.column_stack(np.unravel_index(check.tokens, grid))
        return Errors(colour, shape, drawn, CELL, pairs, places, grid, check.finish(outputs).map)


class CrossmodalSubject:
    def __init__(self, fit_input: FitInput, trials: Mapping[Variant, Array]) -> None:
        """Each trial learns from the crops with its indices."""
        self._checks = {trial.size: check_for(fit_input.view, trial.size) for trial in trials}
        self._extractors = {size: untaught(check).extractor for size, check in self._checks.items()}
        crops = [*fit_input.crops, *turned_copies(fit_input.view.cutter, fit_input.crops)]

        def halved(crop: Crop) -> dict[str, Features]:
            return {size: full._replace(tokens=full.tokens.half()) for size, full in self._encode(crop).items()}

        encoded = each(halved, crops, "Encoding parts", fit_input.progress)
        self._detectors: dict[Variant, Detector] = {}
        for trial, parts in trials.items():
            if trial.crossed:  # fewer parts get other copies, which their fit encodes
                known = [encoded[index][trial.size] for index in (parts if trial.shots else range(len(crops)))]
                self._fit(_for_trial(fit_input, trial, parts), known, trial, replace(trial, crossed=False) in trials)

    @torch.no_grad()
    def read(self, crop: Crop) -> dict[Variant, Errors]:
        features = self._encode(crop)
        return {trial: detector.errors(features[trial.size]) for trial, detector in self._detectors.items()}

    @torch.no_grad()
    def _encode(self, crop: Crop) -> dict[str, Features]:
        features = {}
        for size, extractor in self._extractors.items():
            inputs = (torch.from_numpy(array)[None] for array in self._checks[size].prepare(crop))
            features[size] = extractor(*inputs)
        return features

    def _fit(self, fit_input: FitInput, known: Sequence[Features], trial: Variant, same_modality: bool) -> None:
        fit, parts = CrossmodalFit(fit_input, known), np.arange(len(fit_input.crops))
        fit.unseen_scores([parts[fold::FOLDS] for fold in range(FOLDS)])
        head = cast(Crossmodal, fit.final(parts).graph).head
        self._detectors[trial] = Detector(fit.check, head, (head.to_colour, head.to_shape), (1, 0))
        if same_modality:
            self._detectors[replace(trial, crossed=False)] = Detector(fit.check, head, fit.same_modality(), (0, 1))


subject_for = CrossmodalSubject


def _for_trial(fit_input: FitInput, trial: Variant, parts: Array) -> FitInput:
    def progress(stage: str, done: int, total: int) -> None:
        fit_input.progress(f"{trial.size}, {trial.shots or 'all'} parts: {stage}", done, total)

    crops, options = [fit_input.crops[index] for index in parts], replace(fit_input.options, size=trial.size)
    return replace(fit_input, crops=crops, options=options, progress=progress)
