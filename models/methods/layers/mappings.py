"""What is learned from good parts: mappings from one modality to the other, and a memory."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from .descriptors import COLOUR, SHAPE

ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU}


def mlp(*widths: int, activation: str = "gelu") -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), ACTIVATIONS[activation]())]
    return nn.Sequential(*layers[:-1])


def apart(cosine: Tensor) -> Tensor:
    """The distance between two unit vectors."""
    return (2 - 2 * cosine).clamp(min=1e-4).sqrt()


class Mapping(nn.Module):
    """Predicts one modality's features from the other's."""

    def __init__(self, given: int, hidden: int, predicted: int) -> None:
        super().__init__()
        self.layers = mlp(given, hidden, hidden, predicted)

    def cosine(self, given: Tensor, seen: Tensor) -> Tensor:
        return (unit(self.layers(given)) * unit(seen)).sum(-1)

    def forward(self, given: Tensor, seen: Tensor) -> Tensor:
        return apart(self.cosine(given, seen))


def unit(vectors: Tensor) -> Tensor:
    # Through the mean square, as the sum would overflow in half precision.
    return vectors * (((vectors * vectors).mean(-1, keepdim=True) + 1e-5).rsqrt() / math.sqrt(vectors.shape[-1]))


class Memory(nn.Module):
    """The distance from each token to the nearest prototype of good ones."""

    prototypes: Tensor
    axes: Tensor | None

    def __init__(self, count: int, width: int, axes: int = 0) -> None:
        """With `axes`, tokens are compared on so many principal axes. What lies off them adds to the distance."""
        super().__init__()
        self.register_buffer("prototypes", torch.zeros(count, axes or width))  # unit vectors
        self.register_buffer("axes", torch.zeros(width, axes) if axes else None)

    def projected(self, tokens: Tensor) -> Tensor:
        return unit(tokens) if self.axes is None else unit(tokens) @ self.axes

    def cosines(self, projected: Tensor) -> Tensor:
        return projected @ self.prototypes.T

    def forward(self, tokens: Tensor) -> Tensor:
        return apart(self.cosines(self.projected(tokens)).amax(-1))


class LocalMapping(nn.Module):
    """Predicts some columns of a cell's descriptor from others and from its place, and how sure it is.

    Its place is told by what is usual there. On a rigid part that alone predicts a cell; on a biscuit it only
    says how near the edge is, and the other modality does the work.
    """

    HIDDEN, MIN_SPREAD = 64, 0.02
    stress: Tensor
    given: Tensor
    predicted: Tensor
    usual: Tensor
    spread: Tensor
    usual_given: Tensor

    def __init__(
        self, given: tuple[int, ...], predicted: tuple[int, ...], cells: int, stressed: tuple[int, ...], activation: str
    ) -> None:
        """The `stressed` columns count five times in the term."""
        super().__init__()
        stress = torch.tensor([5.0 if column in stressed else 1.0 for column in predicted])
        self.register_buffer("stress", stress / stress.sum(), persistent=False)
        columns = torch.eye(len(COLOUR + SHAPE))  # a product picks them faster than a gather does
        self.register_buffer("given", columns[:, list(given)], persistent=False)
        self.register_buffer("predicted", columns[:, list(predicted)], persistent=False)
        self.register_buffer("usual", torch.zeros(cells, len(predicted)))
        self.register_buffer("spread", torch.ones(cells, len(predicted)))
        self.register_buffer("usual_given", torch.zeros(cells, len(given)))
        self.from_given = nn.Linear(len(given), self.HIDDEN, bias=False)
        self.from_place = nn.Linear(2 * len(predicted) + len(given), self.HIDDEN)
        hidden_layers = mlp(self.HIDDEN, self.HIDDEN, 2 * len(predicted), activation=activation)
        self.layers = nn.Sequential(ACTIVATIONS[activation](), *hidden_layers)

    def split(self, descriptors: Tensor) -> tuple[Tensor, Tensor]:
        return soft(descriptors @ self.given), descriptors @ self.predicted

    def errors(self, given: Tensor, seen: Tensor, cells: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Errors in units of the predicted spread, and that spread."""
        usual, spread, usual_given = self.usual[cells], self.spread[cells], self.usual_given[cells]
        place = self.from_place(torch.cat([soft(usual), spread.log(), usual_given], -1))
        shift, doubt = self.layers(self.from_given(given - usual_given) + place).chunk(2, -1)
        # The doubt is bounded, so that a defect in what is given cannot excuse one in what is predicted.
        sigma = doubt.sigmoid() * (2 * spread) + self.MIN_SPREAD
        return (seen - usual - shift * spread) / sigma, sigma

    def forward(self, descriptors: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's term, and what was seen less what was predicted."""
        errors, sigma = self.errors(*self.split(descriptors))
        bounded = errors.clamp(-60, 60)
        return (bounded * bounded * self.stress).sum(-1).sqrt(), errors * sigma


def soft(values: Tensor) -> Tensor:
    """Steep near 0 and flat far out, so that faint relief and a part's edge are both in range."""
    return values * (values.abs() + 0.25).rsqrt()
