"""The frozen half of PRN: features at three scales, and their residuals from the prototypes of good parts."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d, pad
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..layers.colour import from_0_to_1
from ..layers.descriptors import Relief
from ..layers.encoder import MEAN, STD, WIDTH, Encoder
from ..layers.mappings import Memory
from ..pictures import TOKEN
from .check import Settings

RESNET = "resnet18.a1_in1k"
# Channels of each modality at each scale: as the encoders give them, and their principal components that are kept.
ENCODED_WIDTHS, NARROWED_WIDTHS = (64, 128, WIDTH), (20, 48, 128)
# The finest scale also has the pictures and the missing depth, brought to about the spread of the other channels.
PICTURE_GAIN, MISSING_GAIN = 6, 4
SOFTNESS = 0.02  # a prototype whose mean square distance is within about this of the nearest is blended with it


class Encoded(NamedTuple):
    maps: list[Tensor]  # (N, channels, rows, columns) at each scale
    tokens: Tensor  # (N, maps, T, WIDTH): each modality after the last block, then any of the default detector's others


def channels(settings: Settings) -> list[int]:
    """Of the features at each scale. The finest also has the pictures themselves, and the missing depth."""
    fine, middle, coarse = (width * len(settings.modalities) for width in NARROWED_WIDTHS)
    of_pictures = 3 * len(settings.modalities)
    of_missing_depth = 1 if settings.depth else 0
    return [fine + of_pictures + of_missing_depth, middle, coarse]


class ResNet(nn.Module):
    """The first three blocks of ResNet-18, with each batch norm folded into its convolution."""

    # The source's name, channels in and out, kernel and stride.
    LAYERS = (
        ("conv1", 3, 64, 7, 2),
        *((f"layer1.{block}.conv{place}", 64, 64, 3, 1) for block in (0, 1) for place in (1, 2)),
        ("layer2.0.conv1", 64, 128, 3, 2),
        ("layer2.0.conv2", 128, 128, 3, 1),
        ("layer2.0.downsample.0", 64, 128, 1, 2),
    )
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv2d(in_width, out_width, kernel, stride, kernel // 2)
            for _, in_width, out_width, kernel, stride in self.LAYERS
        )
        self.register_buffer("mean", torch.tensor(MEAN)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(STD)[:, None, None], persistent=False)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """(N, 3, H, W) from 0 to 1 -> (N, 64, H/4, W/4) and (N, 128, H/8, W/8)."""
        stem, *first_stage, down, across, shortcut = self.layers
        fine = max_pool2d(stem((pictures - self.mean) / self.std).relu(), 3, 2, 1)
        for first, second in zip(first_stage[::2], first_stage[1::2], strict=True):
            fine = (second(first(fine).relu()) + fine).relu()
        return fine, (across(down(fine).relu()) + shortcut(fine)).relu()

    def load_pretrained(self) -> None:
        source = dict(timm.create_model(RESNET, pretrained=True).eval().named_modules())
        for layer, (name, *_) in zip(self.layers, self.LAYERS, strict=True):
            norm = source[name.replace("conv", "bn").replace("downsample.0", "downsample.1")]
            layer.load_state_dict(fuse_conv_bn_eval(source[name], norm).state_dict())


class Features(nn.Module):
    """ResNet-18 gives the two finer scales and DINOv2 the third. Both see colour and relief as a batch of two.

    With the default detector in the graph, DINOv2 is that detector's, and its tokens are given.
    """

    token_at: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        count = len(settings.modalities)
        self.settings = settings
        self.resnet = ResNet()
        self.encoder = None if settings.detector else Encoder(settings.blocks, settings.tokens)
        self.relief = Relief(settings.size, settings.noise)
        self.narrow = nn.ModuleList(
            nn.Conv2d(count * wide, count * narrow, 1)
            for wide, narrow in zip(ENCODED_WIDTHS, NARROWED_WIDTHS, strict=True)
        )
        # Each square's token, or one past the last for a square that is off the part.
        self.register_buffer("token_at", torch.zeros([side // TOKEN for side in settings.size[::-1]], dtype=torch.long))

    def forward(self, inputs: Sequence[Tensor], tokens: Tensor | None = None) -> Encoded:
        """`inputs` are colour (N, H, W, 3), then shape (N, 2, H/2, W/2), or the one that there is."""
        pictures = self.pictures(*inputs)
        return self.narrowed(self.encode(pictures, tokens), pictures, inputs[-1])

    def pictures(self, *inputs: Tensor) -> Tensor:
        """(N * modalities, H, W, 3)"""
        seen = [from_0_to_1(inputs[0], like=self.resnet.mean)] if self.settings.colour else []
        if self.settings.depth:
            seen.append(self.relief(inputs[-1][:, :1]))
        return torch.stack(seen, 1).flatten(0, 1)

    def encode(self, pictures: Tensor, tokens: Tensor | None) -> Encoded:
        """At the encoders' full widths, with the modalities side by side in the channels."""
        count = len(self.settings.modalities)
        rows, columns = self.settings.grid(0)
        stages = self.resnet(resized(pictures.permute(0, 3, 1, 2), (4 * rows, 4 * columns)))
        if tokens is None:
            tokens = cast(Encoder, self.encoder)(pictures).reshape(-1, count, self.settings.tokens, WIDTH)
        joined = [stage.reshape(-1, count * stage.shape[1], *stage.shape[2:]) for stage in stages]
        return Encoded([*joined, self.on_grid(tokens[:, :count].transpose(2, 3).flatten(1, 2))], tokens)

    def narrowed(self, encoded: Encoded, pictures: Tensor, last_input: Tensor) -> Encoded:
        """The principal components of each scale. With depth, `last_input` is the shape."""
        fine, middle, coarse = (layer(maps) for layer, maps in zip(self.narrow, encoded.maps, strict=True))
        width, height = self.settings.size
        halved = avg_pool2d(pictures.permute(0, 3, 1, 2), 2).reshape(len(fine), -1, height // 2, width // 2)
        raw = [halved * PICTURE_GAIN - PICTURE_GAIN / 2]
        if self.settings.depth:
            raw.append(last_input[:, 1:] * MISSING_GAIN)
        fine = torch.cat([fine, resized(torch.cat(raw, 1), self.settings.grid(0))], 1)
        return Encoded([fine, middle, resized(coarse, self.settings.grid(2))], encoded.tokens)

    def on_grid(self, values: Tensor) -> Tensor:
        """(N, C, T) -> (N, C, H / TOKEN, W / TOKEN), and 0 off the part."""
        by_square = pad(values, (0, 1)).index_select(2, self.token_at.flatten())
        return torch.unflatten(by_square, 2, self.token_at.shape)

    def load_pretrained(self, tokens: Tensor) -> None:
        """`tokens` holds the indices of the squares on the part."""
        self.resnet.load_pretrained()
        self.token_at.fill_(len(tokens))
        self.token_at.view(-1)[tokens] = torch.arange(len(tokens))


class Prototypes(nn.Module):
    """Whole maps of good parts at one scale, each place in units of how much good parts vary there."""

    usual: Tensor
    gain: Tensor
    maps: Tensor
    halves: Tensor

    def __init__(self, count: int, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.register_buffer("usual", torch.zeros(shape))
        self.register_buffer("gain", torch.ones(shape))
        # Divided by the root of their length, so that products stay within half precision.
        self.register_buffer("maps", torch.zeros(count, self.usual.numel()))
        self.register_buffer("halves", torch.zeros(count))  # of their squared lengths

    def forward(self, features: Tensor) -> Tensor:
        """The element-wise distance to the nearest. A near tie is blended, or rounding could make a score jump."""
        standard = ((features - self.usual) * self.gain).flatten(1)
        root_length = self.maps.shape[1] ** 0.5
        nearness = (standard / root_length) @ self.maps.T - self.halves
        shares = (nearness * (2 / SOFTNESS)).softmax(1)
        nearest = (shares * root_length) @ self.maps
        return torch.log((standard - nearest).abs() + 1).reshape(features.shape)


class Residuals(nn.Module):
    """Prototypes of whole maps of good parts. A graph with no default detector also remembers single tokens."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        shapes = [(width, *settings.grid(scale)) for scale, width in enumerate(channels(settings))]
        self.scales = nn.ModuleList(Prototypes(settings.prototypes, shape) for shape in shapes if settings.prototypes)
        self.memories = nn.ModuleList(Memory(settings.memory, WIDTH) for _ in settings.modalities if settings.memory)

    def forward(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        """The residual at each scale, and each modality's distances (N, T). Either list may be empty."""
        residuals = [prototypes(encoded.maps[scale]) for scale, prototypes in enumerate(self.scales)]
        return residuals, [memory(encoded.tokens[:, index]) for index, memory in enumerate(self.memories)]


def resized(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    return maps if tuple(maps.shape[2:]) == tuple(grid) else interpolate(maps, grid, mode="bilinear")
