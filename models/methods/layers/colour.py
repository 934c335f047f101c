"""Colour reaches a graph as bytes, which are a quarter as much to send to a GPU."""

import torch
from torch import Tensor


def from_0_to_1(picture: Tensor, like: Tensor) -> Tensor:
    """In the precision of `like`. Floats pass unchanged, as a recipe of format 1 stored its golden inputs that way."""
    if picture.dtype != torch.uint8:
        return picture
    return (picture.float() * (1 / 255)).to(like.dtype)
