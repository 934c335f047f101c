"""The default detector, either side of its graph: crops to inputs, and terms to one map."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial

import cv2
import numpy as np

from ...arrays import Array
from ...geometry.crop import Crop
from ...recipe import CheckSpec
from ..check import Reading
from ..pictures import CELL, DARK, TOKEN, pictures_of

SHAPE_TERMS = ("shape", "missing")
SHARED_TERMS = ("product", "layout")  # that read both modalities, where there are two
NEAR_ZERO = 1e-9  # numpy takes five times as long to raise 0 itself to a power


@dataclass(frozen=True)
class Settings:
    """The defaults are those of recipes that name no others: one memory, and a plain sum of the terms."""

    blocks: int
    size: tuple[int, int]  # the crop's width and height
    colour: bool
    depth: bool
    top_mm: float
    noise: float  # of height, in units of `top_mm`
    tokens: int  # how many lie on the part
    cells: int
    prototypes: int  # in each memory
    scales: dict[str, tuple[float, float]] = field(default_factory=dict)  # each term's usual level and usual peak
    weights: dict[str, float] = field(default_factory=lambda: {"shape": 1.5, "tint": 0.7})  # 1 where not named
    early_blocks: tuple[int, ...] = ()  # after each of these there is a memory too
    axes: int = 0  # on which tokens are compared; 0 for all of their own
    rank: int = 0  # of the subspaces of whole parts; 0 for no terms of the whole
    power: float = 1.0  # the map is this norm of the terms
    token_px: int = TOKEN  # of the crop, along a token's side. Above TOKEN, the encoder sees the crop reduced
    relief_blocks: int = 0  # beside colour, the relief picture stops after so many; 0 for all

    @property
    def modalities(self) -> int:
        return self.colour + self.depth

    @property
    def token_terms(self) -> tuple[str, ...]:
        terms = ["memory"]
        if self.colour and self.depth:
            terms.append("product")
        terms += [f"memory{block}" for block in self.early_blocks]
        if self.rank:
            terms += ["context", "layout", "absence"]
        return tuple(terms)

    @property
    def cell_terms(self) -> tuple[str, ...]:
        present = {"shape": self.depth, "detail": self.colour, "tint": self.colour, "missing": self.depth}
        return tuple(name for name, there in present.items() if there)

    @property
    def token_grid(self) -> tuple[int, int]:
        """Rows and columns of tokens, which together cover the crop exactly."""
        return self.grid(self.token_px)

    def grid(self, pixels: int) -> tuple[int, int]:
        """Rows and columns of squares this large."""
        return -(-self.size[1] // pixels), -(-self.size[0] // pixels)


@dataclass(frozen=True, eq=False)
class CrossmodalCheck:
    settings: Settings
    tokens: Array  # the indices of those on the part
    cells: Array
    # For some terms, (2, tokens or cells): the mean and the spread that they are measured against at each place.
    by_place: Mapping[str, Array] = field(default_factory=dict)

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        return crop.turn, *pictures_of(crop, self.settings.top_mm)

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        settings, terms = self.settings, self.scaled(self.term_maps(outputs))
        of_shape = [name for name in terms if name in SHAPE_TERMS]
        of_colour = [name for name in terms if settings.colour and name not in (*SHAPE_TERMS, *SHARED_TERMS)]
        total, colour, shape = self.joined(terms, list(terms), of_colour, of_shape)
        expected = partial(self._expected, outputs[2]) if len(outputs) > 2 else None  # only `explain` fetches it
        return Reading(total, CELL, colour, shape, expected)

    def term_maps(self, outputs: tuple[Array, ...]) -> dict[str, Array]:
        """Each term on the grid of cells, smoothed, and 0 off the part."""
        settings, maps = self.settings, {}
        grid = settings.grid(CELL)
        for name, term in zip(settings.token_terms, outputs[0], strict=True):
            maps[name] = cv2.resize(_laid(self._by_place(name, term), self.tokens, settings.token_grid), grid[::-1])
        for name, term in zip(settings.cell_terms, outputs[1], strict=True):
            maps[name] = _laid(self._by_place(name, term), self.cells, grid)
        return {name: cv2.GaussianBlur(term, (7, 7), 1) * self._on_part for name, term in maps.items()}

    def scaled(self, maps: Mapping[str, Array]) -> dict[str, Array]:
        """Each term by how far it is above its usual level, in units of its usual peak on good parts, and weighted."""
        terms = {}
        for name, term in maps.items():
            level, peak = self.settings.scales[name]
            terms[name] = np.maximum(term - level, 0) * (self.settings.weights.get(name, 1) / (peak - level))
        return terms

    def joined(self, terms: Mapping[str, Array], *groups: list[str]) -> list[Array]:
        """For each group of names, the map of those terms together."""
        power = self.settings.power
        powers = {name: (term + NEAR_ZERO) ** power for name, term in terms.items()}
        nothing = np.zeros_like(self._on_part)
        totals = (sum((powers[name] for name in names), nothing) for names in groups)
        return [
            total ** (1 / power) * self._on_part if names else nothing
            for total, names in zip(totals, groups, strict=True)
        ]

    def _by_place(self, name: str, term: Array) -> Array:
        mean, spread = self.by_place.get(name, (0, 1))
        return np.asarray((term - mean) / spread)

    @cached_property
    def _on_part(self) -> Array:
        return _laid(np.ones(1, np.float32), self.cells, self.settings.grid(CELL))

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


def check_of(spec: CheckSpec) -> CrossmodalCheck:
    tokens, cells = (spec.weights[f"extractor.{name}.picked"] for name in ("encoder", "descriptors"))
    return CrossmodalCheck(Settings(**spec.settings), tokens, cells, spec.tables)


def _laid(values: Array, picked: Array, grid: tuple[int, int]) -> Array:
    laid = np.zeros(grid, np.float32)
    laid.ravel()[picked] = values
    return laid
