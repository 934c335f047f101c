"""Prototypical residual networks, either side of the graph: crops to inputs, and logits to a map."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from ..arrays import Array
from ..crop import Crop
from ..recipe import CheckSpec
from .check import Reading

CELL = 2  # pixels
COARSEST = 16  # pixels to a place of the third scale; the others have 8 and 4
MEMORY_WEIGHT = 0.5


@dataclass(frozen=True)
class Settings:
    blocks: int
    size: tuple[int, int]  # the crop's width and height
    colour: bool
    depth: bool
    top_mm: float
    noise: float  # of height, in units of `top_mm`
    tokens: int  # how many lie on the part
    prototypes: int  # whole maps, at each scale; 0 turns residuals off
    memory: int  # single tokens, of each modality; 0 turns it off
    fusion: bool
    attention: bool
    scales: dict[str, tuple[float, float]] = field(default_factory=dict)  # each term's usual level and usual peak

    @property
    def modalities(self) -> tuple[str, ...]:
        return ("colour",) * self.colour + ("shape",) * self.depth

    def grid(self, scale: int) -> tuple[int, int]:
        """Rows and columns of scale 0, 1 or 2, from fine to coarse."""
        columns, rows = (max(round(pixels / COARSEST), 2) * 4 >> scale for pixels in self.size)
        return rows, columns


@dataclass(frozen=True, eq=False)
class PrnCheck:
    settings: Settings
    on_part: Array  # (H / CELL, W / CELL) bool

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        inputs = []
        if crop.colour is not None:
            inputs.append(np.multiply(crop.colour, 1 / 255, dtype=np.float32))
        if crop.shape is not None:
            height, missing = cv2.split(cv2.resize(crop.shape, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
            inputs.append(np.stack([np.clip(height / self.settings.top_mm, -8, 8), missing]))
        return tuple(inputs)

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        """Logits, as probabilities would leave every good part at 0 and every bad one at 1.

        The memory's distance is added, so that what looks like nothing seen in training still counts.
        """
        terms = {}
        for name, term in self.term_maps(outputs).items():
            level, peak = self.settings.scales[name]
            terms[name] = np.maximum(term - level, 0) * self.on_part / np.float32(peak - level)
        total = terms.pop("logit")
        if terms:
            total += MEMORY_WEIGHT * np.max(list(terms.values()), axis=0)
        colour = terms.get("colour", total * self.settings.colour)
        return Reading(total, CELL, colour, terms.get("shape", total * self.settings.depth / 2))

    def term_maps(self, outputs: tuple[Array, ...]) -> dict[str, Array]:
        """The network's logit and each modality's distance from the memory, smoothed, on the grid of cells."""
        maps = {"logit": outputs[0][0]}
        if self.settings.memory:
            maps |= dict(zip(self.settings.modalities, outputs[1], strict=True))
        size = self.on_part.shape[::-1]
        return {name: cv2.GaussianBlur(cv2.resize(term, size), (7, 7), 1) for name, term in maps.items()}


def check_of(spec: CheckSpec) -> PrnCheck:
    return PrnCheck(Settings(**spec.settings), spec.tables["on_part"])
