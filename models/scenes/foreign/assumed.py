"""The background of a belt whose recipe stores none, from what its view does hold.

Nothing says what else calibration saw on that belt. So colour finds only what has the colour of a part, in any shade.
"""

import numpy as np

from ...arrays import Array
from ...geometry.crop import Cutter
from ...geometry.optics import Optics
from ..belt import Belt
from ..ground import PALETTE_BINS, largest_channel
from ..health import Health
from .background import MIN_TOLERANCE, Background, ColourBackground, HeightBackground, min_sizes, off_shade

PART_SHADES = (0.25, 1.25)  # of a usual part's brightness
CRUMB_SHARE = 0.25  # of a part's side: without a scale, nothing tells how large the belt's usual crumbs are


def assumed_background(optics: Optics, belt: Belt, health: Health, cutter: Cutter) -> Background:
    min_colour_size, min_height_size = min_sizes(optics, belt.part_px)
    if not optics.uses_depth:
        min_colour_size = CRUMB_SHARE * belt.part_px**0.5
    colour = height = None
    if cutter.usual_colour is not None:
        empty = _empty_colour(belt, health)
        part_colour = usual_part_colour(cutter, empty)
        tolerance = np.full(belt.clear.shape, MIN_TOLERANCE, np.uint8)
        colour = ColourBackground(empty, tolerance, _all_but(part_colour), part_colour, min_colour_size)
    if optics.uses_depth:
        step_mm = belt.thing_mm if belt.by == "height" else health.level_mm
        height = HeightBackground(np.full(belt.clear.shape, step_mm, np.float32), step_mm, min_height_size)
    return Background(colour, height)


def usual_part_colour(cutter: Cutter, empty: Array) -> tuple[float, ...]:
    """The median of that half of the usual crop's outline which is least like the belt."""
    colours = np.asarray(cutter.usual_colour)[cutter.outline]
    apart = largest_channel(np.abs(colours - np.median(empty, axis=(0, 1))))
    return tuple(np.median(colours[apart >= np.median(apart)], axis=0).tolist())


def _empty_colour(belt: Belt, health: Health) -> Array:
    if belt.by == "colour":
        return np.asarray(belt.empty.clip(0, 255).astype(np.uint8))
    red, blue = health.tint
    shares = np.array([red, 1, blue])
    return np.full((*belt.clear.shape, 3), np.minimum(health.brightness * shares / shares.mean(), 255), np.uint8)


def _all_but(part_colour: tuple[float, ...]) -> Array:
    """The palette of every colour that is not a shade of this one."""
    bins = np.moveaxis(np.indices((PALETTE_BINS,) * 3), 0, -1)
    return off_shade((bins + 0.5) * 256 / PALETTE_BINS, np.array(part_colour), PART_SHADES) > MIN_TOLERANCE
