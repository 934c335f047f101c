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
    local_activation: str = "gelu"  # in the local mappings; or "relu", which is quicker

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
    def terms(self) -> tuple[str, ...]:
        return self.token_terms + self.cell_terms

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
        total, colour, shape = self.joined(self.smoothed(outputs))
        expected = partial(self._expected, outputs[2]) if len(outputs) > 2 else None  # only `explain` fetches it
        return Reading(self.drawn(total), CELL, self.drawn(colour), self.drawn(shape), expected)

    def smoothed(self, outputs: tuple[Array, ...]) -> Array:
        """(terms, cells): each term at the cells on the part, in the order of `Settings.terms`."""
        rows, columns = self._cell_grid
        (token_mean, token_spread), (cell_mean, cell_spread) = self._place_statistics
        token_terms = _laid((outputs[0] - token_mean) / token_spread, self.tokens, self.settings.token_grid)
        cell_terms = _laid((outputs[1] - cell_mean) / cell_spread, self.cells, self._cell_grid)
        pictures = cv2.resize(token_terms, (columns, rows)), cell_terms
        blurred = (cv2.GaussianBlur(picture, (7, 7), 1).reshape(rows * columns, -1) for picture in pictures)
        return np.ascontiguousarray(np.hstack([picture.take(self.cells, axis=0) for picture in blurred]).T)

    def joined(self, terms: Array) -> Array:
        """(3, cells): all the terms together, those of colour alone, and those of shape alone.

        Each counts by how far it is above its usual level, in units of its usual peak on good parts, and by its weight.
        """
        levels, gains = self._scaling
        scaled = np.maximum((terms - levels) * gains, NEAR_ZERO)
        power = self.settings.power
        return np.asarray((self._groups @ scaled**power) ** (1 / power))

    def drawn(self, values: Array) -> Array:
        """The map of one value for each cell on the part. It is 0 off the part."""
        picture = np.zeros(self._cell_grid, np.float32)
        picture.put(self.cells, values)
        return picture

    @cached_property
    def _cell_grid(self) -> tuple[int, int]:
        return self.settings.grid(CELL)

    @cached_property
    def _place_statistics(self) -> tuple[Array, Array]:
        """The mean and the spread of the token terms (2, terms, tokens), and those of the cell terms."""

        def stacked(names: tuple[str, ...], places: int) -> Array:
            unchanged = np.array([np.zeros(places), np.ones(places)])
            return np.stack([self.by_place.get(name, unchanged) for name in names], 1).astype(np.float32)

        settings = self.settings
        return stacked(settings.token_terms, len(self.tokens)), stacked(settings.cell_terms, len(self.cells))

    @cached_property
    def _scaling(self) -> tuple[Array, Array]:
        """(terms, 1) twice: each term's usual level, and what its excess over that is multiplied by."""
        settings = self.settings
        levels, peaks = np.array([settings.scales[name] for name in settings.terms], np.float32).T
        weights = np.array([settings.weights.get(name, 1) for name in settings.terms], np.float32)
        return levels[:, None], (weights / (peaks - levels))[:, None]

    @cached_property
    def _groups(self) -> Array:
        """(3, terms): 1 where a term counts in the whole map, in that of colour, and in that of shape."""
        settings = self.settings
        of_colour = [settings.colour and name not in (*SHAPE_TERMS, *SHARED_TERMS) for name in settings.terms]
        of_shape = [name in SHAPE_TERMS for name in settings.terms]
        return np.array([[True] * len(settings.terms), of_colour, of_shape], np.float32)

    def _expected(self, surprise: Array, crop: Crop) -> Crop:
        """The crop less whatever the local mappings did not predict. It is for people; no score depends on it."""
        laid = _laid(surprise.T, self.cells, self._cell_grid)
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


def _laid(channels: Array, places: Array, grid: tuple[int, int]) -> Array:
    """(channels, places) -> (rows, columns, channels), which is 0 at all other places."""
    picture = np.zeros((grid[0] * grid[1], len(channels)), np.float32)
    picture[places] = channels.T
    return picture.reshape(*grid, -1)
