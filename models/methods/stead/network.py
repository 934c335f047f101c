"""The watch's graphs: one for each kind of features, each ending in the same heads."""

from typing import Any

import torch
from torch import Tensor, nn

from .check import CUES, Settings
from .head import Head
from .image import ImageTokens
from .x3d import X3D


class Juror(nn.Module):
    """One STEAD. With image features it has a linear term on the cues' peaks beside it, which few events can fit."""

    share: Tensor  # of that term in the log-odds

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.head = Head(settings.channels, settings.size, settings.without)
        self.peaks = nn.Linear(CUES, 1) if settings.features == "image" and "peaks" not in settings.without else None
        self.register_buffer("share", torch.zeros(1))

    def forward(self, window: Tensor) -> Tensor:
        log_odds: Tensor = self.head(window)[0]
        if self.peaks is None:
            return log_odds
        blend: Tensor = (1 - self.share) * log_odds + self.share * self.peaks(peaks_of(window))[:, 0]
        return blend


def peaks_of(window: Tensor) -> Tensor:
    """(N, T, H, W, C) -> (N, CUES): the logarithm of each cue in the place where it was highest over the window."""
    return (window[..., :CUES].mean(1).flatten(1, 2).amax(1) + 0.3).log()


class Jury(nn.Module):
    """The mean log-odds of the jurors, on standardised features."""

    centre: Tensor
    spread: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.jurors = nn.ModuleList(Juror(settings) for _ in range(settings.heads))
        self.register_buffer("centre", torch.zeros(settings.channels))
        self.register_buffer("spread", torch.ones(settings.channels))

    def standardised(self, window: Tensor) -> Tensor:
        return (window - self.centre) / self.spread

    def forward(self, window: Tensor) -> tuple[Tensor]:
        window = self.standardised(window)
        return (torch.stack([juror(window) for juror in self.jurors], 1).mean(1),)


class OnImages(nn.Module):
    """One step of the window. The caller keeps the looks and the tokens, and gives them back with the next picture."""

    def __init__(self, tokens: ImageTokens, jury: Jury) -> None:
        super().__init__()
        self.tokens, self.jury = tokens, jury

    def forward(self, picture: Tensor, motion: Tensor, before: Tensor, past: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        looks = self.tokens.whiten(self.tokens.encode(picture))
        tokens = self.tokens(looks, before, motion)
        return self.jury(torch.cat([past, tokens[:, None]], 1))[0], looks, tokens


def graph_for(stored: dict[str, Any]) -> nn.Module:
    settings = Settings.of(stored)
    if settings.features == "image":
        return OnImages(ImageTokens(settings), Jury(settings))
    return nn.Sequential(X3D(), Jury(settings)) if settings.features == "x3d" else Jury(settings)
