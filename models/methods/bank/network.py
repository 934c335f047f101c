"""The memory bank's graph: WideResNet-50's features, and each patch's distance to the nearest good one."""

from typing import Any

import timm
import torch
from timm.models.resnet import Bottleneck, ResNet
from torch import Tensor, nn

from ..layers.colour import from_0_to_1
from ..layers.encoder import MEAN, STD
from .check import Settings
from .features import FEATURES

PRETRAINED = "wide_resnet50_2.tv_in1k"
KEY_WIDTH, SHORTLIST = 64, 8  # the width in which the bank is searched, and the entries then measured in full
SUPPORT = 9  # entries that reweight the score, as in PatchCore
PATCHES_AT_ONCE = 128  # bounds the memory of a search
MAX_SQUARED_DISTANCE = 6e4  # half precision ends soon after


class Backbone(nn.Module):
    """WideResNet-50 as far as its third stage."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.net = ResNet(Bottleneck, (3, 4, 6), num_classes=0, base_width=128, channels=(64, 128, 256))  # type: ignore[arg-type]
        self.register_buffer("mean", torch.tensor(MEAN), persistent=False)
        self.register_buffer("std", torch.tensor(STD), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        """(N, H, W, 3) as bytes or from 0 to 1 -> (N, H/8 * W/8, 1536): stages 2 and 3, each averaged 3x3."""
        net: Any = self.net
        normalised = ((from_0_to_1(pictures, like=self.mean) - self.mean) / self.std).permute(0, 3, 1, 2)
        stem = net.maxpool(net.act1(net.bn1(net.conv1(normalised))))
        second = net.layer2(net.layer1(stem))
        fine, coarse = (nn.functional.avg_pool2d(stage, 3, 1, 1) for stage in (second, net.layer3(second)))
        joined = torch.cat([fine, nn.functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")], 1)
        return joined.permute(0, 2, 3, 1).flatten(1, 2)

    def load_pretrained(self) -> None:
        source = timm.create_model(PRETRAINED, pretrained=True).state_dict()
        self.net.load_state_dict({name: source[name] for name in self.net.state_dict()})
        self.net.to(memory_format=torch.channels_last)  # as the pictures come


class Extractor(nn.Module):
    """From the check's inputs to (N, patches, columns)."""

    picked: Tensor  # the indices of the patches on the part

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.deep = len(settings.deep)
        if self.deep:
            self.backbone = Backbone()
        self.register_buffer("picked", torch.zeros(settings.patches, dtype=torch.long))

    def forward(self, *inputs: Tensor) -> Tensor:
        deep = [self.backbone(picture).index_select(1, self.picked) for picture in inputs[: self.deep]]
        columns = [*deep, *inputs[self.deep :]]
        if len(columns) == 1:  # OpenVINO drops a join of one tensor, and its name then hides the input's
            return columns[0]
        return torch.cat(columns, 2)


class Bank(nn.Module):
    """Patches of good parts. It is searched along their main directions, and the likeliest are measured in full."""

    middle: Tensor  # with `unit`, it standardises a patch's columns
    unit: Tensor
    directions: Tensor  # (columns, KEY_WIDTH)
    entries: Tensor
    keys: Tensor  # the entries along the directions
    offsets: Tensor  # minus half of each key's squared length
    column_groups: Tensor  # (columns, 2): ones for all columns, and for those of colour

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = sum(settings.widths.values())
        colour_width = FEATURES["inet"].width if "inet" in settings.features else 0
        colour = torch.arange(width) < colour_width
        self.register_buffer("column_groups", torch.stack([torch.ones(width), colour.float()], 1), persistent=False)
        self.register_buffer("middle", torch.zeros(width))
        self.register_buffer("unit", torch.ones(width))
        self.register_buffer("directions", torch.zeros(width, min(width, KEY_WIDTH)))
        self.register_buffer("entries", torch.zeros(settings.entries, width, dtype=torch.half))
        self.register_buffer("keys", torch.zeros(settings.entries, min(width, KEY_WIDTH)))
        self.register_buffer("offsets", torch.zeros(settings.entries))

    def standard(self, patches: Tensor) -> Tensor:
        return (patches - self.middle) / self.unit

    def set_entries(self, entries: Tensor) -> None:
        """`entries` are standard, and in half precision."""
        self.entries = entries
        self.keys = torch.cat([chunk.float() @ self.directions for chunk in torch.split(entries, 1024)])
        self.offsets = -self.keys.square().sum(1) / 2

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Standard (N, P, columns) -> each patch's distance, colour's share of it, and the worst one's weight."""
        parts, per_part, width = patches.shape
        rows = patches.reshape(-1, width)
        chunks = (rows[start : start + PATCHES_AT_ONCE] for start in range(0, len(rows), PATCHES_AT_ONCE))
        found = [self._nearest(chunk, SHORTLIST, 1) for chunk in chunks]
        squared, nearest = (torch.cat(pieces)[:, 0] for pieces in zip(*found, strict=True))
        in_all = squared[:, 0].reshape(parts, per_part)
        in_colour = squared[:, 1].reshape(parts, per_part)
        worst_rows = in_all.topk(1).indices[:, 0] + per_part * torch.arange(parts, device=patches.device)
        weight = self._weight(rows.index_select(0, worst_rows), nearest.index_select(0, worst_rows))
        return in_all.sqrt(), in_colour / (in_all + 1e-4), weight

    def _weight(self, patches: Tensor, nearest: Tensor) -> Tensor:
        """PatchCore's: higher where the nearest entry is itself rare, so that its own neighbours are far off."""
        nearest_entries = self.entries.index_select(0, nearest).to(patches.dtype)
        _, support = self._nearest(nearest_entries, 4 * SUPPORT, SUPPORT)
        distances = self._squared_distances(patches, support)[..., 0].sqrt()
        return 1 - distances.softmax(1)[:, :1]

    def _nearest(self, patches: Tensor, shortlist: int, count: int) -> tuple[Tensor, Tensor]:
        """(P, columns) -> the squared distances (P, count, 2) and indices (P, count) of the nearest, in order."""
        nearness = nn.functional.linear(patches @ self.directions, self.keys, self.offsets)
        candidates = nearness.topk(shortlist, sorted=False).indices
        squared = self._squared_distances(patches, candidates)
        best = (-squared[..., 0]).topk(count).indices
        return squared.gather(1, best[..., None].expand(-1, -1, 2)), candidates.gather(1, best)

    def _squared_distances(self, patches: Tensor, indices: Tensor) -> Tensor:
        """(P, k, 2), to the k entries with these indices: in all columns, and in those of colour."""
        difference = nn.functional.embedding(indices, self.entries).to(patches.dtype) - patches[:, None]
        by_column = (difference * difference).clamp(max=MAX_SQUARED_DISTANCE)
        return (by_column @ self.column_groups).clamp(max=MAX_SQUARED_DISTANCE)


class BankGraph(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.extractor = Extractor(settings)
        self.bank = Bank(settings)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.bank.forward(self.bank.standard(self.extractor(*inputs)))


def graph_for(settings: dict[str, Any]) -> BankGraph:
    return BankGraph(Settings(**settings))
