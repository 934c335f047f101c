"""STEAD itself: from a window's features to an embedding, and to the log-odds that it is anomalous."""

from collections.abc import Collection
from typing import NamedTuple

from torch import Tensor, nn

from .performer import Performer

HEADS = 16


class Widths(NamedTuple):
    enhancer: int
    attention: int
    depth: int  # of each
    feed: int  # how many times as wide the feed-forward layers are


SIZES = {"fast": Widths(32, 32, 1, 1), "base": Widths(192, 128, 3, 4)}


class TwoPlusOne(nn.Module):
    """A convolution over space, and then one over time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.space = nn.Conv2d(width, width, 3, padding=1, groups=HEADS)
        self.time = nn.Conv2d(width, width, (3, 1), padding=(1, 0), groups=HEADS)

    def forward(self, tokens: Tensor) -> Tensor:
        """(N, T, H, W, C) to the same."""
        count, steps, _, _, width = tokens.shape
        spread = self.space(tokens.flatten(0, 1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        mixed: Tensor = self.time(spread.reshape(count, steps, -1, width).permute(0, 3, 1, 2))
        return mixed.permute(0, 2, 3, 1).reshape(tokens.shape)


class Block(nn.Module):
    """A mixer and a feed-forward layer, each pre-norm and residual."""

    def __init__(self, mixer: nn.Module, width: int, feed: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.LayerNorm(width), mixer)
        wide = feed * width
        self.feed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, wide), nn.GELU(), nn.Linear(wide, width))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.mix(tokens)
        fed: Tensor = tokens + self.feed(tokens)
        return fed


class Head(nn.Module):
    def __init__(self, channels: int, size: str, without: Collection[str] = ()) -> None:
        super().__init__()
        first, last, depth, feed = SIZES[size]
        enhancers, attentions = (depth * (part not in without) for part in ("enhancer", "attention"))
        self.blocks = nn.Sequential(
            nn.Identity() if channels == first else nn.Linear(channels, first),
            *(Block(TwoPlusOne(first), first, feed) for _ in range(enhancers)),
            nn.Sequential(nn.LayerNorm(first), nn.Linear(first, last)),
            *(Block(Performer(last, HEADS), last, feed) for _ in range(attentions)),
        )
        self.norm, self.score = nn.LayerNorm(last), nn.Linear(last, 1)

    def forward(self, window: Tensor) -> tuple[Tensor, Tensor]:
        """(N, T, H, W, C) -> log-odds (N,) and embeddings (N, width)."""
        embedding = self.norm(self.blocks(window).flatten(1, 3).amax(1))
        return self.score(embedding)[:, 0], embedding
