"""Hand-made features: the relief picture for the encoder, and local descriptors on a fine grid of cells."""

import math

import torch
from torch import Tensor, nn

from ..pictures import CELL

SIGMAS = (1.3, 2.6, 5.2, 10.4)  # pixels
GAIN = 16  # keeps the squares of faint slopes within half precision
TINTS = ((1 / 3, 1 / 3, 1 / 3), (1.0, -1.0, 0.0), (0.5, 0.5, -1.0))  # brightness and two opponent colours

# The columns of a descriptor. Each channel gives three band-passes, fine to coarse, and then its level.
LIGHT, RED, YELLOW, LIGHT_SLOPES = (0, 1, 2, 3), (4, 5, 6, 7), (8, 9, 10, 11), (12, 13, 14)
COLOUR = (*LIGHT, *RED, *YELLOW, *LIGHT_SLOPES)
HEIGHT, MISSING, HEIGHT_SLOPES = (15, 16, 17, 18), (19, 20, 21, 22), (23, 24, 25)
SHAPE = (*HEIGHT, *MISSING, *HEIGHT_SLOPES)


def gaussians(pixels: int, stride: float, sigma: float, slope: bool = False) -> Tensor:
    """(pixels / stride, pixels / 2): a blur of a half-size line, or its slope, as a matrix.

    A blur as two matrix products is quicker than a depthwise convolution on every runtime.
    """
    places = (torch.arange(math.ceil(pixels / stride - 1e-6)) + 0.5) * stride
    apart = ((torch.arange(pixels // 2) + 0.5) * 2 - places[:, None]) / sigma
    weights = torch.exp(-(apart**2) / 2) * (apart.abs() < 4)
    weights /= weights.sum(1, keepdim=True)
    return weights * (apart - (weights * apart).sum(1, keepdim=True)) if slope else weights


class Blurs(nn.Module):
    """Several separable filters of one picture: (N, C, H/2, W/2) -> (N, C, filters, H/stride, W/stride)."""

    down: Tensor
    across: Tensor

    def __init__(
        self, size: tuple[int, int], strides: tuple[float, float], sigmas: tuple[float, ...], slopes: float = 0
    ) -> None:
        """`size` and `strides` are across, then down. With `slopes`, a sigma, the two slopes follow the blurs."""
        super().__init__()
        filters = [(sigma, False, False) for sigma in sigmas]
        if slopes:
            filters += [(slopes, False, True), (slopes, True, False)]
        down = torch.stack([gaussians(size[1], strides[1], sigma, slope) for sigma, slope, _ in filters])
        across = torch.stack([gaussians(size[0], strides[0], sigma, slope).T for sigma, _, slope in filters])
        self.register_buffer("down", down, persistent=False)
        self.register_buffer("across", across, persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        count, channels, _, width = pictures.shape
        rows = (self.down.flatten(0, 1) @ pictures).reshape(count, channels, len(self.down), -1, width)
        return rows @ self.across


class Relief(nn.Module):
    """Height as a picture that the encoder can read: two band-passes, and the height itself."""

    def __init__(self, size: tuple[int, int], noise: float, strides: tuple[float, float] = (1, 1)) -> None:
        super().__init__()
        self.blurs, self.noise = Blurs(size, strides, (1.5, 4, 10)), noise

    def forward(self, height: Tensor) -> Tensor:
        """(N, 1, H/2, W/2) in part heights -> (N, H/stride, W/stride, 3) from 0 to 1."""
        fine, middle, coarse = self.blurs(height)[:, 0].unbind(1)
        bands = (fine - middle) / (3.5 * self.noise), (middle - coarse) / (7 * self.noise), fine * 1.2 - 0.6
        return (torch.stack(bands, 1).tanh() / 2 + 0.5).permute(0, 2, 3, 1)


class Descriptors(nn.Module):
    """Band-passes and level of each channel, and the slopes of the first: (N, cells on the part, columns)."""

    picked: Tensor
    tints: Tensor

    def __init__(self, size: tuple[int, int], cells: int) -> None:
        super().__init__()
        self.blurs = Blurs(size, (CELL, CELL), SIGMAS)
        self.slopes = Blurs(size, (CELL, CELL), (), slopes=1.8)
        self.register_buffer("picked", torch.zeros(cells, dtype=torch.long))
        self.register_buffer("tints", torch.tensor(TINTS), persistent=False)

    def of_colour(self, log_colour: Tensor, turn: Tensor) -> Tensor:
        """(N, 3, H/2, W/2) -> the COLOUR columns. In logarithms, so that band-passes ignore the exposure."""
        tints = (self.tints @ log_colour.flatten(2)).reshape(log_colour.shape)
        return self._describe(tints, turn)

    def of_shape(self, shape: Tensor, turn: Tensor) -> Tensor:
        """(N, 2, H/2, W/2) -> the SHAPE columns."""
        return self._describe(shape, turn)

    def _describe(self, pictures: Tensor, turn: Tensor) -> Tensor:
        pictures = pictures * GAIN
        levels = self.blurs(pictures).flatten(3).index_select(3, self.picked)  # (N, C, sigmas, cells)
        bands = torch.cat([levels[:, :, :-1] - levels[:, :, 1:], levels[:, :, -1:]], 2).flatten(1, 2)
        across, down = self.slopes(pictures[:, :1]).flatten(3).index_select(3, self.picked)[:, 0].unbind(1)
        # Shading and depth shadows follow the slope as the camera sees it, so turn it back.
        cos, sin = turn[:, :1], turn[:, 1:]
        slopes = cos * across - sin * down, sin * across + cos * down, (across**2 + down**2 + 1e-4).sqrt()
        return torch.cat([bands, torch.stack(slopes, 1)], 1).transpose(1, 2)
