"""Colour reaches a graph as bytes, which are a quarter as much to send to a GPU."""

import torch
from torch import Tensor


def from_0_to_1(picture: Tensor, like: Tensor) -> Tensor:
    """In the precision of `like`. Floats pass unchanged, as a recipe of format 1 stored its golden inputs that way."""
    if picture.dtype != torch.uint8:
        return picture
    return (picture.float() * (1 / 255)).to(like.dtype)


def halved(colour: Tensor) -> Tensor:
    """(N, H, W, 3) -> (N, 3, H/2, W/2), the mean of each four pixels. Pooling three channels takes far longer."""
    count, height, width, _ = colour.shape
    pairs_of_rows = colour.reshape(count, height // 2, 2, width * 3)
    summed = (pairs_of_rows[:, :, 0] + pairs_of_rows[:, :, 1]).reshape(count, -1, 6)
    by_channel = torch.eye(3, dtype=colour.dtype, device=colour.device).repeat(1, 2) / 4
    return (by_channel @ summed.transpose(1, 2)).reshape(count, 3, height // 2, width // 2)
