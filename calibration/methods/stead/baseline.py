"""What normal running shows, place by place. The image tokens say how far a cell departs from that."""

import math
from collections.abc import Sequence

import cv2
import torch
from torch import Tensor

from depthgate.models.methods.stead.check import APPEARANCE_WIDTH
from depthgate.models.methods.stead.image import NOVELTY, PROTOTYPES, ImageTokens

from ..training import coreset, seeded

MAX_PICTURES, MAX_CELLS = 2000, 20_000  # that statistics are taken from; more would tell no more
FOLDS = 3
STEPS_AT_ONCE = 256  # bounds the memory
K_MEANS_ROUNDS = 2
# Where nothing ever moves, noise must not stand out. So each measure's usual level is at least this, and is raised
# by a share of its mean over the picture.
MIN_USUAL = torch.tensor([0.05, 0.05, 0.05, 0.02, 0.02])
MEAN_SHARE = 0.1
MIN_VARIANCE_SHARE = 1e-4  # of the largest, so that whitening does not blow up directions that hold only noise


def fit_appearance(tokens: ImageTokens, clips: Sequence[Sequence[Tensor]]) -> tuple[Tensor, Tensor]:
    """Fits the whitening to the clips' encoded pictures, and gives the appearance before and at each step.

    Each picture but a clip's first is a step.
    """
    pictures = [features for clip in clips for features in clip]
    sample = torch.cat(pictures[:: math.ceil(len(pictures) / MAX_PICTURES)])
    _fit_whitening(tokens, _sample_cells(sample).float())
    by_clip = [torch.cat([tokens.whiten(features.float()) for features in clip]) for clip in clips]
    return torch.cat([clip[:-1] for clip in by_clip]), torch.cat([clip[1:] for clip in by_clip])


def cross_fitted_tokens(
    tokens: ImageTokens, appearance: Tensor, previous: Tensor, flow: Tensor, is_normal: Tensor
) -> Tensor:
    """Each step's tokens, against the baseline of the other folds. Leaves `tokens` with the baseline of all steps.

    Against a baseline that had seen it, a step would seem more usual than any that a station meets.
    """

    def fit_baseline(chosen: Tensor) -> None:
        indices = chosen.nonzero()[:, 0]
        sample = indices[:: math.ceil(len(indices) / MAX_PICTURES)]
        tokens.prototypes = _prototypes(_sample_cells(appearance[sample]))
        tokens.usual = _usual_levels(tokens.measures(appearance[sample], previous[sample], flow[sample]))

    # Folds are runs of steps in time, each with as many normal ones.
    normal_so_far = (is_normal.cumsum(0) - 1).clamp(min=0)
    fold_of = FOLDS * normal_so_far // is_normal.sum()
    pieces = []
    for fold in fold_of.unique():  # type: ignore[no-untyped-call]
        others = is_normal & (fold_of != fold)
        fit_baseline(others if others.any() else is_normal)
        for steps in (fold_of == fold).nonzero()[:, 0].split(STEPS_AT_ONCE):
            pieces.append(tokens(appearance[steps], previous[steps], flow[steps]).half())
    fit_baseline(is_normal)
    return torch.cat(pieces)


def _sample_cells(pictures: Tensor) -> Tensor:
    cells = pictures.flatten(0, 2)
    return cells[torch.randperm(len(cells), generator=seeded())[:MAX_CELLS]]


def _fit_whitening(tokens: ImageTokens, cells: Tensor) -> None:
    variances, directions = torch.linalg.eigh(cells.T.cov().double())  # in rising order
    spreads = (variances.clamp(min=0) + MIN_VARIANCE_SHARE * variances[-1] + 1e-8).sqrt()
    leading = (directions / spreads).flip(1).T[:APPEARANCE_WIDTH].float()
    tokens.whiten.weight.zero_()
    tokens.whiten.weight[: len(leading)] = leading
    tokens.whiten.bias.copy_(-tokens.whiten.weight @ cells.mean(0))


def _prototypes(cells: Tensor) -> Tensor:
    """A coreset, refined by a little k-means: a rare appearance keeps a prototype, and a single outlier does not."""
    prototypes = cells[coreset(cells, PROTOTYPES)]
    for _ in range(K_MEANS_ROUNDS):
        nearest = torch.cdist(cells, prototypes).argmin(1)
        counts = 1 + nearest.bincount(minlength=PROTOTYPES)  # with the prototype itself
        prototypes = prototypes.index_add(0, nearest, cells) / counts[:, None]
    return prototypes


def _usual_levels(measures: Tensor) -> Tensor:
    """(N, H, W, MEASURES) -> (H, W, MEASURES).

    A root mean square in which each value is weighted by its own square. That gives the speed of what moves in a
    place, however seldom something does.
    """

    def blurred_moment(power: int) -> Tensor:
        return torch.from_numpy(cv2.GaussianBlur(measures.pow(power).mean(0).numpy(), (0, 0), 1))

    usual = (blurred_moment(4) / (blurred_moment(2) + 1e-9)).sqrt()
    usual += MEAN_SHARE * usual.mean((0, 1))
    usual[..., NOVELTY] = measures[..., NOVELTY].mean()  # novelty does not depend on the place
    return torch.maximum(usual, MIN_USUAL)
