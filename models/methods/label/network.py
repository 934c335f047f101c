"""The label check's graph: frozen features, a nearest-neighbour layer for each view, and two branches."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from ..layers.descriptors import Relief
from ..layers.encoder import MEAN, STD
from ..layers.mappings import mlp, unit
from .check import Settings

STRIDES = (8, 16)  # of the encoder's stages that are read
NEIGHBOURS = 3
GRAIN = 4  # bands of detail, fine to coarse, whose strength is measured in the first picture
HIDDEN, JOINT = 256, 64
FARTHEST = 100  # in standard deviations; its square stays within half precision


class Extractor(nn.Module):
    """The frozen half. One encoder sees colour and relief as a batch of two."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: Settings, pretrained: bool = False) -> None:
        super().__init__()
        self.settings = settings
        if not timm.is_model(settings.encoder):  # timm would fetch the plans of any other from a hub
            raise ValueError(f"timm has no model {settings.encoder!r}")
        self.encoder = timm.create_model(settings.encoder, pretrained, features_only=True, out_indices=(2, 3))
        self.relief = Relief((settings.side, settings.side), settings.noise)
        self.register_buffer("mean", torch.tensor(MEAN)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(STD)[:, None, None], persistent=False)

    def forward(self, *pictures: Tensor) -> list[Tensor]:
        """Groups (N, width) of features of one kind: each stage on a coarse grid, the pictures, and last the grain."""
        seen = [pictures[0]] * self.settings.colour + [self.relief(pictures[-1]) for _ in range(self.settings.depth)]
        stacked = torch.stack(seen, 1).flatten(0, 1).permute(0, 3, 1, 2)
        fine, coarse = self.encoder((stacked - self.mean) / self.std)
        maps = [_cells(fine, 4), _cells(coarse, 2), avg_pool2d(stacked, 4)]
        groups = [group for one in maps for group in one.reshape(len(pictures[0]), len(seen), -1).unbind(1)]
        return [*groups, _grain(seen[0].permute(0, 3, 1, 2))]


def _grain(pictures: Tensor) -> Tensor:
    """(N, GRAIN) logarithms. To an encoder, noise and a blank are ordinary textures; by these they are not."""
    strengths = []
    for _ in range(GRAIN):
        pictures = avg_pool2d(pictures, 2)
        steps = (pictures[..., 1:] - pictures[..., :-1]).abs().mean((1, 2, 3))
        strengths.append(steps + (pictures[:, :, 1:] - pictures[:, :, :-1]).abs().mean((1, 2, 3)))
    return (torch.stack(strengths, 1) + 1e-3).log()


def _cells(maps: Tensor, across: int) -> Tensor:
    return avg_pool2d(maps, int(maps.shape[-1]) // across)


class Neighbours(nn.Module):
    """The part's single-view layer, in a space where the parts of one label vary alike in every direction."""

    middle: Tensor
    scale: Tensor
    axes: Tensor
    whiten: Tensor
    grain: Tensor
    rest: Tensor
    prototypes: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.register_buffer("middle", torch.zeros(settings.width))
        self.register_buffer("scale", torch.ones(settings.width))
        self.register_buffer("axes", torch.zeros(settings.width - GRAIN, settings.axes))  # orthonormal
        self.register_buffer("whiten", torch.zeros(settings.axes, settings.axes))
        self.register_buffer("grain", torch.zeros(GRAIN, GRAIN))
        self.register_buffer("rest", torch.ones(1))  # the spread of what the axes leave out
        shape = len(settings.labels), settings.prototypes, settings.axes + GRAIN
        self.register_buffer("prototypes", torch.zeros(shape))

    def place(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """-> (N, axes + GRAIN), and (N,) the mean square of what lies off the axes."""
        standard = ((features - self.middle) / self.scale).clamp(-FARTHEST, FARTHEST)
        deep, grain = standard[:, :-GRAIN], standard[:, -GRAIN:]
        along = deep @ self.axes
        off = _mean_square((deep - along @ self.axes.T) / self.rest)
        return torch.cat([along @ self.whiten, grain @ self.grain], 1), off

    def forward(self, places: Tensor, off: Tensor) -> Tensor:
        """(N, labels): the mean distance to the nearest few prototypes of each label."""
        squares = _mean_square(places[:, None, None] - self.prototypes) + off[:, None, None]
        return (squares.topk(NEIGHBOURS, largest=False).values + 1e-4).sqrt().mean(-1)


def _mean_square(values: Tensor) -> Tensor:
    bounded = values.clamp(-FARTHEST, FARTHEST)
    return (bounded * bounded).mean(-1)


class Branches(nn.Module):
    """Parts and labels, each to unit vectors in one space."""

    gain: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.image, self.text = mlp(settings.axes + GRAIN, HIDDEN, JOINT), mlp(settings.text_width, HIDDEN, JOINT)
        self.register_buffer("gain", torch.ones(settings.axes + GRAIN))

    def of_parts(self, places: Tensor) -> Tensor:
        return unit(self.image((places * self.gain).clamp(-30, 30)))

    def of_labels(self, vectors: Tensor) -> Tensor:
        return unit(self.text(16 * vectors))  # unit vectors, spread over some hundred inputs


class Head(nn.Module):
    """The learned half."""

    known: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.nearest = settings.nearest
        self.neighbours, self.branches = Neighbours(settings), Branches(settings)
        self.register_buffer("known", torch.zeros(len(settings.labels), settings.text_width))

    def forward(self, text: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The cosine (N, 1) of part and label. Then by known label: the part's cosine and distance, and the text's."""
        places, off = self.neighbours.place(features)
        parts = self.branches.of_parts(places)
        looks = parts @ self.branches.of_labels(self.known).T
        distances = self.neighbours(places, off) * float(self.nearest)
        return (parts * self.branches.of_labels(text)).sum(-1, keepdim=True), looks, distances, text @ self.known.T


class LabelNetwork(nn.Module):
    def __init__(self, extractor: Extractor, head: Head) -> None:
        super().__init__()
        self.extractor, self.head = extractor, head

    def forward(self, text: Tensor, *pictures: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.head.forward(text, torch.cat(self.extractor(*pictures), 1))


def graph_for(settings: dict[str, Any]) -> LabelNetwork:
    own = Settings(**settings)
    return LabelNetwork(Extractor(own), Head(own))
