"""CFM as the subject of the studies."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.cfm.check import CELL, NO_POINTS
from depthgate.models.methods.cfm.network import Head, Pair
from depthgate.models.methods.pictures import BLOCKS

from ..methods.cfm.fit import CfmFit, batch_of
from ..methods.fit import FitInput
from .plan import Trial
from .subject import Errors


class CfmSubject:
    def __init__(self, fit_input: FitInput, trials: Mapping[Trial, Array]) -> None:
        """Each trial learns from the crops with its indices."""
        self._fit = fit = CfmFit(fit_input, {BLOCKS[trial.size] for trial in trials})
        self._heads = {trial: fit.head(BLOCKS[trial.size], trial.crossed) for trial in trials}
        fit.teach([(self._heads[trial], BLOCKS[trial.size], parts) for trial, parts in trials.items()], "Fitting")

    @torch.no_grad()
    def read(self, crop: Crop) -> dict[Trial, Errors]:
        check, encoded = self._fit.check, self._fit.encode(crop)
        places, *arrays = check.mapped(encoded.cloud)
        blends, places = batch_of(*arrays), places[places[:, 2] > 0]

        def drawn(values: Array) -> Array:
            return check.in_cells(check.drawn(values, places) + check.outline * NO_POINTS * (not len(places)))

        errors = {}
        for trial, head in self._heads.items():
            tokens = encoded.tokens[BLOCKS[trial.size]]
            colour, shape = head(tokens, *blends)[0, :, : len(places)].numpy()
            features = partial(_features, head, tokens, blends, len(places))
            errors[trial] = Errors(colour, shape, drawn, CELL, features, places[:, :2].astype(int), check.outline.shape)
        return errors


subject_for = CfmSubject


@torch.no_grad()
def _features(head: Head, tokens: Pair, blends: tuple[Tensor, ...], count: int) -> list[tuple[Array, Array]]:
    def joined(pieces: tuple[Tensor, ...]) -> Array:
        return torch.cat(pieces, 1)[0, :count].numpy()

    pairs = (zip(*head.features(tokens, blends, *direction), strict=True) for direction in head.directions())
    return [(joined(seen), joined(predicted)) for seen, predicted in pairs]
