"""Putting the terms on one scale, by what they show on good parts that the fit did not see."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.methods.crossmodal.check import CrossmodalCheck

from ..training import scale_of

Outputs = tuple[Array, ...]  # the graph's, for one part

POWER = 2.0  # the root of the sum of squares: terms that see nothing then hardly dilute one that sees a defect
BY_PLACE = ("context", "layout")  # these always stand higher at some places, such as edges
PLACE_PRIOR_PARTS = 12  # with this many parts, a place's own mean and spread count for half
# A term that good parts never raise still needs a scale. For `missing` it makes a 4 mm drop-out a defect.
MIN_PEAK = {"product": 0.01, "shape": 0.5, "detail": 0.5, "tint": 0.5, "missing": 0.15}
MIN_PEAK |= {"context": 0.5, "layout": 0.5, "absence": 0.3}
MIN_MEMORY_PEAK = 0.03
# One term reads relief where several read colour. On photographs the local colour terms rank far below the rest.
WEIGHTS = {"shape": 1.5, "detail": 0.5, "tint": 0.5}
LONG_TAIL = 1.5  # a term on which one good part in ten passes this many usual peaks counts for less
# The share of a part's picture that other parts cannot explain, and the weight of the terms that rely on its layout.
UNEXPLAINED, LAYOUT_WEIGHTS = (0.08, 0.25), (1.0, 0.35)


def weighed(
    check: CrossmodalCheck, unseen: Sequence[Outputs], neighbours: Array, patch_variance: float
) -> tuple[CrossmodalCheck, Array]:
    """The check with its scales and weights, and the score of each unseen part.

    `neighbours` (T, T) averages a token with those around it. `patch_variance` is that of the `layout` features.
    """
    names = check.settings.token_terms
    terms = {name: np.array([outputs[0][names.index(name)] for outputs in unseen]) for name in BY_PLACE}

    def placed_by(parts: Array) -> CrossmodalCheck:
        return replace(check, by_place={name: _by_place(term[parts], neighbours) for name, term in terms.items()})

    # A part has no say in the statistics that it is measured against, or a few parts would all look usual.
    everyone = np.arange(len(unseen))
    maps = [placed_by(np.delete(everyone, part)).term_maps(outputs) for part, outputs in enumerate(unseen)]
    unexplained = float(np.median(np.mean(terms["layout"] ** 2, axis=1))) / (patch_variance + 1e-6)
    scales, weights = {}, {}
    for name in maps[0]:
        values = [of_part[name].ravel()[check.cells] for of_part in maps]
        level, peak = scales[name] = scale_of(values, MIN_PEAK.get(name, MIN_MEMORY_PEAK))
        tail = (np.quantile(np.max(values, axis=1), 0.9, method="lower") - level) / (peak - level)
        weights[name] = WEIGHTS.get(name, 1.0) / max(float(tail) / LONG_TAIL, 1)
        if name in BY_PLACE:
            weights[name] *= float(np.interp(unexplained, UNEXPLAINED, LAYOUT_WEIGHTS))
    check = replace(placed_by(everyone), settings=replace(check.settings, scales=scales, weights=weights, power=POWER))
    return check, np.array([check.joined(check.scaled(of_part), list(of_part)).max() for of_part in maps])


def _by_place(term: Array, neighbours: Array) -> Array:
    """(2, T): the mean and the spread of a term (parts, T), drawn towards their surroundings' and the whole's."""
    trust = len(term) / (len(term) + PLACE_PRIOR_PARTS)
    mean = term.mean(0) * trust / 2 + neighbours @ term.mean(0) * (1 - trust / 2)
    variance = neighbours @ np.square(term - mean).mean(0)
    return np.array([mean, np.sqrt((variance + variance.mean()) / 2 + 1e-6)], np.float32)
