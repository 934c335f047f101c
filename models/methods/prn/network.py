"""The graph of prototypical residual networks (Zhang et al., CVPR 2023), and its learned half."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, pixel_shuffle

from ..crossmodal.network import Crossmodal, Head
from ..crossmodal.network import Features as DetectorFeatures
from .check import Settings
from .features import Encoded, Features, Residuals, channels, resized

WIDTHS = (16, 32, 64)  # at each scale, from fine to coarse
SPLITS = (1, 2, 4, 8)  # patches along a side, for each head of attention
STACKED = (1, 1, 2)  # blocks of attention at each scale; the fine ones cost most
SCALES = len(WIDTHS)
ATTENTION_GAIN = 4  # on the mean product of a query and a key
# These bring residuals and the memory's distances to about 0 on good parts, and to about 1 in spread.
RESIDUAL_GAIN, RESIDUAL_OFFSET = 3, 1.5
DISTANCE_GAIN, DISTANCE_OFFSET = 8, 3
PRIOR_LOGIT = -3  # defects are rare, and training starts from there


class SegmenterInput(NamedTuple):
    """A module that is turned off leaves its list empty."""

    features: list[Tensor]  # at each scale
    residuals: list[Tensor]
    distances: list[Tensor]  # one (N, maps, H / TOKEN, W / TOKEN), from the memories


class Fusion(nn.Module):
    """Each scale sums all three: finer ones by a depthwise-separable convolution, others by a 1x1 and a resize."""

    def __init__(self) -> None:
        super().__init__()
        self.pairs = [(source, target) for source in range(SCALES) for target in range(SCALES) if source != target]
        self.paths = nn.ModuleList(self._path(*pair) for pair in self.pairs)

    @staticmethod
    def _path(source: int, target: int) -> nn.Module:
        width = WIDTHS[source]
        pointwise = nn.Conv2d(width, WIDTHS[target], 1)
        if target < source:
            return pointwise
        stride = 2 ** (target - source)
        return nn.Sequential(nn.Conv2d(width, width, stride, stride, groups=width), pointwise)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        sums = list(maps)
        for (source, target), path in zip(self.pairs, self.paths, strict=True):
            sums[target] = sums[target] + resized(path(maps[source]), maps[target].shape[2:])
        return sums


class Attention(nn.Module):
    """Multi-size self-attention: a head for each size of patch, joined and passed through a residual block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ask = nn.Conv2d(width, 3 * width, 1)  # queries, keys and values
        self.join = nn.Conv2d(width, width, 1)
        self.block = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 1))

    def forward(self, maps: Tensor) -> Tensor:
        rows, columns = maps.shape[2:]
        padded = pad(maps, (0, -columns % SPLITS[-1], 0, -rows % SPLITS[-1]))
        by_head = self.ask(padded).permute(0, 2, 3, 1).chunk(len(SPLITS), 3)
        heads = [_attend(qkv, split) for qkv, split in zip(by_head, SPLITS, strict=True)]
        joined = self.join(torch.cat(heads, 3).permute(0, 3, 1, 2))
        maps = maps + joined[:, :, :rows, :columns]
        return maps + self.block(maps)  # type: ignore[no-any-return]


