"""Putting the terms on one scale, by what they show on good parts that the fit did not see."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Cutter
from depthgate.models.methods.crossmodal.check import CrossmodalCheck
from depthgate.models.methods.pictures import CELL

from ..training import scale_of

Outputs = tuple[Array, ...]  # the graph's, for one part

BY_PLACE = ("context", "layout")  # these always stand higher at some places, such as edges
PLACE_PRIOR_PARTS = 12  # with this many parts, a place's own mean and spread count for half
# A term that good parts never raise still needs a scale. For `missing` it makes a 4 mm drop-out a defect.
MIN_PEAK = {"product": 0.01, "shape": 0.5, "detail": 0.5, "tint": 0.5, "missing": 0.15}
MIN_PEAK |= {"context": 0.5, "layout": 0.5, "absence": 0.3}
MIN_MEMORY_PEAK = 0.03
SHAPE_WEIGHT = 1.5  # one term reads relief where several read colour
# Parts are rigid or free-form by the share of their picture that other parts cannot explain. Each pair below holds
# a constant's value at those two ends.
UNEXPLAINED = (0.05, 0.12)
WHOLE_WEIGHT = (1.0, 0.35)  # of the terms that rely on a fixed layout
POWER = (2.0, 1.0)  # squares keep a lone term that sees a defect; a plain sum averages out the noise of free forms
LOCAL_WEIGHTS = {"detail": (0.5, 1.0), "tint": (0.5, 0.7)}  # without depth to predict them from, always the first
STEEP, MAX_EDGE_SPREAD = 3.0, 4.0  # depth noises a pixel, from which on a slope excuses errors; and at most how much
LONG_TAIL = 1.5  # a term on which one good part in ten passes this many usual peaks counts for less


def weighed(
    check: CrossmodalCheck, unseen: Sequence[Outputs], neighbours: Array, patch_variance: float
) -> tuple[CrossmodalCheck, Array]:
    """The check with its scales and weights, and the score of each unseen part.

    `neighbours` (T, T) averages a token with those around it. `patch_variance` is that of the `layout` features.
    """
    names = check.settings.token_terms
    terms = {name: np.array([outputs[0][names.index(name)] for outputs in unseen]) for name in BY_PLACE}

    def placed_by(parts: Array) -> CrossmodalCheck:
        learned = {name: _by_place(term[parts], neighbours) for name, term in terms.items()}
        return replace(check, by_place={**check.by_place, **learned})

    # A part has no say in the statistics that it is measured against, or a few parts would all look usual.
    everyone = np.arange(len(unseen))
    smoothed = np.array([placed_by(np.delete(everyone, part)).smoothed(outputs) for part, outputs in enumerate(unseen)])
    unexplained = float(np.median(np.mean(terms["layout"] ** 2, axis=1))) / (patch_variance + 1e-6)
    scales, weights = {}, dict.fromkeys(check.settings.terms, 1.0) | _usual_weights(unexplained, check.settings.depth)
    for name, values in zip(check.settings.terms, smoothed.swapaxes(0, 1), strict=True):
        level, peak = scales[name] = scale_of(values, MIN_PEAK.get(name, MIN_MEMORY_PEAK))
        tail = (np.quantile(np.max(values, axis=1), 0.9, method="lower") - level) / (peak - level)
        weights[name] /= max(float(tail) / LONG_TAIL, 1)
    power = float(np.interp(unexplained, UNEXPLAINED, POWER))
    check = replace(placed_by(everyone), settings=replace(check.settings, scales=scales, weights=weights, power=power))
    return check, np.array([check.joined(of_part)[0].max() for of_part in smoothed])


def edge_tolerance(cutter: Cutter, cells: Array) -> dict[str, Array]:
    """For `by_place`. On a steep side, a fraction of a pixel in the pose is a large error in height and shading."""
    if cutter.usual_shape is None:
        return {}
    slopes = np.hypot(*np.gradient(cutter.usual_shape[..., 0])) / cutter.noise_mm
    nearby = cv2.blur(cv2.dilate(slopes, np.ones((11, 11), np.uint8)), (5, 5))
    at_cells = np.pad(nearby, (0, CELL), "edge")[CELL // 2 :: CELL, CELL // 2 :: CELL]
    rows, columns = -(-np.array(slopes.shape) // CELL)
    spread = np.clip(at_cells[:rows, :columns].ravel()[cells] / STEEP, 1, MAX_EDGE_SPREAD)
    return dict.fromkeys(("shape", "detail"), np.array([np.zeros_like(spread), spread], np.float32))


def _usual_weights(unexplained: float, depth: bool) -> dict[str, float]:
    weights = {name: float(np.interp(unexplained, UNEXPLAINED, WHOLE_WEIGHT)) for name in BY_PLACE}
    for name, ends in LOCAL_WEIGHTS.items():
        weights[name] = float(np.interp(unexplained, UNEXPLAINED, ends)) if depth else ends[0]
    return weights | {"shape": SHAPE_WEIGHT}


def _by_place(term: Array, neighbours: Array) -> Array:
    """(2, T): the mean and the spread of a term (parts, T), drawn towards their surroundings' and the whole's."""
    trust = len(term) / (len(term) + PLACE_PRIOR_PARTS)
    mean = term.mean(0) * trust / 2 + neighbours @ term.mean(0) * (1 - trust / 2)
    variance = neighbours @ np.square(term - mean).mean(0)
    return np.array([mean, np.sqrt((variance + variance.mean()) / 2 + 1e-6)], np.float32)
