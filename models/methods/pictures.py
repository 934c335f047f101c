"""A crop as the pictures that a graph takes, and the grids that are laid over them."""

import cv2
import numpy as np

from ..arrays import Array
from ..geometry.crop import Crop

TOKEN, CELL = 14, 4  # pixels along the side of an encoder's token, and of a map's cell
DARK = 0.1  # added to colour before its logarithm, so that black is not all noise
BLOCKS = {"tiny": 1, "small": 4, "medium": 8, "full": 12}  # of the encoder that each size of cfm and prn keeps


def colour_input(colour: Array) -> Array:
    """A contiguous copy. It refuses floats, which a graph would take to run from 0 to 1."""
    return colour.astype(np.uint8, order="C", casting="safe")


def pictures_of(crop: Crop, top_mm: float) -> tuple[Array, ...]:
    """Colour (H, W, 3) as bytes, then height and missing depth (2, H/2, W/2), or the one that there is."""
    inputs = []
    if crop.colour is not None:
        inputs.append(colour_input(crop.colour))
    if crop.shape is not None:
        planes = cv2.split(crop.shape)  # OpenCV halves two channels at once far more slowly
        height, missing = (cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for plane in planes)
        inputs.append(np.stack([np.clip(height / top_mm, -8, 8), missing]))
    return tuple(inputs)
