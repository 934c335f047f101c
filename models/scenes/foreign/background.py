"""What calibration saw on a belt beside the parts, and the cells of a frame that show something else."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ...arrays import Array, Stored
from ...geometry.optics import Optics
from ...numeric import upper_median
from ..ground import DARK_LEVEL, GAIN_RANGE, largest_channel, palette_bins
from ..isolation import DARKEST_SHADOW
from .streaks import without_streaks

SPARSE = np.s_[4::9, 4::9]  # two hundred cells are enough for a median
LIGHTEST_SHEEN = 1.25  # of the belt's brightness
MIN_TOLERANCE = 20  # grey levels; compression, flicker and a shadow's own tint reach this on any belt
MIN_STREAK_SHARE = 0.75  # of the grid's shorter side: fewer changed cells make no streak, and none is looked for
CRUMB_MM = 4.0  # across; anything smaller is ignored
CRUMB_SHARE = 0.1  # of a part's side, in its place where the camera gives no scale
COLOUR_BLUR_PX, DEPTH_BLUR_PX = 1.5, 3.0  # by which a crumb may be measured too large


class ColourChange(NamedTuple):
    """One frame's colours against the belt's, on the coarse grid."""

    colour: Array  # (h, w, 3) uint8
    expected: Array  # the empty belt in this frame's light
    gain: Array  # (3,) of that light
    contrast: Array  # (h, w) uint8: the largest difference of any channel
    changed: Array  # (h, w) bool: the cells that show belt and differ by more than their tolerance

    def means(self, inside: Array) -> tuple[Array, Array]:
        """The mean colour of some cells (uint8), and the belt's there, both in the usual light."""
        colour, expected = (cv2.mean(picture, inside)[:3] for picture in (self.colour, self.expected))
        return colour / self.gain, expected / self.gain


@dataclass(frozen=True, eq=False)
class ColourBackground:
    colour: Stored  # (h, w, 3) uint8: the empty belt, with whatever stands still on it
    tolerance: Stored  # (h, w) uint8, in grey levels
    palette: Stored  # (bins, bins, bins) bool: the colours of what travels with the belt, such as a seam or a logo
    part_colour: tuple[float, ...]
    min_size: float  # of a foreign object: mm across, or pixels where the camera gives no scale

    def change(self, colour: Array, hidden: Array) -> ColourChange:
        """`hidden` (h, w) bool marks the cells that show no belt."""
        gain = light_gain(colour, self.colour, hidden)
        expected = cv2.transform(self.colour, np.diag(gain))
        contrast = largest_channel(cv2.absdiff(colour, expected))
        return ColourChange(colour, expected, gain, contrast, (contrast > self.tolerance) & ~hidden)

    def other_colours(self, change: ColourChange) -> Array:
        """The flat indices of the changed cells that are no shadow, wet patch or sheen, nor of a known colour."""
        cells = np.flatnonzero(change.changed)
        colours, expected = (picture.reshape(-1, 3).take(cells, axis=0) for picture in (change.colour, change.expected))
        is_other = off_shade(colours, expected) > self.tolerance.take(cells)
        if self._has_palette:
            is_other &= ~self.palette.take(palette_bins(in_usual_light(colours, change.gain)))
        return np.asarray(cells[is_other])

    def unexplained(self, change: ColourChange, hidden: Array, travel_degrees: float) -> Array:
        """The cells (uint8) of other colours that no streak explains."""
        cells = self.other_colours(change)
        if len(cells) and np.count_nonzero(change.changed) > MIN_STREAK_SHARE * min(hidden.shape):
            apart = cv2.subtract(change.colour, change.expected, dtype=cv2.CV_16S)
            left = largest_channel(np.abs(without_streaks(apart, hidden, cells, travel_degrees)))
            cells = cells[left > self.tolerance.take(cells)]
        mask = np.zeros(hidden.shape, np.uint8)
        mask.put(cells, 1)
        return mask

    def is_part_on_belt(self, colour: Array, belt_colour: Array) -> bool:
        """Whether a colour is a mix of a usual part's and the belt's."""
        return bool(
            off_shade(colour - belt_colour, self.part_colour - belt_colour, (0, LIGHTEST_SHEEN)) < MIN_TOLERANCE
        )

    @cached_property
    def _has_palette(self) -> bool:
        return bool(self.palette.any())

    @property
    def part_has_hue(self) -> bool:
        """False for grey parts on a grey belt."""
        return bool(np.linalg.norm(self._part_hue) > MIN_TOLERANCE)

    def part_hue_share(self, change: ColourChange) -> Array:
        """(h, w) float32: how much of a usual part's hue each cell has gained. No shade of the belt has any."""
        weights = self._part_hue / change.gain / (self._part_hue @ self._part_hue)
        apart = cv2.subtract(change.colour, change.expected, dtype=cv2.CV_32F)
        return cv2.blur(cv2.transform(apart, weights[None]), (3, 3))

    @cached_property
    def _part_hue(self) -> Array:
        """(3,): what is left of a usual part's colour without the nearest shade of the belt's."""
        belt = np.median(self.colour, axis=(0, 1))
        return np.asarray(self.part_colour - belt * (belt @ self.part_colour) / (belt @ belt + 1))


