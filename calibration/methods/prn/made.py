"""Making training parts: a good crop or a really bad one, moved as parts may lie, with defects put inside it."""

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
from .real import Marked, RealDefects
from .textures import Textures, between, perlin_mask, recoloured

MOVES = ("mirror", "upend", "turn", "slide")
REAL_SHARE = 0.2  # of the training parts are really bad ones
COUNTS = (0.15, 0.35, 0.3, 0.2)  # how often a good part gets 0, 1, 2 and 3 defects
FAINTEST = 8  # grey levels by which a made defect must differ, on average


@dataclass(frozen=True, eq=False)
class Maker:
    view: View
    real: RealDefects
    textures: Textures
    ways: Sequence[str]
    moves: Sequence[str] = ()  # those of MOVES that leave a good part looking good

    def make(self, rng: Generator, good: Crop, other: Crop) -> Marked:
        """`other` is a second good part, to take material from."""
        really_bad = bool(self.real.wholes) and rng.random() < (REAL_SHARE if self.ways else 0.5)
        part = self.real.wholes[rng.integers(len(self.real.wholes))] if really_bad else Marked.good(good)
        part = self.moved(rng, part, [move for move in self.moves if rng.random() < 0.5 + 0.4 * (move == "turn")])
        inside, shares = inside_of(self.view, part), np.array([DEFECT_KINDS[way] for way in self.ways])
        for _ in range(0 if really_bad or not self.ways else rng.choice(len(COUNTS), p=COUNTS)):
            way = self.ways[rng.choice(len(shares), p=shares / shares.sum())]
            if way == "extended":
                cut_out = self.real.cut_outs[rng.integers(len(self.real.cut_outs))]
                extend(rng, part, inside, cut_out, self.view.cutter)
            else:
                self._simulate(rng, part, inside, Marked.good(other) if way == "own" else None)
        return part

    def moved(self, rng: Generator, part: Marked, moves: Sequence[str]) -> Marked:
        """A copy in a little more or less light. Shifts are by whole pixels, which blur nothing."""
        cutter, middle = self.view.cutter, centred(*part.size)
        shift = rng.uniform(-0.2, 0.2, 2) * part.size if "slide" in moves else rng.normal(0, 0.7, 2)
        flips = np.diag([-1 if "mirror" in moves else 1, -1 if "upend" in moves else 1, 1])
        move = rigid(rng.uniform(-np.pi, np.pi) * ("turn" in moves), *shift.round()) @ flips
        part = part.warped(np.linalg.inv(middle) @ move @ middle, part.size)
        if part.colour is not None:
            levels = 255 * np.linspace(0, 1, 256) ** rng.normal(1, 0.04)  # glare and a white backdrop stay white
            part = replace(part, colour=cv2.LUT(part.colour, levels.round().astype(np.uint8)))
        cutter.framed(Crop(part.colour, part.shape, np.eye(3)))
        return replace(part, mask=part.mask * cutter.outline)

    @cached_property
    def _widest(self) -> float:
        """The loss goes by area, so blotches much larger than any real defect would drown what those teach."""
        areas = (one.piece.mask.sum() * one.to_part[0, 0] ** 2 for one in self.real.cut_outs)
        return float(1.7 * max(areas, default=np.inf) ** 0.5 / self.view.cutter.pixel)

    def _simulate(self, rng: Generator, part: Marked, inside: Array, own: Marked | None) -> None:
        """Fill a Perlin mask with a foreign texture, or else with an altered piece of `own`."""
        side = round(between(rng, 9, max(min(0.7 * inside.sum() ** 0.5, self._widest), 24)))
        y, x = divmod(int(rng.choice(np.flatnonzero(inside))), part.size[0])
        left, top = max(x - side // 2, 0), max(y - side // 2, 0)
        piece = part.window(left, top, side, side)
        width, height = piece.size
        mask = perlin_mask(rng, side)[:height, :width] * inside[top : top + height, left : left + width]
        if mask.sum() < 8:
            return
        if own:
            moved = rigid(0, x, y) @ rigid(rng.uniform(-np.pi, np.pi), *rng.normal(0, side / 2 + 4, 2))
            own = own.warped(moved @ centred(width, height, between(rng, 0.5, 1.5)), piece.size)
        texture = self.textures.draw(rng, side)[:height, :width]
        choice = rng.random() if piece.colour is not None and piece.shape is not None else 0.5
        shows = False
        if piece.colour is not None and choice < 0.65:
            fill = _altered(rng, piece.colour, np.asarray(own.colour)) if own else _tinted(rng, piece.colour, texture)
            shows = _paint(rng, piece.colour, fill, mask)
        if piece.shape is not None and choice > 0.35:
            self._deform(rng, piece.shape, own.shape if own else None, texture, mask)
            shows = True
        np.maximum(piece.mask, mask * shows, out=piece.mask)

    def _deform(self, rng: Generator, shape: Array, own: Array | None, texture: Array, mask: Array) -> None:
        """A dent or a bump, smooth or with the relief of the fill; or a place that gives no depth."""
        cutter = self.view.cutter
        if rng.random() < 0.12 and mask.sum() > 40:
            np.maximum(shape[..., 1], mask, out=shape[..., 1])
            return
        # Blurred at least as much as a depth camera blurs.
        profile = cv2.GaussianBlur(mask, (0, 0), max(between(rng, 0.05, 0.25) * float(mask.sum()) ** 0.5, 1))
        relief = texture[..., 0].astype(np.float32) if own is None else own[..., 0]
        relief = cv2.GaussianBlur((relief - relief.mean()) / (relief.std() + 1e-3), (0, 0), 1.5)
        rise_mm = rng.choice((-1, 1)) * between(rng, 2 * cutter.noise_mm, max(0.4 * cutter.top_mm, 8 * cutter.noise_mm))
        shape[..., 0] += rise_mm * profile / profile.max() * (1 + relief * between(rng, 0.02, 0.5))


def inside_of(view: View, part: Marked) -> Array:
    """(H, W) bool: the part itself, without the belt or the plain backdrop around it."""
    outline = view.cutter.outline
    if part.shape is not None and view.scene.kind == "belt":
        found = part.shape[..., 0] > view.scene.contrast if view.scene.by == "height" else outline
    elif part.colour is not None:
        smooth = cv2.blur(part.colour, (5, 5))
        rim = np.concatenate([smooth[0], smooth[-1], smooth[:, 0], smooth[:, -1]])
        backdrop = np.median(rim, axis=0)
        plain = np.quantile(np.abs(rim - backdrop).max(1), 0.9) < 15
        found = cv2.inRange(smooth, backdrop - 25, backdrop + 25) == 0 if plain else outline
    else:
        found = outline
    contours, _ = cv2.findContours(found.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    inside = cv2.drawContours(np.zeros(outline.shape, np.uint8), contours, -1, (1,), cv2.FILLED).view(bool) & outline
    return np.asarray(inside if inside.sum() > 0.08 * outline.sum() else outline)


def _tinted(rng: Generator, colour: Array, texture: Array) -> Array:
    """Mostly in the part's own hue: on grey parts, colour alone would give every made defect away."""
    if rng.random() < 0.35:
        return texture
    hue = colour.mean((0, 1)) + 10
    return np.asarray(texture.mean(2, keepdims=True) * hue / hue.mean())


def _altered(rng: Generator, colour: Array, moved: Array) -> Array:
    """Material from elsewhere, or this same material stained."""
    fill = recoloured(rng, np.ascontiguousarray(moved if rng.random() < 0.6 else colour))
    gain = between(rng, 1.15, 2.5) ** rng.choice((-1, -1, 1)) * rng.normal(1, 0.12 * (rng.random() < 0.3), 3)
    # Where the material is plainly of another kind it is a defect as it is.
    differs = np.abs(cv2.blur(fill, (9, 9)).astype(np.float32) - cv2.blur(colour, (9, 9))).mean() > 2 * FAINTEST
    return fill if differs else (fill + 10.0) * gain - 10


def _paint(rng: Generator, colour: Array, fill: Array, mask: Array) -> bool:
    """Whether it would show; if not, nothing is painted."""
    opacity = cv2.GaussianBlur(mask, (0, 0), between(rng, 0.4, max(float(mask.sum()) ** 0.5 / 15, 0.8)))
    change = (np.clip(fill, 0, 255).astype(np.float32) - colour) * (opacity * rng.uniform(0.4, 1))[..., None]
    if shows := bool(np.average(np.abs(change).max(2), weights=mask) > FAINTEST):
        colour[:] = np.rint(colour + change)
    return shows