def _attend(qkv: Tensor, split: int) -> Tensor:
    """(N, H, W, 3 C) -> (N, H, W, C). Each of `split` x `split` patches is one token."""
    count, rows, columns, width = qkv.shape
    if split == 1:  # a lone patch can only attend to itself
        return qkv[..., -(width // 3) :]
    patch = rows // split, columns // split
    patches = qkv.reshape(count, split, patch[0], split, patch[1], 3, -1).permute(5, 0, 1, 3, 2, 4, 6)
    query, key, value = patches.reshape(3, count, split * split, -1).unbind()
    # Scaled by the length, not its root: neighbouring places are alike, so their products add up rather than cancel.
    logits = (query * (ATTENTION_GAIN / query.shape[2])) @ key.transpose(1, 2)
    mixed = logits.softmax(2) @ value
    return mixed.reshape(count, split, split, *patch, -1).transpose(2, 3).reshape(count, rows, columns, -1)


class Branch(nn.Module):
    """Brings the features, or the residuals, to the network's widths, and fuses their scales."""

    def __init__(self, in_widths: Sequence[int], fusion: bool) -> None:
        super().__init__()
        self.entries = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(in_widths, WIDTHS, strict=True))
        self.fusion = Fusion() if fusion else nn.Identity()

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        entered = [entry(of_scale).relu() for entry, of_scale in zip(self.entries, maps, strict=True)]
        return list(self.fusion(entered))


class Segmenter(nn.Module):
    """The learned half: from features and residuals to the logit of a defect, at twice the finest scale."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        branches = 2 if settings.prototypes else 1
        self.branches = nn.ModuleList(Branch(channels(settings), settings.fusion) for _ in range(branches))
        extra_widths = 0, settings.distances, settings.distances  # tokens are too coarse for the finest scale
        self.joins = nn.ModuleList(
            nn.Conv2d(branches * width + extra, width, 1) for width, extra in zip(WIDTHS, extra_widths, strict=True)
        )
        stacked = STACKED if settings.attention else (0, 0, 0)
        self.attention = nn.ModuleList(
            nn.Sequential(*(Attention(width) for _ in range(count)))
            for width, count in zip(WIDTHS, stacked, strict=True)
        )
        self.fusion = Fusion() if settings.fusion else nn.Identity()
        self.lifts = nn.ModuleList(nn.Conv2d(WIDTHS[scale + 1], WIDTHS[scale], 1) for scale in range(2))
        self.decoders = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for width in WIDTHS)
        self.out = nn.Conv2d(WIDTHS[0], 4, 3, padding=1)

    def forward(self, inputs: SegmenterInput) -> Tensor:
        scales = self.fusion(self._encode(inputs))
        maps = self.decoders[2](scales[2]).relu()
        for scale in (1, 0):
            lifted = resized(self.lifts[scale](maps), self.settings.grid(scale))
            maps = self.decoders[scale](scales[scale] + lifted).relu()
        return pixel_shuffle(self.out(maps), 2) + PRIOR_LOGIT

    def _encode(self, inputs: SegmenterInput) -> list[Tensor]:
        """At each scale, the branches and the distances, joined and passed through attention."""
        residuals = [residual * RESIDUAL_GAIN - RESIDUAL_OFFSET for residual in inputs.residuals]
        distances = [distance * DISTANCE_GAIN - DISTANCE_OFFSET for distance in inputs.distances]
        branches = [branch(maps) for branch, maps in zip(self.branches, (inputs.features, residuals), strict=False)]
        scales = []
        for scale, (join, attention) in enumerate(zip(self.joins, self.attention, strict=True)):
            maps = [branch[scale] for branch in branches]
            if scale > 0:
                maps += [resized(distance, self.settings.grid(scale)) for distance in distances]
            scales.append(attention(join(torch.cat(maps, 1)).relu()))
        return scales


class Prn(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.detector = Crossmodal(settings.detector_settings) if settings.detector_settings else None
        self.features = Features(settings)
        self.residuals = Residuals(settings)
        self.segmenter = Segmenter(settings)

    def segmenter_input(self, encoded: Encoded, residuals: Residuals, terms: Tensor | None = None) -> SegmenterInput:
        """During a fit, `residuals` and the default detector's `terms` of tokens come from the other folds."""
        by_scale, distances = residuals(encoded)
        if terms is not None:
            distances = terms[:, : self.settings.distances].unbind(1)
        on_grid = [self.features.on_grid(torch.stack(distances, 1))] if distances else []
        return SegmenterInput(encoded.maps, by_scale, on_grid)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if self.detector:
            _, *pictures = inputs
            return self.outputs(pictures, self.detector.extractor(*inputs), self.residuals, self.detector.head)
        segmenter_input = self.segmenter_input(self.features(inputs), self.residuals)
        return self.segmenter(segmenter_input), *segmenter_input.distances

    def outputs(
        self, pictures: Sequence[Tensor], features: DetectorFeatures, residuals: Residuals, head: Head
    ) -> tuple[Tensor, ...]:
        """The segmenter's logits, and the default detector's terms of tokens and of cells."""
        token_terms, cell_terms, _ = head(*features)
        segmenter_input = self.segmenter_input(self.features(pictures, features.tokens), residuals, token_terms)
        return self.segmenter(segmenter_input), token_terms, cell_terms


def graph_for(settings: dict[str, Any]) -> Prn:
    return Prn(Settings(**settings))
