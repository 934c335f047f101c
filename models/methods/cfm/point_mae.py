"""Point-MAE's encoder (Pang et al., ECCV 2022), cut after a few blocks."""

from collections.abc import Collection, Mapping

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from ..layers.mappings import mlp

WIDTH, HEADS, DEPTH = 384, 6, 12
# By the number of blocks that are kept: those whose tokens are joined into the features, counted from 1.
JOINED = {1: (1,), 4: (2, 3, 4), 8: (2, 5, 8), 12: (4, 8, 12)}
GROUPS_AT_ONCE = 32  # 8 MB a layer, which stays in a processor's cache; all at once take 270 MB


class PointNet(nn.Module):
    """The published function in fewer steps.

    Batch norms are folded in. The third layer is linear in the second's output and in that output's maximum, so it
    reads the first layer's 128 features directly, and the maximum once a group.
    """

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(3, 128)
        self.second = nn.Linear(128, 256, bias=False)
        self.from_point = nn.Linear(128, 512, bias=False)
        self.from_group = nn.Linear(256, 512)
        self.last = nn.Linear(512, WIDTH, bias=False)
        self.offset = nn.Parameter(torch.zeros(WIDTH))

    def forward(self, groups: Tensor) -> Tensor:
        """(N, G, M, 3) -> (N, G, WIDTH)."""
        return torch.cat([self._pooled(chunk) for chunk in torch.split(groups, GROUPS_AT_ONCE, 1)], 1) + self.offset

    def _pooled(self, groups: Tensor) -> Tensor:
        points = self.first(groups).relu()
        joined = self.from_point(points) + self.from_group(self.second(points).amax(2, keepdim=True))
        pooled: Tensor = self.last(joined.relu()).amax(2)
        return pooled


class PointEncoder(nn.Module):
    def __init__(self, blocks: int) -> None:
        super().__init__()
        self.point_net = PointNet()
        self.pos_embed = mlp(3, 128, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.blocks = nn.ModuleList(Block(WIDTH, HEADS, norm_layer=nn.LayerNorm) for _ in range(blocks))

    def forward(self, groups: Tensor, centres: Tensor, cuts: Collection[int]) -> dict[int, Tensor]:
        """(N, G, M, 3) and (N, G, 3) -> for each number of blocks in `cuts`, (N, G, WIDTH for each block joined)."""
        tokens = self.point_net(groups)
        positions = self.pos_embed(centres)
        after = {}
        for count, block in enumerate(self.blocks, 1):
            tokens = block(tokens + positions)
            after[count] = tokens
        return {cut: torch.cat([self.norm(after[count]) for count in JOINED[cut]], 2) for cut in cuts}

    def load_published(self, source: Mapping[str, Tensor]) -> None:
        """From tensors that have the names and shapes of `published_shapes`."""
        weights = {f"point_net.{name}": tensor for name, tensor in _point_net(source).items()}
        for name in self.state_dict().keys() - weights.keys():
            weights[name] = source[f"blocks.{name}" if name.startswith("blocks.") else name]
        self.load_state_dict(weights)


def published_shapes() -> dict[str, tuple[int, ...]]:
    """The encoder's tensors in the release, less the batch norms' counters."""
    with torch.device("meta"):
        ours = PointEncoder(DEPTH).state_dict()
    shapes = {
        name.replace("blocks.", "blocks.blocks."): tuple(tensor.shape)
        for name, tensor in ours.items()
        if not name.startswith("point_net.")
    }
    for half, (inputs, hidden, outputs) in {"first": (3, 128, 256), "second": (512, 512, WIDTH)}.items():
        layers = {
            "0.weight": (hidden, inputs, 1),
            "0.bias": (hidden,),
            "3.weight": (outputs, hidden, 1),
            "3.bias": (outputs,),
        }
        layers |= {f"1.{name}": (hidden,) for name in ("weight", "bias", "running_mean", "running_var")}
        shapes |= {f"encoder.{half}_conv.{name}": shape for name, shape in layers.items()}
    return shapes


def _point_net(source: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """PointNet's weights, folded from the published ones."""

    def layer(name: str) -> tuple[Tensor, Tensor]:
        return source[f"encoder.{name}.weight"].double().squeeze(-1), source[f"encoder.{name}.bias"].double()

    def normed(half: str) -> tuple[Tensor, Tensor]:
        """The first layer of a half, with its batch norm folded in."""
        weight, bias = layer(f"{half}.0")
        gain, shift = layer(f"{half}.1")
        gain = gain / (source[f"encoder.{half}.1.running_var"] + 1e-5).sqrt()
        return weight * gain[:, None], (bias - source[f"encoder.{half}.1.running_mean"]) * gain + shift

    first, first_bias = normed("first_conv")
    second, second_bias = layer("first_conv.3")
    third, third_bias = normed("second_conv")
    last, last_bias = layer("second_conv.3")
    of_group, of_point = third.chunk(2, 1)
    return {
        "first.weight": first,
        "first.bias": first_bias,
        "second.weight": second,
        "from_point.weight": of_point @ second,
        "from_group.weight": of_group,
        "from_group.bias": third_bias + (of_group + of_point) @ second_bias,
        "last.weight": last,
        "offset": last_bias,
    }
