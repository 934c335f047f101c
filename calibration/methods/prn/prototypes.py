"""What the frozen half learns without gradients: its narrow channels and its prototypes."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from depthgate.models.methods.prn.check import Settings
from depthgate.models.methods.prn.features import Prototypes, Residuals

# Shares of the mean spread or variance that are added to each, so that what hardly varies is not blown up.
CHANNEL_FLOOR, PLACE_FLOOR = 0.3, 0.25
MAX_VARIANCE_RATIO = 1000  # between the largest principal component and the least that is whitened in full
K_MEANS_ROUNDS, K_MEANS_ATTEMPTS = 30, 3


@torch.no_grad()
def fit_narrowing(layer: nn.Conv2d, maps: Sequence[Tensor]) -> None:
    """The principal components, each of unit spread. Some of these maps should show defects, or those might be lost."""
    vectors = torch.cat([of_part[0, :, ::2, ::2].flatten(1) for of_part in maps], 1).float().cpu()
    mean, spread = vectors.mean(1), vectors.std(1)
    spread += CHANNEL_FLOOR * spread.mean()
    variances, axes = torch.linalg.eigh((vectors / spread[:, None]).cov().double())
    variances, axes = variances[-layer.out_channels :], axes[:, -layer.out_channels :]
    whitened = axes / (variances + variances[-1] / MAX_VARIANCE_RATIO).sqrt()
    weight = whitened.T.float() / spread
    layer.load_state_dict({"weight": weight[..., None, None], "bias": -weight @ mean})


@torch.no_grad()
def fit_residuals(settings: Settings, good: Sequence[Sequence[Tensor]]) -> Residuals:
    """`good` holds each good part's features at every scale."""
    residuals = Residuals(settings)
    for scale, prototypes in enumerate(residuals.scales):
        _fit_prototypes(cast(Prototypes, prototypes), torch.cat([maps[scale] for maps in good]).float())
    return residuals


def _fit_prototypes(prototypes: Prototypes, maps: Tensor) -> None:
    """Standardises each place of these maps, in place, and takes their k-means."""
    prototypes.usual.copy_(maps.mean(0))
    maps -= prototypes.usual
    variance = nn.functional.avg_pool2d(maps.square().mean(0), 3, 1, 1, count_include_pad=False)
    prototypes.gain.copy_((variance + PLACE_FLOOR * variance.mean((1, 2), keepdim=True) + 1e-3).rsqrt())
    vectors = maps.mul_(prototypes.gain / prototypes.usual.numel() ** 0.5).reshape(len(maps), -1)
    prototypes.maps.copy_(_k_means(vectors, len(prototypes.maps)))
    prototypes.halves.copy_(prototypes.maps.square().sum(1) / 2)


def _k_means(vectors: Tensor, count: int) -> Tensor:
    """The means of so many clusters. A few long vectors are clustered in the few dimensions that they span."""
    variances, axes = torch.linalg.eigh((vectors @ vectors.T).double())
    points = (axes * variances.clamp(min=0).sqrt()).float().contiguous().numpy()
    cv2.setRNGSeed(0)
    criteria = cv2.TERM_CRITERIA_MAX_ITER, K_MEANS_ROUNDS, 0
    _, labels, _ = cv2.kmeans(points, count, np.zeros(0, np.int32), criteria, K_MEANS_ATTEMPTS, cv2.KMEANS_PP_CENTERS)
    members = nn.functional.one_hot(torch.from_numpy(labels)[:, 0].long(), count).T.float()
    return members / members.sum(1, keepdim=True).clamp(min=1) @ vectors
