"""What the frozen half learns without gradients: its narrow channels, its prototypes and its memory."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from depthgate.models.methods.layers.mappings import Memory, unit
from depthgate.models.methods.prn.check import Settings
from depthgate.models.methods.prn.features import Encoded, Prototypes, Residuals

from ..training import coreset, seeded

CANDIDATES = 12  # tokens drawn for each of the memory's, before the coreset picks


@torch.no_grad()
def fit_narrowing(layer: nn.Conv2d, maps: Sequence[Tensor]) -> None:
    """The principal components, each of unit spread. Some of these maps should show defects, or those might be lost."""
    vectors = torch.cat([one[0, :, ::2, ::2].flatten(1) for one in maps], 1).float().cpu()
    mean, spread = vectors.mean(1), vectors.std(1)
    spread += 0.3 * spread.mean()
    variances, axes = torch.linalg.eigh((vectors / spread[:, None]).cov().double())
    variances, axes = variances[-layer.out_channels :], axes[:, -layer.out_channels :]
    weight = (axes / (variances + variances[-1] / 1000).sqrt()).T.float() / spread
    layer.load_state_dict({"weight": weight[..., None, None], "bias": -weight @ mean})


@torch.no_grad()
def remember(settings: Settings, good: Sequence[Encoded]) -> Residuals:
    residuals = Residuals(settings)
    for scale, prototypes in enumerate(residuals.scales):
        _fit_prototypes(cast(Prototypes, prototypes), torch.cat([one.maps[scale] for one in good]).float())
    for index, memory in enumerate(residuals.memories):
        _fit_memory(cast(Memory, memory), torch.cat([one.tokens[0, index] for one in good]))
    return residuals


def _fit_prototypes(prototypes: Prototypes, maps: Tensor) -> None:
    """k-means of whole maps, worked out in the few dimensions that they span."""
    prototypes.usual.copy_(maps.mean(0))
    maps -= prototypes.usual
    variance = nn.functional.avg_pool2d(maps.square().mean(0), 3, 1, 1, count_include_pad=False)
    prototypes.gain.copy_((variance + 0.25 * variance.mean((1, 2), keepdim=True) + 1e-3).rsqrt())
    vectors = maps.mul_(prototypes.gain / prototypes.usual.numel() ** 0.5).reshape(len(maps), -1)
    lengths, axes = torch.linalg.eigh((vectors @ vectors.T).double())
    points, count = (axes * lengths.clamp(min=0).sqrt()).float().contiguous().numpy(), len(prototypes.maps)
    cv2.setRNGSeed(0)
    rounds = cv2.TERM_CRITERIA_MAX_ITER, 30, 0
    _, labels, _ = cv2.kmeans(points, count, np.zeros(0, np.int32), rounds, 3, cv2.KMEANS_PP_CENTERS)
    members = nn.functional.one_hot(torch.from_numpy(labels)[:, 0].long(), count).T.float()
    prototypes.maps.copy_(members / members.sum(1, keepdim=True).clamp(min=1) @ vectors)
    prototypes.halves.copy_(prototypes.maps.square().sum(1) / 2)


def _fit_memory(memory: Memory, tokens: Tensor) -> None:
    count = len(memory.prototypes)
    candidates = tokens[torch.randperm(len(tokens), generator=seeded())[: CANDIDATES * count]]
    memory.prototypes.copy_(unit(candidates[coreset(candidates, count)].float()))
