"""One part's features before and after mapping, as a picture."""

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.maps import map_picture

from ..report.pictures import height_picture
from .subject import Errors

PANEL_PX, TITLE_PX = 176, 20
MAX_PLACES = 500  # that the principal components are taken from


def features_picture(crop: Crop, errors: Errors) -> Array:
    """RGB. A row for each modality: the crop, its features, their prediction, and the error; then the product."""
    width, height = np.asarray(crop.colour).shape[1::-1]
    size = PANEL_PX, max(round(PANEL_PX * height / width), 1)
    crops = np.asarray(crop.colour), height_picture(np.asarray(crop.shape)[..., 0])
    rows = []
    each = zip(("2D", "3D"), ("colour", "height"), crops, errors.features(), (errors.colour, errors.shape), strict=True)
    for name, title, picture, pair, error in each:
        seen, predicted = (_laid(tints, errors) for tints in _tints(*pair))
        panels = {title: picture, f"{name} features": seen, f"{name} predicted": predicted}
        rows.append([*panels.items(), _heat(f"{name} error", errors.drawn(error))])
    rows[0].append(_heat("product", errors.drawn(errors.colour * errors.shape)))
    rows[1].append(("", np.zeros((1, 1, 3), np.uint8)) if errors.whole is None else _heat("all terms", errors.whole))
    return np.vstack([np.hstack([_panel(title, picture, size) for title, picture in row]) for row in rows])


def _tints(seen: Array, predicted: Array) -> list[Array]:
    """Both in the first three principal components of what was seen, so that equal colours are like features."""
    pair = [one / np.maximum(np.linalg.norm(one, axis=1, keepdims=True), 1e-12) for one in (seen, predicted)]
    some = pair[0][:: -(-len(seen) // MAX_PLACES)]
    axes = np.linalg.svd(some - some.mean(0), full_matrices=False)[2][np.arange(3) % len(some)].T
    low, high = np.percentile(some @ axes, (2, 98), axis=0)
    return [(np.clip((one @ axes - low) / np.maximum(high - low, 1e-9), 0, 1) * 255).astype(np.uint8) for one in pair]


def _laid(tints: Array, errors: Errors) -> Array:
    picture = np.zeros((*errors.grid, 3), np.uint8)
    picture[tuple(errors.places.T)] = tints
    return picture


def _heat(title: str, values: Array) -> tuple[str, Array]:
    """Each map has the whole range of colours, and its title says up to what."""
    peak = max(float(values.max()), 1e-12)
    return f"{title}, to {peak:.2g}", map_picture(values, peak / 2)


def _panel(title: str, picture: Array, size: tuple[int, int]) -> Array:
    bar = np.zeros((TITLE_PX, size[0], 3), np.uint8)
    cv2.putText(bar, title, (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([bar, cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST_EXACT)])