@dataclass(frozen=True, eq=False)
class HeightBackground:
    ceiling_mm: Stored  # (h, w) float32: the belt, and whatever stands still on it, stays under this
    step_mm: float  # by which a thing stands over the belt around it, at least
    min_size: float  # of a foreign object, in mm across

    def raised(self, rise_mm: Array, hidden: Array) -> Array:
        """The cells (uint8) over the ceiling. It rises with the belt, if that has lifted as a whole."""
        belt_mm = rise_mm[SPARSE][~hidden[SPARSE]]
        belt_mm = belt_mm[~np.isnan(belt_mm)]
        lift_mm = max(float(upper_median(belt_mm)), 0) if len(belt_mm) else 0
        return np.asarray(((rise_mm > self.ceiling_mm + lift_mm) & ~hidden).view(np.uint8))


@dataclass(frozen=True, eq=False)
class Background:
    colour: ColourBackground | None
    height: HeightBackground | None

    def in_words(self, unit: str) -> str:
        ways = ((self.colour, "in colour"), (self.height, "in height"))
        sizes = " or ".join(f"{way.min_size:.1f} {unit} across {how}" for way, how in ways if way)
        return f"Anything else on the belt is a foreign object, from {sizes}."


def min_sizes(optics: Optics, part_px: float) -> tuple[float, float]:
    """Across the smallest foreign object, in colour and in height: mm, or pixels where the camera gives no scale."""
    crumb = CRUMB_MM if optics.uses_depth else CRUMB_SHARE * part_px**0.5
    return crumb + COLOUR_BLUR_PX * optics.pixel_size, crumb + DEPTH_BLUR_PX * optics.pixel_size


def light_gain(colour: Array, usual: Array, hidden: Array) -> Array:
    """Each channel's light in this picture over that in the usual one."""
    shown = ~hidden[SPARSE]
    if not shown.any():
        return np.ones(3)
    floor = np.float32(DARK_LEVEL / 4)
    ratios = ((colour[SPARSE] + floor) / (usual[SPARSE] + floor))[shown]
    return np.asarray(upper_median(ratios).clip(*GAIN_RANGE))


def in_usual_light(colours: Array, gain: Array) -> Array:
    return np.asarray(np.minimum(colours / gain.astype(np.float32), 255))


def off_shade(colours: Array, belt: Array, shades: tuple[float, float] = (DARKEST_SHADOW, LIGHTEST_SHEEN)) -> Array:
    """Grey levels from each colour (..., 3) to the nearest that more or less light on the belt would give."""
    colours, belt = colours.astype(np.float32), belt.astype(np.float32)
    summing = np.ones(3, np.float32)
    shade = ((colours * belt) @ summing / ((belt * belt) @ summing + 1)).clip(*shades)
    return largest_channel(np.abs(colours - shade[..., None] * belt))
