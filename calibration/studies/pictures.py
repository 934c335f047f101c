"""One part's features before and after mapping, as a picture."""

import math

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.maps import map_picture

from ..report.pictures import height_picture
from .plan import ALL_TERMS
from .subject import Errors

PANEL_PX, TITLE_PX = 176, 20
MAX_PLACES = 500  # that the principal components are taken from
COLOUR_PERCENTILES = 2, 98  # of a component, which show as none and as all of its colour

Panel = tuple[str, Array]  # a title and its picture


def features_picture(crop: Crop, errors: Errors) -> Array:
    """RGB. A row for each modality: the crop, its features, their prediction, and the error; then the product."""
    colour = np.asarray(crop.colour)
    height = height_picture(np.asarray(crop.shape)[..., 0])
    colour_features, shape_features = errors.features()
    top = [("colour", colour), *_modality_panels("2D", colour_features, errors.colour, errors)]
    bottom = [("height", height), *_modality_panels("3D", shape_features, errors.shape, errors)]
    top.append(_map_panel("product", errors.drawn(errors.colour * errors.shape)))
    bottom.append(("", np.zeros((1, 1, 3), np.uint8)) if errors.whole is None else _map_panel(ALL_TERMS, errors.whole))
    size = PANEL_PX, max(round(PANEL_PX * colour.shape[0] / colour.shape[1]), 1)
    return np.vstack([np.hstack([_titled(*panel, size) for panel in row]) for row in (top, bottom)])


def _modality_panels(name: str, features: tuple[Array, Array], error: Array, errors: Errors) -> list[Panel]:
    seen, predicted = (_on_grid(colours, errors) for colours in _as_colours(*features))
    error_panel = _map_panel(f"{name} error", errors.drawn(error))
    return [(f"{name} features", seen), (f"{name} predicted", predicted), error_panel]


def _as_colours(seen: Array, predicted: Array) -> list[Array]:
    """Both in the first three principal components of what was seen, so that equal colours are like features."""
    seen, predicted = _unit_rows(seen), _unit_rows(predicted)
    sample = seen[:: math.ceil(len(seen) / MAX_PLACES)]
    _, _, components = np.linalg.svd(sample - sample.mean(0), full_matrices=False)
    axes = components[np.arange(3) % len(sample)].T  # fewer than three places repeat a component
    low, high = np.percentile(sample @ axes, COLOUR_PERCENTILES, axis=0)
    shares = [(features @ axes - low) / np.maximum(high - low, 1e-9) for features in (seen, predicted)]
    return [(np.clip(share, 0, 1) * 255).astype(np.uint8) for share in shares]


def _unit_rows(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))


def _on_grid(colours: Array, errors: Errors) -> Array:
    picture = np.zeros((*errors.grid, 3), np.uint8)
    picture[tuple(errors.places.T)] = colours
    return picture


def _map_panel(title: str, values: Array) -> Panel:
    """Each map has the whole range of colours, and its title says up to what."""
    peak = max(float(values.max()), 1e-12)
    return f"{title}, to {peak:.2g}", map_picture(values, peak / 2)


def _titled(title: str, picture: Array, size: tuple[int, int]) -> Array:
    bar = np.zeros((TITLE_PX, size[0], 3), np.uint8)
    cv2.putText(bar, title, (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([bar, cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST_EXACT)])
