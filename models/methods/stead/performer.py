"""Performer attention: softmax attention estimated with positive orthogonal random features, linear in the tokens."""

import math

import torch
from torch import Tensor, nn


def orthogonal_features(count: int, width: int) -> Tensor:
    """(count, width). Each row is Gaussian, and those of one block of `width` are at right angles."""
    blocks = math.ceil(count / width)
    q, r = torch.linalg.qr(torch.randn(blocks, width, width))
    signs = r.diagonal(dim1=1, dim2=2).sign()  # QR leaves the signs biased, and the estimate would be too
    directions: Tensor = (q * signs[:, None]).transpose(1, 2).flatten(0, 1)[:count]
    lengths = torch.randn(count, width).square().sum(1, keepdim=True).sqrt()
    return directions * lengths


def attend(queries: Tensor, keys: Tensor, values: Tensor, features: Tensor) -> Tensor:
    """Each is (..., width, tokens). exp(q.k) is the mean over the features w of exp(w.q - q²/2) exp(w.k - k²/2).

    Each feature's keys are normalised first, and their sum moves to the queries' side. That is the same estimate,
    but it needs no epsilon, and nothing overflows in half precision.
    """
    scale = queries.shape[-2] ** -0.25
    keys = keys * scale
    key_logs = features @ keys - (keys * keys).sum(-2, keepdim=True) / 2  # (..., features, tokens), as logarithms
    shares = key_logs.softmax(-1)
    log_sums = key_logs.amax(-1, keepdim=True) - shares.amax(-1, keepdim=True).log()
    gathered = values @ shares.transpose(-1, -2)  # (..., width, features)
    query_logs = features @ (queries * scale) + log_sums
    return torch.matmul(gathered, query_logs.softmax(-2))


class Performer(nn.Module):
    features: Tensor

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width)
        self.register_buffer("features", orthogonal_features(2 * width // heads, width // heads))

    def forward(self, tokens: Tensor) -> Tensor:
        """(N, T, H, W, C) to the same."""
        count, width = tokens.shape[0], tokens.shape[-1]
        qkv = self.qkv(tokens.flatten(1, 3)).transpose(1, 2)  # (N, 3 * C, tokens)
        qkv = qkv.reshape(count, 3, self.heads, width // self.heads, -1)
        mixed = attend(qkv[:, 0], qkv[:, 1], qkv[:, 2], self.features)
        out: Tensor = self.out(mixed.flatten(1, 2).transpose(1, 2))
        return out.reshape(tokens.shape)
