"""Prototypical residual networks, without the graph: crops to inputs, and logits to a map."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from ...arrays import Array, Stored
from ...geometry.crop import Crop
from ...recipe import CheckSpec
from ..check import Reading
from ..crossmodal import check as crossmodal
from ..pictures import pictures_of

DETECTOR = "detector."  # begins the names of the default detector's weights and tables
CELL_PX = 2  # crop pixels along a cell of the map
COARSEST_PX = 16  # crop pixels along a place of the coarsest scale; the others have 8 and 4
UNTRAINED_WEIGHT = 0.75  # of the default detector's map, or of the check's own memory, against 1 for the logit
ALONE_WEIGHT = 1.25  # of the default detector's map, where the network sees nothing
# The logit goes through a softplus, which bends at this share of the way from its usual level to its usual peak.
KNEE, STEEPNESS = 0.65, 6.0
LOGIT_BLUR, MEMORY_BLUR = 1, 2  # cells


@dataclass(frozen=True)
class Settings:
    """The defaults are those of recipes that name no others: an encoder and a memory of its own, and no detector."""

    blocks: int
    size: tuple[int, int]  # the crop's width and height
    colour: bool
    depth: bool
    top_mm: float
    noise: float  # of height, in units of `top_mm`
    tokens: int  # how many lie on the part
    prototypes: int  # whole maps, at each scale; 0 turns residuals off
    memory: int  # single tokens, of each modality, in a memory of its own; 0 for none
    fusion: bool
    attention: bool
    scales: dict[str, tuple[float, float]] = field(default_factory=dict)  # each term's usual level and usual peak
    detector: dict[str, Any] | None = None  # the settings of the default detector, whose encoder gives the tokens
    detector_terms: bool = False  # whether that detector's terms count

    @cached_property
    def detector_settings(self) -> crossmodal.Settings | None:
        return crossmodal.Settings(**self.detector) if self.detector else None

    @property
    def distances(self) -> int:
        """How many maps of tokens' distances the network is given."""
        if self.detector_settings and self.detector_terms:  # its memories and its product, which come first
            return len(self.modalities) + len(self.detector_settings.early_blocks)
        return len(self.modalities) if self.memory else 0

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
    detector: crossmodal.CrossmodalCheck | None = None

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        return self.detector.prepare(crop) if self.detector else pictures_of(crop, self.settings.top_mm)

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        """The map is made from logits, as probabilities would leave every good part at 0 and every bad one at 1.

        Each term is 1 at its usual peak. The detector's, or the memory's, is added so that a new kind of defect counts.
        """
        if detected := self._detected(outputs):
            term = self._scaled("detector", detected.map)
            total = np.maximum(self._learned(outputs) + UNTRAINED_WEIGHT * term, ALONE_WEIGHT * term)
            return replace(detected, map=total)
        total = self._learned(outputs)
        terms = {name: self._scaled(name, term) for name, term in self._distances(outputs).items()}
        if terms:
            total += UNTRAINED_WEIGHT * np.max(list(terms.values()), axis=0)
        # Without a memory, nothing tells the modalities apart, and a defect is put down to colour before shape.
        colour = terms.get("colour", total if self.settings.colour else np.zeros_like(total))
        shape = terms.get("shape", total / 2 if self.settings.depth else np.zeros_like(total))
        return Reading(total, CELL_PX, colour, shape)

    def term_maps(self, outputs: tuple[Array, ...]) -> dict[str, Array]:
        """Those that a fit has to find scales for, on the grid of cells."""
        maps = {"logit": self._logit(outputs)}
        if detected := self._detected(outputs):
            maps["detector"] = detected.map
        return maps

    def _logit(self, outputs: tuple[Array, ...]) -> Array:
        return self._smoothed(outputs[0][0], LOGIT_BLUR)

    def _learned(self, outputs: tuple[Array, ...]) -> Array:
        logit = self._scaled("logit", self._logit(outputs))
        return np.asarray(_over_knee(logit) / _over_knee(np.float32(1)) * self.on_part)

    def _detected(self, outputs: tuple[Array, ...]) -> Reading | None:
        """What the default detector reads, on this check's finer grid. None if it does not count."""
        if self.detector is None or not self.settings.detector_terms:
            return None
        reading = self.detector.finish(outputs[1:])
        rows, columns = self.on_part.shape
        zoom = reading.cell_px / CELL_PX
        total, colour, shape = (
            cv2.resize(coarse, None, fx=zoom, fy=zoom)[:rows, :columns]
            for coarse in (reading.map, reading.colour, reading.shape)
        )
        return Reading(total, CELL_PX, colour, shape)

    def _distances(self, outputs: tuple[Array, ...]) -> dict[str, Array]:
        """Of each modality, from a memory of the check's own."""
        if not self.settings.memory:
            return {}
        distances = zip(self.settings.modalities, outputs[1], strict=True)
        return {name: self._smoothed(term, MEMORY_BLUR) for name, term in distances}

    def _scaled(self, name: str, term: Array) -> Array:
        level, peak = self.settings.scales[name]
        return np.asarray(np.maximum(term - level, 0) * self.on_part / np.float32(peak - level))

    def _smoothed(self, term: Array, sigma: int) -> Array:
        in_cells = cv2.resize(term, self.on_part.shape[::-1])
        side = 6 * sigma + 1
        return cv2.GaussianBlur(in_cells, (side, side), sigma)


def _over_knee(values: Array | np.float32) -> Array:
    return np.asarray(np.logaddexp(0, (values - KNEE) * STEEPNESS), np.float32)


def check_of(spec: CheckSpec) -> PrnCheck:
    settings = Settings(**spec.settings)
    if settings.detector is None:
        return PrnCheck(settings, spec.tables["on_part"])
    weights, tables = _of_detector(spec.weights), _of_detector(spec.tables)
    detector = crossmodal.check_of(replace(spec, settings=settings.detector, weights=weights, tables=tables))
    return PrnCheck(settings, spec.tables["on_part"], detector)


def _of_detector(arrays: dict[str, Stored]) -> dict[str, Stored]:
    return {name.removeprefix(DETECTOR): array for name, array in arrays.items() if name.startswith(DETECTOR)}
