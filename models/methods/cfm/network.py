"""CFM's graph: a ViT, Point-MAE, and a mapping each way at every pixel that has a point."""

from collections.abc import Collection, Iterator
from typing import Any, cast

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from ..layers.colour import from_0_to_1
from ..layers.mappings import Mapping, unit
from .check import Settings
from .point_mae import JOINED, WIDTH, PointEncoder

RUNS_AT_ONCE = 32  # 5 MB a layer

Pair = tuple[Tensor, Tensor]  # of colour, and of shape


class ColourEncoder(nn.Module):
    """A timm ViT, cut after a few blocks. Its final norm follows the last that is kept."""

    mean: Tensor
    spread: Tensor

    def __init__(self, settings: Settings, pretrained: bool) -> None:
        super().__init__()
        vit = timm.create_model(settings.encoder, pretrained=pretrained, img_size=settings.size[::-1], num_classes=0)
        self.vit = cast(VisionTransformer, vit)
        self.vit.prune_intermediate_layers([settings.blocks - 1])
        config = cast(Any, vit).pretrained_cfg
        self.register_buffer("mean", torch.tensor(config["mean"]).reshape(3, 1, 1))
        self.register_buffer("spread", torch.tensor(config["std"]).reshape(3, 1, 1))

    def forward(self, pictures: Tensor, cuts: Collection[int]) -> dict[int, Tensor]:
        """(N, 3, H, W) bytes -> for each number of blocks in `cuts`, (N, tokens, width)."""
        after = self.vit.forward_intermediates(
            (from_0_to_1(pictures, like=self.mean) - self.mean) / self.spread,
            [cut - 1 for cut in cuts],
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return dict(zip(sorted(cuts), cast(list[Tensor], after), strict=True))


class Extractor(nn.Module):
    """The frozen half."""

    def __init__(self, settings: Settings, pretrained: bool = False) -> None:
        super().__init__()
        self.colour = ColourEncoder(settings, pretrained)
        self.shape = PointEncoder(settings.blocks)

    def widths(self, blocks: int) -> tuple[int, int]:
        return self.colour.vit.embed_dim, WIDTH * len(JOINED[blocks])

    def forward(self, pictures: Tensor, groups: Tensor, centres: Tensor, cuts: Collection[int]) -> dict[int, Pair]:
        colour, shape = self.colour(pictures, cuts), self.shape(groups, centres, cuts)
        return {cut: (colour[cut], shape[cut]) for cut in cuts}


class Head(nn.Module):
    """The learned half. Unless `crossed`, each modality reconstructs itself, as in one of the paper's studies."""

    def __init__(self, widths: tuple[int, int], crossed: bool = True) -> None:
        super().__init__()
        self.sources = (1, 0) if crossed else (0, 1)  # the modality that each mapping is given: 0 is colour
        self.to_colour, self.to_shape = (
            Mapping(widths[source], (widths[source] + width) // 2, width)
            for source, width in zip(self.sources, widths, strict=True)
        )

    def directions(self) -> Iterator[tuple[Mapping, int, int]]:
        """Each mapping, the modality that it is given, and the one that it predicts."""
        return zip((self.to_colour, self.to_shape), self.sources, (0, 1), strict=True)

    def forward(self, tokens: Pair, *blends: Tensor) -> Tensor:
        """(N, 2, pixels): the distance between what is seen and what is predicted, for colour and for shape."""
        errors = []
        for direction in self.directions():
            pieces = [_distance(seen, predicted) for seen, predicted in self.features(tokens, blends, *direction)]
            errors.append(torch.cat(pieces, 1))
        return torch.stack(errors, 1)

    def features(
        self, tokens: Pair, blends: tuple[Tensor, ...], mapping: Mapping, given: int, predicted: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Seen and predicted (N, pixels, width), a few runs at a time.

        The first layer is linear, so it is applied to the few tokens before they are blended into the many pixels.
        """
        first, rest = cast(nn.Linear, mapping.layers[0]), mapping.layers[1:]
        blend_of = blends[:2], blends[2:]
        hidden_pieces = _blended(nn.functional.linear(tokens[given], first.weight), *blend_of[given])
        seen_pieces = _blended(tokens[predicted], *blend_of[predicted])
        for seen, hidden in zip(seen_pieces, hidden_pieces, strict=True):
            yield seen, rest(hidden + first.bias)


def _blended(tokens: Tensor, picked: Tensor, weights: Tensor) -> Iterator[Tensor]:
    """`picked` is (N, runs, k), in floats like every input, and `weights` (N, runs, pixels, k)."""
    count, per_part, width = tokens.shape
    table = tokens.flatten(0, 1)
    rows = picked.long() + torch.arange(count, device=tokens.device)[:, None, None] * per_part
    for start in range(0, picked.shape[1], RUNS_AT_ONCE):
        runs = slice(start, start + RUNS_AT_ONCE)
        yield (weights[:, runs] @ nn.functional.embedding(rows[:, runs], table)).reshape(count, -1, width)


def _distance(seen: Tensor, predicted: Tensor) -> Tensor:
    # From the difference, and never in half precision: a cosine near 1 has no digits left for a small distance.
    difference = unit(seen.float()) - unit(predicted.float())
    return (difference * difference).sum(-1).sqrt()


class Cfm(nn.Module):
    def __init__(self, extractor: Extractor, head: Head) -> None:
        super().__init__()
        self.extractor, self.head = extractor, head

    def forward(self, pictures: Tensor, groups: Tensor, centres: Tensor, places: Tensor, *blends: Tensor) -> Pair:
        """The errors, and the `places` of their pixels, which only `finish` reads."""
        [tokens] = self.extractor(pictures, groups, centres, [len(self.extractor.shape.blocks)]).values()
        return self.head(tokens, *blends), places.clone()


def graph_for(settings: dict[str, Any]) -> Cfm:
    extractor = Extractor(Settings(**settings))
    return Cfm(extractor, Head(extractor.widths(settings["blocks"])))
