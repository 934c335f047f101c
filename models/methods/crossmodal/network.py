"""The default detector's graph: crossmodal mappings of tokens and of local descriptors, and a memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..layers.colour import from_0_to_1, halved
from ..layers.descriptors import (
    COLOUR,
    GAIN,
    HEIGHT,
    HEIGHT_SLOPES,
    LIGHT,
    LIGHT_SLOPES,
    MISSING,
    RED,
    SHAPE,
    TINTS,
    YELLOW,
    Blurs,
    Descriptors,
    Relief,
)
from ..layers.encoder import WIDTH, Encoder, normalised
from ..layers.mappings import LocalMapping, Mapping, Memory, apart
from ..layers.whole import Absence, Subspace
from ..pictures import DARK, TOKEN
from .check import Settings

# For each local term, the columns that are given and those that are predicted.
LOCAL = {
    "shape": ((*COLOUR, *MISSING), (*HEIGHT, *HEIGHT_SLOPES)),
    "detail": ((*LIGHT[2:], *RED[2:], *YELLOW[2:], *SHAPE), (*LIGHT[:2], *LIGHT_SLOPES)),
    "tint": ((*LIGHT, *LIGHT_SLOPES, RED[3], YELLOW[3], *SHAPE), (*RED[:3], *YELLOW[:3])),
}
STRESSED = HEIGHT[:2]  # faint dents and bumps show in the fine bands, which the coarse ones would only dilute

QUARTER_SIGMA = 2.2  # pixels, whatever the token's size: more blur would make free forms look rigid
REDUCING_SIGMA = 0.8  # pixels of the crop, by which colour is smoothed as it is reduced


class Features(NamedTuple):
    tokens: Tensor  # (N, maps, T, WIDTH): each modality after the last block, then the first after each early block
    cells: Tensor  # (N, C, columns); zeros for a modality that is not there
    patches: Tensor  # (N, T, 4 * channels): log colour and height, over each quarter of a token


class Extractor(nn.Module):
    """The frozen half: one encoder sees colour and relief as a batch of two."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        (width, height), (rows, columns) = settings.size, settings.token_grid
        pixel_strides = width / (TOKEN * columns), height / (TOKEN * rows)
        quarter_strides = width / (2 * columns), height / (2 * rows)
        self.encoder = Encoder(settings.blocks, settings.tokens)
        self.reduced = Blurs(settings.size, pixel_strides, (REDUCING_SIGMA,))
        self.relief = Relief(settings.size, settings.noise, pixel_strides)
        self.descriptors = Descriptors(settings.size, settings.cells)
        self.quarters = Blurs(settings.size, quarter_strides, (QUARTER_SIGMA,))

    def forward(self, turn: Tensor, *pictures: Tensor) -> Features:
        """`pictures` are colour (N, H, W, 3), then shape (N, 2, H/2, W/2), or the one that there is."""
        seen, cells, halves = [], [], []
        if self.settings.colour:
            colour = from_0_to_1(pictures[0], like=turn)
            half = halved(colour)
            seen.append(colour if self.settings.token_px == TOKEN else self.reduced(half)[:, :, 0].permute(0, 2, 3, 1))
            halves.append((half + DARK).log())
            cells.append(self.descriptors.of_colour(halves[0], turn))
        if self.settings.depth:
            halves.append(pictures[-1][:, :1])
            seen.append(self.relief(halves[-1]))
            cells.append(self.descriptors.of_shape(pictures[-1], turn))
        absent = 0 if self.settings.colour else len(COLOUR), 0 if self.settings.depth else len(SHAPE)
        return Features(self._tokens(seen), pad(torch.cat(cells, 2), absent), self._patches(torch.cat(halves, 1)))

    def _tokens(self, seen: Sequence[Tensor]) -> Tensor:
        """From each modality's picture to `Features.tokens`."""
        settings, count = self.settings, len(seen[0])
        states = torch.cat([self.encoder.embedded(pictures) for pictures in seen])
        relief, early = [], []
        for depth, block in enumerate(self.encoder.blocks, 1):
            states = block(states)
            if len(seen) > 1 and depth == (settings.relief_blocks or settings.blocks):
                relief.append(states[count:])
                states = states[:count]
            if depth in settings.early_blocks:
                early.append(states[:count])
        return torch.stack([normalised(tapped) for tapped in (states, *relief, *early)], 1)

    def _patches(self, halves: Tensor) -> Tensor:
        """(N, channels, H/2, W/2) -> (N, T, 4 * channels)."""
        count, channels, _, _ = halves.shape
        rows, columns = self.settings.token_grid
        quarters: Tensor = self.quarters(halves).reshape(count * channels, rows, 2, columns, 2).permute(0, 2, 4, 1, 3)
        return quarters.reshape(count, 4 * channels, -1).index_select(2, self.encoder.picked).transpose(1, 2)


