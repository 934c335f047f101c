"""The graph of prototypical residual networks (Zhang et al., CVPR 2023), and its learned half."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, pixel_shuffle

from .check import Settings
from .features import Encoded, Features, Residuals, channels, resized

WIDTHS = (16, 32, 64)  # at each scale, from fine to coarse
SPLITS = (1, 2, 4, 8)  # patches along a side, for each head of attention
STACKED = (1, 1, 2)  # blocks of attention at each scale; the fine ones cost most


class Evidence(NamedTuple):
    """What the learned half is given. A module that is off leaves its list empty."""

    features: list[Tensor]  # at each scale
    residuals: list[Tensor]
    distances: list[Tensor]  # one (N, modalities, H / TOKEN, W / TOKEN), from the memory


class Fusion(nn.Module):
    """Each scale sums all three: finer ones by a depthwise-separable convolution, others by a 1x1 and a resize."""

    def __init__(self) -> None:
        super().__init__()
        self.pairs = [(source, target) for source in range(3) for target in range(3) if source != target]
        self.paths = nn.ModuleList(self._path(*pair) for pair in self.pairs)

    @staticmethod
    def _path(source: int, target: int) -> nn.Module:
        width, step = WIDTHS[source], 2 ** (target - source)
        across = nn.Conv2d(width, WIDTHS[target], 1)
        return nn.Sequential(nn.Conv2d(width, width, step, step, groups=width), across) if target > source else across

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        sums = list(maps)
        for (source, target), path in zip(self.pairs, self.paths, strict=True):
            sums[target] = sums[target] + resized(path(maps[source]), maps[target].shape[2:])
        return sums


class Attention(nn.Module):
    """Multi-size self-attention: a head for each size of patch, joined and passed through a residual block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ask, self.join = nn.Conv2d(width, 3 * width, 1), nn.Conv2d(width, width, 1)
        self.block = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 1))

    def forward(self, maps: Tensor) -> Tensor:
        rows, columns = maps.shape[2:]
        asked = self.ask(pad(maps, (0, -columns % SPLITS[-1], 0, -rows % SPLITS[-1]))).permute(0, 2, 3, 1)
        heads = [_attend(own, split) for own, split in zip(asked.chunk(len(SPLITS), 3), SPLITS, strict=True)]
        maps = maps + self.join(torch.cat(heads, 3).permute(0, 3, 1, 2))[:, :, :rows, :columns]
        return maps + self.block(maps)  # type: ignore[no-any-return]


def _attend(asked: Tensor, split: int) -> Tensor:
    """(N, H, W, 3 C) -> (N, H, W, C). Each of `split` x `split` patches is one token."""
    count, rows, columns, width = asked.shape
    if split == 1:  # a lone patch can only attend to itself
        return asked[..., -(width // 3) :]
    patch = rows // split, columns // split
    patches = asked.reshape(count, split, patch[0], split, patch[1], 3, -1).permute(5, 0, 1, 3, 2, 4, 6)
    query, key, value = patches.reshape(3, count, split * split, -1).unbind()
    # By the length, not its root: neighbouring places are alike, so their products add up rather than cancel.
    seen = ((query * (4 / query.shape[2])) @ key.transpose(1, 2)).softmax(2) @ value
    return seen.reshape(count, split, split, *patch, -1).transpose(2, 3).reshape(count, rows, columns, -1)


class Branch(nn.Module):
    """Brings the features, or the residuals, to the network's widths, and fuses their scales."""

    def __init__(self, given: Sequence[int], fusion: bool) -> None:
        super().__init__()
        self.entries = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(given, WIDTHS, strict=True))
        self.fusion = Fusion() if fusion else nn.Identity()

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return list(self.fusion([entry(one).relu() for entry, one in zip(self.entries, maps, strict=True)]))


class Segmenter(nn.Module):
    """From the evidence to the logit of a defect, at twice the finest scale."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings, branches = settings, 1 + bool(settings.prototypes)
        self.branches = nn.ModuleList(Branch(channels(settings), settings.fusion) for _ in range(branches))
        distances = len(settings.modalities) * bool(settings.memory)
        self.joins = nn.ModuleList(
            nn.Conv2d(branches * width + distances * (scale > 0), width, 1) for scale, width in enumerate(WIDTHS)
        )
        self.attention = nn.ModuleList(
            nn.Sequential(*(Attention(width) for _ in range(count * settings.attention)))
            for width, count in zip(WIDTHS, STACKED, strict=True)
        )
        self.fusion = Fusion() if settings.fusion else nn.Identity()
        self.lifts = nn.ModuleList(nn.Conv2d(WIDTHS[scale + 1], WIDTHS[scale], 1) for scale in range(2))
        self.decoders = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in WIDTHS)
        self.out = nn.Conv2d(WIDTHS[0], 4, 3, padding=1)

    def forward(self, evidence: Evidence) -> Tensor:
        # Both are brought to about 0 on good parts, and to about 1 in spread.
        given = evidence.features, [one * 3 - 1.5 for one in evidence.residuals]
        distances = [one * 8 - 3 for one in evidence.distances]
        branches, scales = [branch(given[index]) for index, branch in enumerate(self.branches)], []
        for scale, (join, attention) in enumerate(zip(self.joins, self.attention, strict=True)):
            own = [branch[scale] for branch in branches]
            own += [resized(one, self.settings.grid(scale)) for one in distances if scale > 0]
            scales.append(attention(join(torch.cat(own, 1)).relu()))
        scales = self.fusion(scales)
        maps = self.decoders[2](scales[2]).relu()
        for scale in (1, 0):
            lifted = resized(self.lifts[scale](maps), self.settings.grid(scale))
            maps = self.decoders[scale](scales[scale] + lifted).relu()
        return pixel_shuffle(self.out(maps), 2) - 3  # defects are rare, and training starts from there


class Prn(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.features, self.residuals, self.segmenter = Features(settings), Residuals(settings), Segmenter(settings)

    def evidence(self, encoded: Encoded, remembered: Residuals) -> Evidence:
        residuals, distances = remembered(encoded)
        return Evidence(encoded.maps, residuals, [self.features.laid(torch.stack(distances, 1))] if distances else [])

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        evidence = self.evidence(self.features(*inputs), self.residuals)
        return self.segmenter(evidence), *evidence.distances


def graph_for(settings: dict[str, Any]) -> Prn:
    return Prn(Settings(**settings))
