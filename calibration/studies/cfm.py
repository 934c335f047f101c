"""CFM as the subject of the studies."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.cfm.check import CELL_PX, NO_POINTS_SCORE
from depthgate.models.methods.cfm.network import Head, Pair
from depthgate.models.methods.pictures import BLOCKS

from ..methods.cfm.fit import CfmFit, TrainingJob, batch_of
from ..methods.fit import FitInput
from .plan import Variant
from .subject import Errors


class CfmSubject:
    def __init__(self, fit_input: FitInput, variants: Mapping[Variant, Array]) -> None:
        """Each variant learns from the crops with its indices."""
        self._fit = CfmFit(fit_input, cuts={BLOCKS[variant.size] for variant in variants})
        self._heads = {variant: self._fit.new_head(BLOCKS[variant.size], variant.crossed) for variant in variants}
        jobs = [TrainingJob(self._heads[variant], BLOCKS[variant.size], parts) for variant, parts in variants.items()]
        self._fit.train(jobs, "Fitting")

    @torch.no_grad()
    def read(self, crop: Crop) -> dict[Variant, Errors]:
        check = self._fit.check
        encoded = self._fit.encode(crop)
        padded_places, *arrays = check.mapped(encoded.cloud)
        blends = batch_of(*arrays)
        places = padded_places[padded_places[:, 2] > 0]

        def drawn(values: Array) -> Array:
            if not len(places):
                return check.in_cells(check.outline * np.float32(NO_POINTS_SCORE))
            return check.in_cells(check.drawn(values, places))

        errors = {}
        for variant, head in self._heads.items():
            tokens = encoded.tokens[BLOCKS[variant.size]]
            colour, shape = head(tokens, *blends)[0, :, : len(places)].numpy()
            features = partial(_features, head, tokens, blends, len(places))
            errors[variant] = Errors(
                colour, shape, drawn, CELL_PX, features, places[:, :2].astype(int), check.outline.shape
            )
        return errors


subject_for = CfmSubject


@torch.no_grad()
def _features(head: Head, tokens: Pair, blends: tuple[Tensor, ...], count: int) -> list[tuple[Array, Array]]:
    """The seen and the predicted features of the first `count` places, for colour and for shape."""

    def joined(pieces: tuple[Tensor, ...]) -> Array:
        return torch.cat(pieces, 1)[0, :count].numpy()

    pairs = []
    for direction in head.directions():
        seen, predicted = zip(*head.features(tokens, blends, *direction), strict=True)
        pairs.append((joined(seen), joined(predicted)))
    return pairs
