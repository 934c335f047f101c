"""The default detector, either side of its graph: crops to inputs, and terms to one map."""

from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np

from ...arrays import Array
from ...geometry.crop import Crop
from ...recipe import CheckSpec
from ..check import Reading
from ..pictures import CELL, DARK, TOKEN, pictures_of

WEIGHTS = {"shape": 1.5, "tint": 0.7}  # three terms read colour, and only one reads relief


@dataclass(frozen=True)
class Settings:
    blocks: int
    size: tuple[int, int]  # the crop's width and height
    colour: bool
    depth: bool
    top_mm: float
    noise: float  # of height, in units of `top_mm`
    tokens: int  # how many lie on the part
    cells: int
    prototypes: int
    scales: dict[str, tuple[float, float]] = field(default_factory=dict)  # each term's usual level and usual peak

    @property
    def token_terms(self) -> tuple[str, ...]:
        return ("memory",) + ("product",) * (self.colour and self.depth)

    @property
    def cell_terms(self) -> tuple[str, ...]:
        return ("shape",) * self.depth + ("detail", "tint") * self.colour + ("missing",) * self.depth

    def grid(self, pixels: int) -> tuple[int, int]:
        """Rows and columns of squares this large."""
        return -(-self.size[1] // pixels), -(-self.size[0] // pixels)


@dataclass(frozen=True, eq=False)
class CrossmodalCheck:
    settings: Settings
    tokens: Array  # the indices of those on the part
    cells: Array

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        return crop.turn, *pictures_of(crop, self.settings.top_mm)

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        """Each term counts by how far it is above its usual level, in units of its usual peak on good parts.

        A term that is only noise for some part then stays near 1, and cannot drown one that sees a defect.
        """
        terms = {}
        for name, term in self.term_maps(outputs).items():
            level, peak = self.settings.scales[name]
            terms[name] = np.maximum(term - level, 0) * (WEIGHTS.get(name, 1) / (peak - level))
        total = np.sum(list(terms.values()), axis=0)
        nothing = np.zeros_like(total)
        colour = terms["memory"] + terms["tint"] + terms["detail"] if self.settings.colour else nothing
        shape = terms["shape"] + terms["missing"] if self.settings.depth else nothing
        return Reading(total, CELL, colour, shape, partial(self._expected, outputs[2]))

    def _expected(self, surprise: Array, crop: Crop) -> Crop:
        """The crop less whatever the local mappings did not predict. It is for people; no score depends on it."""
        laid = np.dstack([_laid(channel, self.cells, self.settings.grid(CELL)) for channel in surprise.T])
        laid = cv2.resize(laid, self.settings.size, interpolation=cv2.INTER_CUBIC)
        colour, shape = crop.colour, crop.shape
        if colour is not None:
            colour = np.clip((colour + 255 * DARK) * np.exp(-laid[..., :3]) - 255 * DARK, 0, 255).astype(np.uint8)
        if shape is not None:
            shape = shape - laid[..., 3:] * np.array([self.settings.top_mm, 0], np.float32)
        return Crop(colour, shape, crop.to_frame)

    def term_maps(self, outputs: tuple[Array, ...]) -> dict[str, Array]:
        """Each term on the grid of cells, smoothed, and 0 off the part."""
        settings, maps = self.settings, {}
        grid = settings.grid(CELL)
        on_part = _laid(np.ones(1, np.float32), self.cells, grid)
        for name, term in zip(settings.token_terms, outputs[0], strict=True):
            maps[name] = cv2.resize(_laid(term, self.tokens, settings.grid(TOKEN)), grid[::-1])
        for name, term in zip(settings.cell_terms, outputs[1], strict=True):
            maps[name] = _laid(term, self.cells, grid)
        return {name: cv2.GaussianBlur(term, (7, 7), 1) * on_part for name, term in maps.items()}


def check_of(spec: CheckSpec) -> CrossmodalCheck:
    picked = (spec.weights[f"extractor.{name}.picked"] for name in ("encoder", "descriptors"))
    return CrossmodalCheck(Settings(**spec.settings), *picked)


def _laid(values: Array, picked: Array, grid: tuple[int, int]) -> Array:
    laid = np.zeros(grid, np.float32)
    laid.ravel()[picked] = values
    return laid
