"""Prototypical residual networks, without the graph: crops to inputs, and logits to a map."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from ...arrays import Array
from ...geometry.crop import Crop
from ...recipe import CheckSpec
from ..check import Reading
from ..pictures import pictures_of

CELL_PX = 2  # crop pixels along a cell of the map
COARSEST_PX = 16  # crop pixels along a place of the coarsest scale; the others have 8 and 4
MEMORY_WEIGHT = 0.75  # of the memory's distance in the score, against 1 for the logit
# The logit goes through a softplus, which bends at this share of the way from its usual level to its usual peak.
KNEE, STEEPNESS = 0.65, 6.0
LOGIT_BLUR, MEMORY_BLUR = 1, 2  # cells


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
        return tuple(name for name, is_used in (("colour", self.colour), ("shape", self.depth)) if is_used)

    def grid(self, scale: int) -> tuple[int, int]:
        """Rows and columns of scale 0, 1 or 2, from fine to coarse."""
        columns, rows = (max(round(pixels / COARSEST_PX), 2) for pixels in self.size)
        finer = 2 ** (2 - scale)
        return rows * finer, columns * finer


@dataclass(frozen=True, eq=False)
class PrnCheck:
    settings: Settings
    on_part: Array  # (H / CELL_PX, W / CELL_PX) bool

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        return pictures_of(crop, self.settings.top_mm)

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        """The map is made from logits, as probabilities would leave every good part at 0 and every bad one at 1.

        Each term is 1 at its usual peak. The memory's is added, so that a defect of a new kind still counts.
        """
        terms = {}
        for name, term in self.term_maps(outputs).items():
            level, peak = self.settings.scales[name]
            terms[name] = np.maximum(term - level, 0) * self.on_part / np.float32(peak - level)
        total = _over_knee(terms.pop("logit")) / _over_knee(np.float32(1)) * self.on_part
        if terms:
            total += MEMORY_WEIGHT * np.max(list(terms.values()), axis=0)
        # Without a memory, nothing tells the modalities apart, and a defect is put down to colour before shape.
        colour = terms.get("colour", total if self.settings.colour else np.zeros_like(total))
        shape = terms.get("shape", total / 2 if self.settings.depth else np.zeros_like(total))
        return Reading(total, CELL_PX, colour, shape)

    def term_maps(self, outputs: tuple[Array, ...]) -> dict[str, Array]:
        """The network's logit and each modality's distance from the memory, smoothed, on the grid of cells."""
        maps = {"logit": self._smoothed(outputs[0][0], LOGIT_BLUR)}
        if self.settings.memory:
            distances = zip(self.settings.modalities, outputs[1], strict=True)
            maps |= {name: self._smoothed(term, MEMORY_BLUR) for name, term in distances}
        return maps

    def _smoothed(self, term: Array, sigma: int) -> Array:
        in_cells = cv2.resize(term, self.on_part.shape[::-1])
        side = 6 * sigma + 1
        return cv2.GaussianBlur(in_cells, (side, side), sigma)


def _over_knee(values: Array | np.float32) -> Array:
    return np.asarray(np.logaddexp(0, (values - KNEE) * STEEPNESS), np.float32)


def check_of(spec: CheckSpec) -> PrnCheck:
    return PrnCheck(Settings(**spec.settings), spec.tables["on_part"])
