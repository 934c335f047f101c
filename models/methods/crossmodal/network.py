"""The default detector's graph: crossmodal mappings of tokens and of local descriptors, and a memory."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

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
    Descriptors,
    Relief,
)
from ..layers.encoder import WIDTH, Encoder
from ..layers.mappings import LocalMapping, Mapping, Memory
from .check import Settings

# For each local term, the columns that are given and those that are predicted.
LOCAL = {
    "shape": ((*COLOUR, *MISSING), (*HEIGHT, *HEIGHT_SLOPES)),
    "detail": ((*LIGHT[2:], *RED[2:], *YELLOW[2:], *SHAPE), (*LIGHT[:2], *LIGHT_SLOPES)),
    "tint": ((*LIGHT, *LIGHT_SLOPES, RED[3], YELLOW[3], *SHAPE), (*RED[:3], *YELLOW[:3])),
}
STRESSED = HEIGHT[:2]  # faint dents and bumps show in the fine bands, which the coarse ones would only dilute


class Features(NamedTuple):
    tokens: Tensor  # (N, modalities, T, WIDTH); colour first
    cells: Tensor  # (N, C, columns); zeros for a modality that is not there


class Extractor(nn.Module):
    """The frozen half: one encoder sees colour and relief as a batch of two."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = Encoder(settings.blocks, settings.tokens)
        self.relief = Relief(settings.size, settings.noise)
        self.descriptors = Descriptors(settings.size, settings.cells)

    def forward(self, turn: Tensor, *pictures: Tensor) -> Features:
        """`pictures` are colour (N, H, W, 3), then shape (N, 2, H/2, W/2), or the one that there is."""
        seen, cells = [], []
        if self.settings.colour:
            seen.append(pictures[0])
            cells.append(self.descriptors.of_colour(nn.functional.avg_pool2d(pictures[0].permute(0, 3, 1, 2), 2), turn))
        if self.settings.depth:
            seen.append(self.relief(pictures[-1][:, :1]))
            cells.append(self.descriptors.of_shape(pictures[-1], turn))
        tokens = self.encoder(torch.stack(seen, 1).flatten(0, 1)).reshape(len(turn), len(seen), -1, WIDTH)
        absent = len(COLOUR) * (not self.settings.colour), len(SHAPE) * (not self.settings.depth)
        return Features(tokens, nn.functional.pad(torch.cat(cells, 2), absent))


class Head(nn.Module):
    """The learned half: from features to the terms that `Settings` names."""

    summed: Tensor
    middle: Tensor
    scale: Tensor
    usual_missing: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.memory = Memory(settings.prototypes, WIDTH)
        if "product" in settings.token_terms:
            self.to_shape, self.to_colour = (Mapping(WIDTH, WIDTH // 2, WIDTH) for _ in range(2))
        present = COLOUR * settings.colour + SHAPE * settings.depth
        self.local = nn.ModuleDict(
            {
                name: LocalMapping(tuple(one for one in given if one in present), predicted, settings.cells, STRESSED)
                for name, (given, predicted) in LOCAL.items()
                if name in settings.cell_terms
            }
        )
        self.predicted = [column for name in self.local for column in LOCAL[name][1]]
        bands = torch.tensor([[column in own for own in (LIGHT, RED, YELLOW, HEIGHT)] for column in self.predicted])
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

    def forward(self, tokens: Tensor, cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """-> (N, token terms, T), (N, cell terms, C), and (N, C, 4) by which colour and height were not expected."""
        first, last = tokens[:, 0], tokens[:, -1]
        token_terms = [self.memory(first)]
        if "product" in self.settings.token_terms:
            token_terms.append(self.to_shape(first, last) * self.to_colour(last, first))
        standard = self.standard(cells)
        terms, misses = zip(*(mapping(standard) for mapping in self.local.values()), strict=True)
        cell_terms, surprise = list(terms), torch.cat(misses, 2) @ (self.summed * self.scale[self.predicted, None])
        if self.settings.depth:
            cell_terms.append((self.missing(cells) - self.usual_missing).relu())
        return torch.stack(token_terms, 1), torch.stack(cell_terms, 1), surprise


class Crossmodal(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.extractor, self.head = Extractor(settings), Head(settings)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.head.forward(*self.extractor(*inputs))


def graph_for(settings: dict[str, Any]) -> Crossmodal:
    return Crossmodal(Settings(**settings))
