"""Tokens for STEAD from a pretrained image encoder, its change over time, and optical flow."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from ...errors import InputError, first_line
from .check import LOOKS, Settings

STAGE = 2  # in a ResNet, the one at an eighth of the picture's size
PROTOTYPES = 128
MAX_UNUSUAL = 30.0  # keeps a flash or a covered lens within half precision


class ImageTokens(nn.Module):
    """All but the encoder's weights are measured on the clips, not learned by descent."""

    mean: Tensor
    spread: Tensor
    prototypes: Tensor  # of normal running's looks
    usual: Tensor  # (rows, columns, 5): the three speeds, the change and the novelty that each place usually shows

    def __init__(self, settings: Settings, pretrained: bool = False) -> None:
        super().__init__()
        self.grid = settings.grid
        encoder = _encoder(settings, pretrained)
        self.encoder: nn.Module = encoder
        self.whiten = nn.Linear(encoder.feature_info.channels()[0], LOOKS)
        self.register_buffer("mean", 255 * torch.tensor(encoder.pretrained_cfg["mean"]))
        self.register_buffer("spread", 255 * torch.tensor(encoder.pretrained_cfg["std"]))
        self.register_buffer("prototypes", torch.zeros(PROTOTYPES, LOOKS))
        self.register_buffer("usual", torch.ones(*self.grid, 5))

    def encode(self, pictures: Tensor) -> Tensor:
        """(N, H, W, 3) from 0 to 255 -> (N, rows, columns, the encoder's width)."""
        features = self.encoder(((pictures - self.mean) / self.spread).permute(0, 3, 1, 2))[0]
        quarters = nn.functional.interpolate(features, (2 * self.grid[0], 2 * self.grid[1]), mode="bilinear")
        return nn.functional.avg_pool2d(quarters, 2).permute(0, 2, 3, 1)

    def amounts(self, looks: Tensor, before: Tensor, motion: Tensor) -> Tensor:
        """(..., 5), as in `usual`. Novelty is the distance to the nearest prototype."""
        change = (looks - before).square().mean(-1, keepdim=True).sqrt()
        apart = self.prototypes.square().mean(1) - looks @ (self.prototypes.T * (2 / LOOKS))
        novelty = (apart.amin(-1, keepdim=True) + looks.square().mean(-1, keepdim=True)).clamp(min=1e-3).sqrt()
        return torch.cat([motion[..., :3], change, novelty], -1)

    def forward(self, looks: Tensor, before: Tensor, motion: Tensor) -> Tensor:
        """(..., CHANNELS): the cues, which are 1 where all is as usual; the velocity; and the looks."""
        unusual = (self.amounts(looks, before, motion) / self.usual).clamp(max=MAX_UNUSUAL)
        strange_and_moving = (unusual[..., :4] * unusual[..., 4:]).clamp(max=MAX_UNUSUAL)
        velocity = (motion[..., 3:] / self.usual[..., 2:3]).clamp(-MAX_UNUSUAL, MAX_UNUSUAL)
        return torch.cat([unusual, strange_and_moving, 0.5 * velocity, 0.3 * looks], -1)


def _encoder(settings: Settings, pretrained: bool) -> Any:
    name = settings.encoder or ""
    if not timm.is_model(name):
        raise InputError(f"--encoder {name}: is not the name of a timm model, such as resnet18.a1_in1k")
    try:
        described = timm.models.get_pretrained_cfg(name)
        sized = {"img_size": settings.picture[::-1]} if described and described.fixed_input_size else {}
        return timm.create_model(name, pretrained, features_only=True, out_indices=(STAGE,), **sized)  # type: ignore[arg-type]
    except Exception as error:  # timm and the hub share no narrower type
        raise InputError(f"--encoder {name}: cannot be loaded: {first_line(error)}") from None
