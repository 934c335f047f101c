"""The frozen half of the label check's graph: a pretrained encoder, and the grain of the picture."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from ..layers.colour import from_0_to_1
from ..layers.descriptors import Relief
from ..layers.encoder import MEAN, STD
from .check import Settings

# Of a convolutional encoder: the stages that are read, their strides, and the cells across that each is pooled to.
STAGES, STRIDES, CELLS_ACROSS = (2, 3), (8, 16), (4, 2)
THUMBNAIL_STRIDE = 4  # the pictures themselves are features too, this many times smaller
GRAIN_BANDS = 4  # the grain is the strength of the picture's detail in so many bands, from fine to coarse
MIN_GRAIN = 1e-3  # added before the logarithm, as a blank picture has none


class Extractor(nn.Module):
    """One encoder sees colour and relief as a batch of two."""

    mean: Tensor
    std: Tensor

    def __init__(self, settings: Settings, pretrained: bool = False) -> None:
        super().__init__()
        self.settings = settings
        if not timm.is_model(settings.encoder):  # timm would fetch the plans of any other from a hub
            raise ValueError(f"timm has no model {settings.encoder!r}")
        self.encoder: Any
        if settings.transformer:
            self.encoder = timm.create_model(settings.encoder, pretrained, num_classes=0, img_size=settings.side)
            mean, std = self.encoder.pretrained_cfg["mean"], self.encoder.pretrained_cfg["std"]
        else:
            self.encoder = timm.create_model(settings.encoder, pretrained, features_only=True, out_indices=STAGES)
            mean, std = MEAN, STD
        self.relief = Relief((settings.side, settings.side), settings.noise)
        self.register_buffer("mean", torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(std)[:, None, None], persistent=False)

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        """Groups (N, width), each of one kind of feature and one modality. The grain comes last."""
        pictures = [from_0_to_1(inputs[0], like=self.mean)] if self.settings.colour else []
        if self.settings.depth:
            pictures.append(self.relief(inputs[-1]))
        batch = torch.stack(pictures, 1).flatten(0, 1).permute(0, 3, 1, 2)
        groups: list[Tensor] = []
        for features in self._encode(batch):
            groups += features.reshape(len(inputs[0]), len(pictures), -1).unbind(1)
        return [*groups, _grain(pictures[0].permute(0, 3, 1, 2))]

    def _encode(self, batch: Tensor) -> list[Tensor]:
        encoded = self.encoder((batch - self.mean) / self.std)
        if self.settings.transformer:
            return [encoded]
        pooled = [_pooled(stage, across) for stage, across in zip(encoded, CELLS_ACROSS, strict=True)]
        return [*pooled, avg_pool2d(batch, THUMBNAIL_STRIDE)]


def _grain(pictures: Tensor) -> Tensor:
    """(N, GRAIN_BANDS) logarithms. To an encoder, noise and a blank are ordinary textures; by these they are not."""
    strengths = []
    for _ in range(GRAIN_BANDS):
        pictures = avg_pool2d(pictures, 2)
        across = (pictures[..., 1:] - pictures[..., :-1]).abs().mean((1, 2, 3))
        down = (pictures[:, :, 1:] - pictures[:, :, :-1]).abs().mean((1, 2, 3))
        strengths.append(across + down)
    return (torch.stack(strengths, 1) + MIN_GRAIN).log()


def _pooled(maps: Tensor, cells_across: int) -> Tensor:
    return avg_pool2d(maps, int(maps.shape[-1]) // cells_across)
