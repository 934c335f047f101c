"""Tokens for STEAD from a pretrained image encoder, its change over time, and optical flow."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from ...errors import InputError, first_line
from .check import APPEARANCE_WIDTH, Settings

STAGE = 2  # in a ResNet, the one at an eighth of the picture's size
PROTOTYPES = 128  # of the appearance of normal running
MAX_CUE = 30.0  # keeps a flash or a covered lens within half precision
MIN_SQUARED_NOVELTY = 1e-3  # rounding can leave a squared distance under 0
VELOCITY_WEIGHT, APPEARANCE_WEIGHT = 0.5, 0.3  # in a token, against 1 for the cues

# The five measures of a cell: its speed across, down and in all; its change of appearance; and its novelty.
MEASURES = 5
SPEEDS, SPEED, MOVEMENT, NOVELTY = slice(0, 3), slice(2, 3), slice(0, 4), slice(4, 5)
VELOCITY = slice(3, 5)  # of the optical flow, after its SPEEDS


class ImageTokens(nn.Module):
    """The encoder is pretrained. All else is measured on the clips, and nothing is learned by descent."""

    mean: Tensor
    spread: Tensor
    prototypes: Tensor
    usual: Tensor  # (rows, columns, MEASURES): what each place shows in normal running

    def __init__(self, settings: Settings, pretrained: bool = False) -> None:
        super().__init__()
        self.grid = settings.grid
        encoder = _encoder(settings, pretrained)
        self.encoder: nn.Module = encoder
        self.whiten = nn.Linear(encoder.feature_info.channels()[0], APPEARANCE_WIDTH)
        self.register_buffer("mean", 255 * torch.tensor(encoder.pretrained_cfg["mean"]))
        self.register_buffer("spread", 255 * torch.tensor(encoder.pretrained_cfg["std"]))
        self.register_buffer("prototypes", torch.zeros(PROTOTYPES, APPEARANCE_WIDTH))
        self.register_buffer("usual", torch.ones(*self.grid, MEASURES))

    def encode(self, pictures: Tensor) -> Tensor:
        """(N, H, W, 3) from 0 to 255 -> (N, rows, columns, the encoder's width)."""
        normalised = (pictures.to(self.mean.dtype) - self.mean) / self.spread
        features = self.encoder(normalised.permute(0, 3, 1, 2))[0]
        quarters = nn.functional.interpolate(features, (2 * self.grid[0], 2 * self.grid[1]), mode="bilinear")
        return nn.functional.avg_pool2d(quarters, 2).permute(0, 2, 3, 1)

    def measures(self, appearance: Tensor, previous: Tensor, flow: Tensor) -> Tensor:
        """(..., MEASURES). Novelty is the root mean square distance to the nearest prototype."""
        change = (appearance - previous).square().mean(-1, keepdim=True).sqrt()
        # |a - p|² = |p|² - 2 a.p + |a|², of which only the first two terms depend on the prototype.
        by_prototype = self.prototypes.square().mean(1) - appearance @ (self.prototypes.T * (2 / APPEARANCE_WIDTH))
        squared = by_prototype.amin(-1, keepdim=True) + appearance.square().mean(-1, keepdim=True)
        novelty = squared.clamp(min=MIN_SQUARED_NOVELTY).sqrt()
        return torch.cat([flow[..., SPEEDS], change, novelty], -1)

    def forward(self, appearance: Tensor, previous: Tensor, flow: Tensor) -> Tensor:
        """(..., CHANNELS): the cues, which are 1 where all is as usual; the velocity; and the appearance."""
        unusual = (self.measures(appearance, previous, flow) / self.usual).clamp(max=MAX_CUE)
        novel_and_moving = (unusual[..., MOVEMENT] * unusual[..., NOVELTY]).clamp(max=MAX_CUE)
        velocity = (flow[..., VELOCITY] / self.usual[..., SPEED]).clamp(-MAX_CUE, MAX_CUE)
        return torch.cat([unusual, novel_and_moving, VELOCITY_WEIGHT * velocity, APPEARANCE_WEIGHT * appearance], -1)


def _encoder(settings: Settings, pretrained: bool) -> Any:
    name = settings.encoder or ""
    if not timm.is_model(name):
        raise InputError(f"--encoder {name}: is not the name of a timm model, such as resnet18.a1_in1k")
    try:
        config = timm.models.get_pretrained_cfg(name)
        sized = {"img_size": settings.picture[::-1]} if config and config.fixed_input_size else {}
        return timm.create_model(name, pretrained, features_only=True, out_indices=(STAGE,), **sized)  # type: ignore[arg-type]
    except Exception as error:  # timm and the hub share no narrower type
        raise InputError(f"--encoder {name}: cannot be loaded: {first_line(error)}") from None
