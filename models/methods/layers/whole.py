"""Terms that judge each place by the rest of the part: what is out of place, and what is absent."""

import torch
from torch import Tensor, nn


class Subspace(nn.Module):
    """The ways in which whole good parts differ from each other. What they cannot explain at a token is its term.

    A label that is missing, or that belongs to another variant, leaves a residual although it looks familiar.
    """

    mean: Tensor
    basis: Tensor

    def __init__(self, tokens: int, width: int, rank: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(tokens, width))
        self.register_buffer("basis", torch.zeros(rank, tokens * width))  # orthonormal rows, or zeros

    def forward(self, features: Tensor) -> Tensor:
        """(N, T, width) -> (N, T)."""
        apart = (features - self.mean).flatten(1)
        residual = (apart - (apart @ self.basis.T) @ self.basis).reshape(features.shape)
        return ((residual * residual).sum(-1) + 1e-6).sqrt()


class Absence(nn.Module):
    """Prototypes that every good part matches somewhere and this one does not, such as a biscuit's chips."""

    usual: Tensor
    spread: Tensor
    places: Tensor

    def __init__(self, tokens: int, prototypes: int) -> None:
        super().__init__()
        self.register_buffer("usual", torch.zeros(prototypes))  # each one's best cosine on a good part
        self.register_buffer("spread", torch.ones(prototypes))
        self.register_buffer("places", torch.zeros(prototypes, tokens))  # its share of the tokens near its origin

    def forward(self, cosines: Tensor) -> Tensor:
        """(N, T, prototypes) -> (N, T)."""
        return ((self.usual - cosines.amax(1)) / self.spread).clamp(0, 30) @ self.places
