"""Learning each label's mean good part, and how far from it a good part may lie."""

from collections.abc import Sequence

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop, Cutter
from depthgate.models.methods.label.references import FEATURES, Reference, aligned, features_of, picture_of, template_of

from ...threshold import far_out

MAX_PARTS = 40  # of each label are enough
FOLDS = 10
ALIGNMENTS = 2  # the first to one part, and the second to the mean
MIN_COLOUR_SPREAD = 2 / 255  # however alike the teaching parts were
MIN_NOISE_SHARE = 0.25  # of the height noise, likewise
POSE_ERROR_PX = 0.1  # of a picture; it moves each edge
SPREAD_PX = 5  # across the window in which few parts tell the spread together
MARGIN = 1.6  # over the worst unseen good part, so that this comparison adds next to no false rejects
FEW_PARTS = 3  # with this many the margin is doubled, as they show little of how parts vary
MIN_LIMIT = 2.0  # standard deviations, for a feature that hardly varied


def fit_reference(crops: Sequence[Crop], cutter: Cutter) -> Reference:
    pictures = [picture_of(crop, cutter.top_mm) for crop in crops]
    mean = pictures[0]
    for _ in range(ALIGNMENTS):
        template = template_of(mean)
        lined_up = np.array([aligned(picture, template) for picture in pictures])
        mean = lined_up.mean(0)
    features = np.array([features_of(picture, mean) for picture in lined_up])
    min_height_spread = MIN_NOISE_SHARE * cutter.noise_mm / cutter.top_mm
    min_spread = np.array([*[MIN_COLOUR_SPREAD] * 3, min_height_spread] * 2, np.float32)

    fold_of = np.arange(len(features)) % FOLDS
    unseen = []
    for fold in np.unique(fold_of):
        taught = fold_of != fold
        reference = Reference(lined_up[taught].mean(0), _spread(features[taught], min_spread), np.ones(FEATURES))
        unseen += [reference.deviations(of_part).max((0, 1)) for of_part in features[~taught]]
    worst = np.array([scores[~far_out(scores)].max() for scores in np.transpose(unseen)])
    limits = np.maximum(worst * MARGIN * (1 + FEW_PARTS / len(unseen)), MIN_LIMIT)
    return Reference(mean, _spread(features, min_spread), limits.astype(np.float32))


def _spread(features: Array, min_spread: Array) -> Array:
    down, across = np.gradient(features.mean(0), axis=(0, 1))
    variance = cv2.blur(features.var(0), (SPREAD_PX, SPREAD_PX)) + POSE_ERROR_PX**2 * (down**2 + across**2)
    return np.asarray(np.sqrt(variance + min_spread**2))
