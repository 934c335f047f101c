"""The memory bank's graph: WideResNet-50's features, and each patch's distance to the nearest good one."""

from typing import Any

import timm
import torch
from timm.models.resnet import Bottleneck, ResNet
from torch import Tensor, nn

from ..layers.encoder import MEAN, STD
from .check import Settings
from .features import FEATURES

PRETRAINED = "wide_resnet50_2.tv_in1k"
KEY, SHORTLIST = 64, 8  # the width in which the bank is searched, and the entries then measured in full
SUPPORT = 9  # entries that reweight the score, as in PatchCore
AT_ONCE = 128  # patches, which bounds the memory of a search
FARTHEST = 6e4  # squared; half precision ends soon after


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
        """(N, H, W, 3) from 0 to 1 -> (N, H/8 * W/8, 1536): stages 2 and 3, each averaged 3x3."""
        net: Any = self.net
        stem = net.maxpool(net.act1(net.bn1(net.conv1(((pictures - self.mean) / self.std).permute(0, 3, 1, 2)))))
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

    picked: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.deep = len(settings.deep)
        if self.deep:
            self.backbone = Backbone()
        self.register_buffer("picked", torch.zeros(settings.patches, dtype=torch.long))

    def forward(self, *inputs: Tensor) -> Tensor:
        deep = [self.backbone(picture).index_select(1, self.picked) for picture in inputs[: self.deep]]
        return torch.cat([*deep, *inputs[self.deep :]], 2)


class Bank(nn.Module):
    """Patches of good parts. It is searched along their main directions, and the likeliest are measured in full."""

    middle: Tensor
    unit: Tensor
    directions: Tensor
    entries: Tensor
    keys: Tensor
    offsets: Tensor
    sides: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = sum(settings.widths.values())
        colour = torch.arange(width) < FEATURES["inet"].width * ("inet" in settings.features)
        self.register_buffer("sides", torch.stack([torch.ones(width), colour.float()], 1), persistent=False)
        self.register_buffer("middle", torch.zeros(width))
        self.register_buffer("unit", torch.ones(width))
        self.register_buffer("directions", torch.zeros(width, min(width, KEY)))
        self.register_buffer("entries", torch.zeros(settings.entries, width, dtype=torch.half))
        self.register_buffer("keys", torch.zeros(settings.entries, min(width, KEY)))
        self.register_buffer("offsets", torch.zeros(settings.entries))

    def standard(self, patches: Tensor) -> Tensor:
        return (patches - self.middle) / self.unit

    def hold(self, entries: Tensor) -> None:
        """`entries` are standard, and in half precision."""
        self.entries = entries
        self.keys = torch.cat([some.float() @ self.directions for some in torch.split(entries, 1024)])
        self.offsets = -self.keys.square().sum(1) / 2

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Standard (N, P, columns) -> each patch's distance, colour's share of it, and the worst one's weight."""
        count, each, width = patches.shape
        rows = patches.reshape(-1, width)
        found = [self._nearest(rows[start : start + AT_ONCE], SHORTLIST, 1) for start in range(0, len(rows), AT_ONCE)]
        squares, nearest = (torch.cat(same)[:, 0] for same in zip(*found, strict=True))
        whole, colour = squares[:, 0].reshape(count, each), squares[:, 1].reshape(count, each)
        worst = whole.topk(1).indices[:, 0] + each * torch.arange(count, device=patches.device)
        weight = self._weight(rows.index_select(0, worst), nearest.index_select(0, worst))
        return whole.sqrt(), colour / (whole + 1e-4), weight

    def _weight(self, patches: Tensor, nearest: Tensor) -> Tensor:
        """PatchCore's: higher where the nearest entry is itself rare, so that its own neighbours are far off."""
        _, support = self._nearest(self.entries.index_select(0, nearest).to(patches.dtype), 4 * SUPPORT, SUPPORT)
        return 1 - self._squares(patches, support)[..., 0].sqrt().softmax(1)[:, :1]

    def _nearest(self, patches: Tensor, shortlist: int, count: int) -> tuple[Tensor, Tensor]:
        """(P, columns) -> the squares (P, count, 2) and the indices (P, count) of the nearest entries, in order."""
        likeness = nn.functional.linear(patches @ self.directions, self.keys, self.offsets)
        listed = likeness.topk(shortlist, sorted=False).indices
        squares = self._squares(patches, listed)
        best = (-squares[..., 0]).topk(count).indices
        return squares.gather(1, best[..., None].expand(-1, -1, 2)), listed.gather(1, best)

    def _squares(self, patches: Tensor, listed: Tensor) -> Tensor:
        """(P, listed, 2) squared distances: in all columns, and in those of colour."""
        apart = nn.functional.embedding(listed, self.entries).to(patches.dtype) - patches[:, None]
        return ((apart * apart).clamp(max=FARTHEST) @ self.sides).clamp(max=FARTHEST)


class BankGraph(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.extractor, self.bank = Extractor(settings), Bank(settings)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.bank.forward(self.bank.standard(self.extractor(*inputs)))


def graph_for(settings: dict[str, Any]) -> BankGraph:
    return BankGraph(Settings(**settings))
