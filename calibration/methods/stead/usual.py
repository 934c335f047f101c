"""What normal running usually shows, place by place. The image tokens say how far a cell departs from it."""

from collections.abc import Sequence

import cv2
import torch
from torch import Tensor

from depthgate.models.methods.stead.check import LOOKS
from depthgate.models.methods.stead.image import PROTOTYPES, ImageTokens

from ..training import coreset, seeded

MAX_PICTURES = 2000  # tell as much as all
MAX_CELLS = 20_000
MIN_USUAL = torch.tensor([0.05, 0.05, 0.05, 0.02, 0.02])  # where nothing ever moves, noise must not stand out


def looks_of(tokens: ImageTokens, clips: Sequence[Sequence[Tensor]]) -> tuple[Tensor, Tensor]:
    """Fits the whitening. Returns the looks before and at each step, which is each picture but a clip's first."""
    pictures = [features for clip in clips for features in clip]
    _fit_whitening(tokens, _some_cells(torch.cat(pictures[:: -(-len(pictures) // MAX_PICTURES)])).float())
    by_clip = [torch.cat([tokens.whiten(features.float()) for features in clip]) for clip in clips]
    return torch.cat([own[:-1] for own in by_clip]), torch.cat([own[1:] for own in by_clip])


def unseen_tokens(tokens: ImageTokens, looks: Tensor, before: Tensor, motion: Tensor, normal: Tensor) -> Tensor:
    """Each step's, against what the other thirds of the footage usually show, or it would seem more usual than any
    that a station meets. Afterwards `tokens` holds what all of the footage shows."""

    def measure(known: Tensor) -> None:
        some = known.nonzero()[:: -(-int(known.sum()) // MAX_PICTURES), 0]
        tokens.prototypes = _prototypes(_some_cells(looks[some]))
        tokens.usual = _usual(tokens.amounts(looks[some], before[some], motion[some]))

    steps, thirds = [], (3 * (normal.cumsum(0) - 1).clamp(min=0) // normal.sum())
    for third in thirds.unique():  # type: ignore[no-untyped-call]
        others = normal & (thirds != third)
        measure(others if others.any() else normal)
        steps += [
            tokens(looks[at], before[at], motion[at]).half() for at in (thirds == third).nonzero()[:, 0].split(256)
        ]
    measure(normal)
    return torch.cat(steps)


def _some_cells(pictures: Tensor) -> Tensor:
    cells = pictures.flatten(0, 2)
    return cells[torch.randperm(len(cells), generator=seeded())[:MAX_CELLS]]


def _fit_whitening(tokens: ImageTokens, cells: Tensor) -> None:
    variances, directions = torch.linalg.eigh(cells.T.cov().double())
    kept = (directions / (variances.clamp(min=0) + 1e-4 * variances[-1] + 1e-8).sqrt()).flip(1).T[:LOOKS].float()
    tokens.whiten.weight.zero_()[: len(kept)] = kept
    tokens.whiten.bias.copy_(-tokens.whiten.weight @ cells.mean(0))


def _prototypes(cells: Tensor) -> Tensor:
    """A coreset, moved twice to the means of what lies nearest: rare looks keep a prototype, and flukes do not."""
    prototypes = cells[coreset(cells, PROTOTYPES)]
    for _ in range(2):
        nearest = torch.cdist(cells, prototypes).argmin(1)
        prototypes = prototypes.index_add(0, nearest, cells) / (1 + nearest.bincount(minlength=PROTOTYPES)[:, None])
    return prototypes


def _usual(amounts: Tensor) -> Tensor:
    """(N, H, W, 5) -> (H, W, 5). Weighted by itself, it is the speed of what moves there, however seldom that is."""
    fourth, second = (torch.from_numpy(cv2.GaussianBlur(amounts.pow(n).mean(0).numpy(), (0, 0), 1)) for n in (4, 2))
    usual = (fourth / (second + 1e-9)).sqrt()
    usual += 0.1 * usual.mean((0, 1))
    usual[..., 4] = amounts[..., 4].mean()  # what is new is new anywhere
    return torch.maximum(usual, MIN_USUAL)
