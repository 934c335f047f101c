"""STEAD itself: from a window's features to an embedding, and to the log-odds that it is anomalous."""

from collections.abc import Collection
from typing import NamedTuple

from torch import Tensor, nn

from .performer import Performer

HEADS = 16  # of attention, and the groups of the convolutions


class Size(NamedTuple):
    enhancer_width: int
    attention_width: int
    depth: int  # blocks of each kind
    expansion: int  # how many times as wide the feed-forward layers are


SIZES = {"fast": Size(32, 32, 1, 1), "base": Size(192, 128, 3, 4)}


class TwoPlusOneConv(nn.Module):
    """A convolution over space, and then one over time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.space = nn.Conv2d(width, width, 3, padding=1, groups=HEADS)
        self.time = nn.Conv2d(width, width, (3, 1), padding=(1, 0), groups=HEADS)

    def forward(self, tokens: Tensor) -> Tensor:
        """(N, T, H, W, C) to the same."""
        count, steps, _, _, width = tokens.shape
        by_step = tokens.flatten(0, 1).permute(0, 3, 1, 2)  # (N * T, C, H, W)
        in_space = self.space(by_step).permute(0, 2, 3, 1)
        by_place = in_space.reshape(count, steps, -1, width).permute(0, 3, 1, 2)  # (N, C, T, H * W)
        mixed: Tensor = self.time(by_place)
        return mixed.permute(0, 2, 3, 1).reshape(tokens.shape)


class Block(nn.Module):
    """A mixer and a feed-forward layer, each pre-norm and residual."""

    def __init__(self, mixer: nn.Module, width: int, expansion: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.LayerNorm(width), mixer)
        wide = expansion * width
        self.feed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, wide), nn.GELU(), nn.Linear(wide, width))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.mix(tokens)
        fed: Tensor = tokens + self.feed(tokens)
        return fed


class Head(nn.Module):
    def __init__(self, channels: int, size: str, without: Collection[str] = ()) -> None:
        super().__init__()
        enhancer_width, attention_width, depth, expansion = SIZES[size]
        enhancers = 0 if "enhancer" in without else depth
        attentions = 0 if "attention" in without else depth
        self.blocks = nn.Sequential(
            nn.Identity() if channels == enhancer_width else nn.Linear(channels, enhancer_width),
            *(Block(TwoPlusOneConv(enhancer_width), enhancer_width, expansion) for _ in range(enhancers)),
            nn.Sequential(nn.LayerNorm(enhancer_width), nn.Linear(enhancer_width, attention_width)),
            *(Block(Performer(attention_width, HEADS), attention_width, expansion) for _ in range(attentions)),
        )
        self.norm = nn.LayerNorm(attention_width)
        self.score = nn.Linear(attention_width, 1)

    def forward(self, window: Tensor) -> tuple[Tensor, Tensor]:
        """(N, T, H, W, C) -> log-odds (N,) and embeddings (N, width)."""
        embedding = self.norm(self.blocks(window).flatten(1, 3).amax(1))
        return self.score(embedding)[:, 0], embedding