class Head(nn.Module):
    """The learned half: from features to the terms that `Settings` names."""

    summed: Tensor
    middle: Tensor
    scale: Tensor
    usual_missing: Tensor
    neighbours: Tensor
    predicted: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.memory = Memory(settings.prototypes, WIDTH, settings.axes)
        self.early = nn.ModuleList(Memory(settings.prototypes, WIDTH, settings.axes) for _ in settings.early_blocks)
        if settings.rank:
            self.context = Subspace(settings.tokens, settings.axes, settings.rank)
            self.layout = Subspace(settings.tokens, 12 * settings.colour + 4 * settings.depth, settings.rank)
            self.absence = Absence(settings.tokens, settings.prototypes)
            self.register_buffer("neighbours", torch.zeros(settings.tokens, settings.tokens))  # means over 3 by 3
        if "product" in settings.token_terms:
            self.to_shape, self.to_colour = (Mapping(WIDTH, WIDTH // 2, WIDTH) for _ in range(2))
        self.local = nn.ModuleDict({name: _local_mapping(name, settings) for name in LOCAL if name in settings.terms})
        predicted = [column for name in self.local for column in LOCAL[name][1]]
        # A tensor, since indexing with a list would copy it from the host in each pass, which a CUDA graph forbids.
        self.register_buffer("predicted", torch.tensor(predicted), persistent=False)
        bands = torch.tensor([[column in own for own in (LIGHT, RED, YELLOW, HEIGHT)] for column in predicted])
        tints = torch.block_diag(torch.tensor(TINTS).inverse().T, torch.ones(1, 1))  # type: ignore[no-untyped-call]
        self.register_buffer("summed", bands.float() @ tints / GAIN, persistent=False)  # bands to log RGB and height
        self.register_buffer("middle", torch.zeros(len(COLOUR + SHAPE)))
        self.register_buffer("scale", torch.ones(len(COLOUR + SHAPE)))
        self.register_buffer("usual_missing", torch.zeros(settings.cells))

    def standard(self, cells: Tensor) -> Tensor:
        return (cells - self.middle) / self.scale

    def missing(self, cells: Tensor) -> Tensor:
        """The share of depth missing around each cell: the level and the two coarser band-passes, summed back."""
        return cells[..., MISSING[1] : MISSING[3] + 1].sum(-1) / GAIN

    def forward(self, tokens: Tensor, cells: Tensor, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """-> (N, token terms, T), (N, cell terms, C), and (N, C, 4) by which colour and height were not expected."""
        first, last = tokens[:, 0], tokens[:, self.settings.modalities - 1]
        projected = self.memory.projected(first)
        cosines = self.memory.cosines(projected)
        token_terms = [apart(cosines.amax(-1))]
        if "product" in self.settings.token_terms:
            token_terms.append(self.to_shape(first, last) * self.to_colour(last, first))
        token_terms += [memory(tokens[:, index]) for index, memory in enumerate(self.early, self.settings.modalities)]
        if self.settings.rank:
            token_terms += [self.context(self.neighbours @ projected), self.layout(patches), self.absence(cosines)]
        standard = self.standard(cells)
        terms, misses = zip(*(mapping(standard) for mapping in self.local.values()), strict=True)
        cell_terms, surprise = (
            list(terms),
            torch.cat(misses, 2) @ (self.summed * self.scale.index_select(0, self.predicted)[:, None]),
        )
        if self.settings.depth:
            cell_terms.append((self.missing(cells) - self.usual_missing).relu())
        return torch.stack(token_terms, 1), torch.stack(cell_terms, 1), surprise


def _local_mapping(name: str, settings: Settings) -> LocalMapping:
    given, predicted = LOCAL[name]
    present = COLOUR * settings.colour + SHAPE * settings.depth
    given_here = tuple(column for column in given if column in present)
    return LocalMapping(given_here, predicted, settings.cells, STRESSED, settings.local_activation)


class Crossmodal(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.extractor, self.head = Extractor(settings), Head(settings)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.head.forward(*self.extractor(*inputs))


def graph_for(settings: dict[str, Any]) -> Crossmodal:
    return Crossmodal(Settings(**settings))
