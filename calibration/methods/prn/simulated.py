"""Simulated defects: a Perlin mask, filled with a foreign texture or with the product's own material, altered."""

import cv2
import numpy as np
from numpy.random import Generator

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Cutter
from depthgate.models.geometry.pose import centred, rigid

from .real import MaskedCrop
from .textures import Textures, log_uniform, perlin_mask, recoloured

# The side of the square that holds a defect. The limit is a share of the part's size, but never under the second.
MIN_SIDE_PX, MIN_SIDE_LIMIT_PX, MAX_SIDE_SHARE = 9, 24, 0.7
MIN_AREA_PX = 8
# Where both modalities are inspected, how often a defect shows in colour alone, and as often in shape alone.
ONE_MODALITY_CHANCE = 0.35
MATERIAL_SCALE_RANGE = 0.5, 1.5  # of the product's own material, when that is the fill

MIN_CONTRAST = 8  # grey levels by which a painted defect must differ, on average
OPACITY_RANGE = 0.4, 1
TEXTURE_HUE_CHANCE = 0.35  # of keeping a texture's own colours
MOVED_MATERIAL_CHANCE = 0.6  # of material from elsewhere, and not from the same place
STAIN_GAIN_RANGE = 1.15, 2.5  # a stain is darker by this, or half as often brighter
STAIN_TINT_CHANCE, STAIN_TINT_SIGMA = 0.3, 0.12
BLACK_LEVEL = 10.0  # added before a gain or a ratio, so that black changes too

DROP_OUT_CHANCE, MIN_DROP_OUT_PX = 0.12, 40
EDGE_SHARE_RANGE = 0.05, 0.25  # the blur of a dent's edge, as a share of its size
MIN_RISE_NOISES, MIN_RISE_LIMIT_NOISES = 2, 8  # in units of the depth's noise
MAX_RISE_SHARE = 0.4  # of the part's height
ROUGHNESS_RANGE = 0.02, 0.5  # as a share of the rise


def simulate(
    rng: Generator,
    part: MaskedCrop,
    inside: Array,
    material: MaskedCrop | None,
    textures: Textures,
    cutter: Cutter,
    max_side_px: float,
) -> None:
    """Puts a defect into `part`, within `inside` (bool). It is filled from `material`, or else with a texture."""
    side_limit = max(min(MAX_SIDE_SHARE * inside.sum() ** 0.5, max_side_px), MIN_SIDE_LIMIT_PX)
    side = round(log_uniform(rng, MIN_SIDE_PX, side_limit))
    y, x = divmod(int(rng.choice(np.flatnonzero(inside))), part.size[0])
    left, top = max(x - side // 2, 0), max(y - side // 2, 0)
    piece = part.window(left, top, side, side)
    width, height = piece.size
    mask = perlin_mask(rng, side)[:height, :width] * inside[top : top + height, left : left + width]
    if mask.sum() < MIN_AREA_PX:
        return
    if material:
        nearby = rigid(0, x, y) @ rigid(rng.uniform(-np.pi, np.pi), *rng.normal(0, side / 2 + 4, 2))
        scaled = centred(width, height, log_uniform(rng, *MATERIAL_SCALE_RANGE))
        material = material.warped(nearby @ scaled, piece.size)
    _fill(rng, piece, mask, material, textures.draw(rng, side)[:height, :width], cutter)


def _fill(
    rng: Generator, piece: MaskedCrop, mask: Array, material: MaskedCrop | None, texture: Array, cutter: Cutter
) -> None:
    """Changes the piece's colour, its shape or both, and marks it if that shows."""
    colour, shape = piece.colour, piece.shape
    if colour is not None and shape is not None:
        draw = rng.random()
        if draw <= ONE_MODALITY_CHANCE:
            shape = None
        elif draw >= 1 - ONE_MODALITY_CHANCE:
            colour = None
    shows = False
    if colour is not None:
        fill = _altered(rng, colour, np.asarray(material.colour)) if material else _tinted(rng, colour, texture)
        shows = _paint(rng, colour, fill, mask)
    if shape is not None:
        relief = np.asarray(material.shape)[..., 0] if material else texture[..., 0].astype(np.float32)
        _deform(rng, shape, relief, mask, cutter)
        shows = True
    if shows:
        np.maximum(piece.mask, mask, out=piece.mask)


def _tinted(rng: Generator, colour: Array, texture: Array) -> Array:
    """Mostly in the part's own hue: on grey parts, colour alone would give every simulated defect away."""
    if rng.random() < TEXTURE_HUE_CHANCE:
        return texture
    hue = colour.mean((0, 1)) + BLACK_LEVEL
    return np.asarray(texture.mean(2, keepdims=True) * hue / hue.mean())


def _altered(rng: Generator, colour: Array, moved: Array) -> Array:
    """Material from elsewhere or from this same place, stained unless it is plainly of another kind already."""
    source = moved if rng.random() < MOVED_MATERIAL_CHANCE else colour
    fill = recoloured(rng, np.ascontiguousarray(source))
    brightness = log_uniform(rng, *STAIN_GAIN_RANGE) ** rng.choice((-1, -1, 1))
    tint_sigma = STAIN_TINT_SIGMA if rng.random() < STAIN_TINT_CHANCE else 0
    gain = brightness * rng.normal(1, tint_sigma, 3)
    difference = cv2.blur(fill, (9, 9)).astype(np.float32) - cv2.blur(colour, (9, 9))
    if np.abs(difference).mean() > 2 * MIN_CONTRAST:
        return fill
    return np.asarray((fill + BLACK_LEVEL) * gain - BLACK_LEVEL)


def _paint(rng: Generator, colour: Array, fill: Array, mask: Array) -> bool:
    """Whether it would show; if not, nothing is painted. A larger defect may have a softer edge."""
    size_px = float(mask.sum()) ** 0.5
    feathered = cv2.GaussianBlur(mask, (0, 0), log_uniform(rng, 0.4, max(size_px / 15, 0.8)))
    opacity = feathered * rng.uniform(*OPACITY_RANGE)
    change = (np.clip(fill, 0, 255).astype(np.float32) - colour) * opacity[..., None]
    shows = bool(np.average(np.abs(change).max(2), weights=mask) > MIN_CONTRAST)
    if shows:
        colour[:] = np.rint(colour + change)
    return shows


def _deform(rng: Generator, shape: Array, relief: Array, mask: Array, cutter: Cutter) -> None:
    """A dent or a bump, roughened by `relief`; or a place that gives no depth."""
    if rng.random() < DROP_OUT_CHANCE and mask.sum() > MIN_DROP_OUT_PX:
        np.maximum(shape[..., 1], mask, out=shape[..., 1])
        return
    edge_px = log_uniform(rng, *EDGE_SHARE_RANGE) * float(mask.sum()) ** 0.5
    profile = cv2.GaussianBlur(mask, (0, 0), max(edge_px, 1))  # at least as blurred as a depth camera gives it
    standard_relief = (relief - relief.mean()) / (relief.std() + 1e-3)
    standard_relief = cv2.GaussianBlur(standard_relief, (0, 0), 1.5)
    rise_limit_mm = max(MAX_RISE_SHARE * cutter.top_mm, MIN_RISE_LIMIT_NOISES * cutter.noise_mm)
    rise_mm = rng.choice((-1, 1)) * log_uniform(rng, MIN_RISE_NOISES * cutter.noise_mm, rise_limit_mm)
    roughness = log_uniform(rng, *ROUGHNESS_RANGE)
    shape[..., 0] += rise_mm * profile / profile.max() * (1 + standard_relief * roughness)
