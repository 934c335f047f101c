"""The label check's graph: frozen features, a nearest-neighbour layer, two branches, and a discriminant."""

from typing import Any

import torch
from torch import Tensor, nn

from ..layers.mappings import mlp, unit
from .check import Settings
from .features import GRAIN_BANDS, Extractor
from .text import SAME_LABEL_COSINE

NEIGHBOURS = 3
HIDDEN_WIDTH, JOINT_WIDTH = 256, 64  # of the branches
TEXT_GAIN = 16  # brings a unit vector over some hundred inputs to about 1 in each
# In standard deviations. The first one's square stays within half precision, and the second bounds a branch's input.
MAX_DEVIATION, MAX_BRANCH_INPUT = 100, 30
MAX_SURPRISE = 1000  # nats; far past the highest score, and within half precision


class Neighbours(nn.Module):
    """The part's single-view layer, in a space where the parts of one label vary alike in every direction."""

    middle: Tensor  # with `scale`, it standardises the features
    scale: Tensor
    axes: Tensor  # orthonormal, in the space of all the features but the grain
    whiten: Tensor  # the whitening along those axes
    grain: Tensor  # and that of the grain
    rest: Tensor  # the spread of what the axes leave out
    prototypes: Tensor  # (labels, prototypes, axes + GRAIN_BANDS)

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.register_buffer("middle", torch.zeros(settings.width))
        self.register_buffer("scale", torch.ones(settings.width))
        self.register_buffer("axes", torch.zeros(settings.width - GRAIN_BANDS, settings.axes))
        self.register_buffer("whiten", torch.zeros(settings.axes, settings.axes))
        self.register_buffer("grain", torch.zeros(GRAIN_BANDS, GRAIN_BANDS))
        self.register_buffer("rest", torch.ones(1))
        shape = len(settings.labels), settings.prototypes, settings.axes + GRAIN_BANDS
        self.register_buffer("prototypes", torch.zeros(shape))

    def project(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The whitened features (N, axes + GRAIN_BANDS), and (N,) the mean square of what lies off the axes."""
        standard = ((features - self.middle) / self.scale).clamp(-MAX_DEVIATION, MAX_DEVIATION)
        encoded, grain = standard[:, :-GRAIN_BANDS], standard[:, -GRAIN_BANDS:]
        along_axes = encoded @ self.axes
        off_axes = _mean_square((encoded - along_axes @ self.axes.T) / self.rest)
        return torch.cat([along_axes @ self.whiten, grain @ self.grain], 1), off_axes

    def forward(self, whitened: Tensor, off_axes: Tensor) -> Tensor:
        """(N, labels): the mean distance to the nearest few prototypes of each label."""
        squared = _mean_square(whitened[:, None, None] - self.prototypes) + off_axes[:, None, None]
        nearest = squared.topk(NEIGHBOURS, largest=False).values
        return (nearest + 1e-4).sqrt().mean(-1)


class Branches(nn.Module):
    """Parts and labels, each to unit vectors in one space."""

    gain: Tensor  # brings the directions in which the labels lie far apart down to a spread of 1

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.image = mlp(settings.axes + GRAIN_BANDS, HIDDEN_WIDTH, JOINT_WIDTH)
        self.text = mlp(settings.text_width, HIDDEN_WIDTH, JOINT_WIDTH)
        self.register_buffer("gain", torch.ones(settings.axes + GRAIN_BANDS))

    def of_parts(self, whitened: Tensor) -> Tensor:
        return unit(self.image((whitened * self.gain).clamp(-MAX_BRANCH_INPUT, MAX_BRANCH_INPUT)))

    def of_labels(self, vectors: Tensor) -> Tensor:
        return unit(self.text(TEXT_GAIN * vectors))


class Discriminant(nn.Module):
    """A linear discriminant, for labels whose parts overlap.

    The branches' loss stops pushing at the margin, so their cosine cannot tell an unlikely label from a very unlikely
    one. Where good parts reach the margin too, that is where the threshold has to fall.
    """

    centres: Tensor  # (labels, axes): the mean whitened features of each label, without the grain

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(len(settings.labels), settings.axes))

    def forward(self, whitened: Tensor) -> Tensor:
        """(N, labels): the surprise of each label, which is minus the logarithm of its probability."""
        axes = self.centres.shape[1]
        mean_squares = _mean_square(whitened[:, None, :axes] - self.centres)
        excess = (mean_squares - mean_squares.amin(-1, keepdim=True)) * (axes / 2)
        return -(-excess.clamp(max=MAX_SURPRISE)).log_softmax(-1)


class Head(nn.Module):
    """The learned half."""

    known: Tensor  # the vectors of the calibrated labels

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.neighbours = Neighbours(settings)
        self.branches = Branches(settings)
        self.discriminant = Discriminant(settings) if settings.discriminant_weight else None
        self.register_buffer("known", torch.zeros(len(settings.labels), settings.text_width))

    def compare(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The parts' embeddings; and for each known label their cosine, their surprise and their distance."""
        whitened, off_axes = self.neighbours.project(features)
        embeddings = self.branches.of_parts(whitened)
        cosines = embeddings @ self.branches.of_labels(self.known).T
        surprises = self.discriminant(whitened) if self.discriminant else torch.zeros_like(cosines)
        distances = self.neighbours(whitened, off_axes) if self.settings.nearest else torch.zeros_like(cosines)
        return embeddings, cosines, surprises, distances

    def forward(self, text: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The similarity (N, 1) of part and label: their cosine, less the weighted surprise of that label.

        Then for each known label: the part's similarity and distance, and the text's cosine.
        """
        embeddings, cosines, surprises, distances = self.compare(features)
        text_cosines = text @ self.known.T
        penalties = self.settings.discriminant_weight * surprises
        of_this_label = torch.where(text_cosines > SAME_LABEL_COSINE, penalties, torch.zeros_like(penalties))
        cosine = (embeddings * self.branches.of_labels(text)).sum(-1, keepdim=True)
        return cosine - of_this_label.sum(-1, keepdim=True), cosines - penalties, distances, text_cosines


class LabelNetwork(nn.Module):
    def __init__(self, extractor: Extractor, head: Head) -> None:
        super().__init__()
        self.extractor, self.head = extractor, head

    def forward(self, text: Tensor, *pictures: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.head.forward(text, torch.cat(self.extractor(*pictures), 1))


def _mean_square(values: Tensor) -> Tensor:
    bounded = values.clamp(-MAX_DEVIATION, MAX_DEVIATION)
    return (bounded * bounded).mean(-1)


def graph_for(stored: dict[str, Any]) -> LabelNetwork:
    settings = Settings(**stored)
    return LabelNetwork(Extractor(settings), Head(settings))
