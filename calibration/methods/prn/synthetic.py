"""Making training parts: a real bad crop, or a good one with synthetic defects, moved as parts may lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.geometry.pose import centred, rigid
from depthgate.models.view import View

from .extended import extend
from .method import DEFECT_KINDS
from .real import MaskedCrop, RealDefects
from .simulated import simulate
from .textures import Textures

MOVES = {"mirror": 0.5, "upend": 0.5, "turn": 0.9, "slide": 0.5}  # and how often each is made, where it is harmless
MAX_SLIDE_SHARE = 0.2  # of the crop
SHIFT_SIGMA_PX = 0.7  # of a part that does not slide
GAMMA_SIGMA = 0.04  # a change of light that leaves glare and a white backdrop white

# The share of training parts that are real bad ones: beside synthetic defects, and without any.
REAL_SHARE, REAL_SHARE_ALONE = 0.2, 0.5
DEFECT_COUNT_CHANCES = (0.15, 0.35, 0.3, 0.2)  # of a good part getting 0, 1, 2 and 3 defects
# The loss goes by area, so a simulated defect much wider than any real one would drown what those teach.
MAX_SIDE_OVER_REAL = 1.7

# A backdrop is plain if nine tenths of the crop's rim lie within the first of these many grey levels of their median.
# The part is then what differs by more than the second, and by more than its shadow does.
PLAIN_BACKDROP_LEVELS, PART_LEVELS = 15, 25
MAX_SHADOW_LEVELS = 80  # what differs by more is the part, even if the rest of the part is far darker
MIN_INSIDE_SHARE = 0.08  # of the outline; less than this is no part, and the whole outline is taken


@dataclass(frozen=True, eq=False)
class DefectSynthesiser:
    view: View
    real: RealDefects
    textures: Textures
    kinds: Sequence[str]  # those of DEFECT_KINDS to make
    moves: Sequence[str] = ()  # those of MOVES that leave a good part looking good

    def make(self, rng: Generator, good: Crop, other: Crop) -> MaskedCrop:
        """`other` is a second good part, to take material from."""
        bad_crops = self.real.bad_crops
        is_real = bool(bad_crops) and rng.random() < (REAL_SHARE if self.kinds else REAL_SHARE_ALONE)
        part = bad_crops[rng.integers(len(bad_crops))] if is_real else MaskedCrop.good(good)
        part = self.moved(rng, part, [move for move in self.moves if rng.random() < MOVES[move]])
        if self.kinds and not is_real:
            inside = inside_of(self.view, part)
            for _ in range(rng.choice(len(DEFECT_COUNT_CHANCES), p=DEFECT_COUNT_CHANCES)):
                self._add_defect(rng, part, inside, other)
        return part

    def moved(self, rng: Generator, part: MaskedCrop, moves: Sequence[str]) -> MaskedCrop:
        """A copy after these moves, in a little more or less light. Shifts are by whole pixels, which blur nothing."""
        if "slide" in moves:
            shift = rng.uniform(-MAX_SLIDE_SHARE, MAX_SLIDE_SHARE, 2) * part.size
        else:
            shift = rng.normal(0, SHIFT_SIGMA_PX, 2)
        angle = rng.uniform(-np.pi, np.pi)
        flips = np.diag([-1 if "mirror" in moves else 1, -1 if "upend" in moves else 1, 1])
        move = rigid(angle if "turn" in moves else 0, *shift.round()) @ flips
        middle = centred(*part.size)
        part = part.warped(np.linalg.inv(middle) @ move @ middle, part.size)
        if part.colour is not None:
            levels = 255 * np.linspace(0, 1, 256) ** rng.normal(1, GAMMA_SIGMA)
            part = replace(part, colour=cv2.LUT(part.colour, levels.round().astype(np.uint8)))
        self.view.cutter.framed(Crop(part.colour, part.shape, np.eye(3)))  # in place
        return replace(part, mask=part.mask * self.view.cutter.outline)

    def _add_defect(self, rng: Generator, part: MaskedCrop, inside: Array, other: Crop) -> None:
        chances = np.array([DEFECT_KINDS[kind] for kind in self.kinds])
        kind = self.kinds[rng.choice(len(chances), p=chances / chances.sum())]
        if kind == "extended":
            cut_out = self.real.cut_outs[rng.integers(len(self.real.cut_outs))]
            extend(rng, part, inside, cut_out, self.view.cutter)
        else:
            material = MaskedCrop.good(other) if kind == "own" else None
            simulate(rng, part, inside, material, self.textures, self.view.cutter, self._max_side_px)

    @cached_property
    def _max_side_px(self) -> float:
        areas = (cut_out.piece.mask.sum() * cut_out.to_part[0, 0] ** 2 for cut_out in self.real.cut_outs)
        return float(MAX_SIDE_OVER_REAL * max(areas, default=np.inf) ** 0.5 / self.view.cutter.pixel)


def inside_of(view: View, part: MaskedCrop) -> Array:
    """(H, W) bool: the part itself, without the belt or the plain backdrop around it."""
    outline = view.cutter.outline
    contours, _ = cv2.findContours(_foreground(view, part).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = cv2.drawContours(np.zeros(outline.shape, np.uint8), contours, -1, (1,), cv2.FILLED)
    inside = filled.view(bool) & outline
    return np.asarray(inside if inside.sum() > MIN_INSIDE_SHARE * outline.sum() else outline)


def _foreground(view: View, part: MaskedCrop) -> Array:
    """(H, W) bool: what stands above the belt, or out from a plain backdrop. Otherwise the whole outline."""
    if part.shape is not None and view.belt:
        return part.shape[..., 0] > view.belt.contrast if view.belt.by == "height" else view.cutter.outline
    if part.colour is None:
        return view.cutter.outline
    smooth = cv2.blur(part.colour, (5, 5))
    rim = np.concatenate([smooth[0], smooth[-1], smooth[:, 0], smooth[:, -1]])
    backdrop = np.median(rim, axis=0)
    if np.quantile(np.abs(rim - backdrop).max(1), 0.9) >= PLAIN_BACKDROP_LEVELS:
        return view.cutter.outline
    differences = np.abs(smooth - backdrop).max(2).astype(np.uint8)
    over_shadow, _ = cv2.threshold(differences[view.cutter.outline], 0, 1, cv2.THRESH_OTSU)
    return np.asarray(differences > np.clip(over_shadow, PART_LEVELS, MAX_SHADOW_LEVELS))
