"""The watch's graphs: one for each kind of features, each ending in the same ensemble.

The attributes `jury` and `jurors` hold the ensemble and its members. Recipes store their weights under those names.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .check import CUES, Settings
from .head import Head
from .image import ImageTokens
from .x3d import X3D

PEAK_OFFSET = 0.3  # added to a cue before its logarithm, so that stillness does not stand out


class EnsembleMember(nn.Module):
    """One STEAD head. With image features, a linear term on the cues' peaks is blended in: few events can fit that."""

    share: Tensor  # of the linear term in the log-odds

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.head = Head(settings.channels, settings.size, settings.without)
        has_peaks = settings.features == "image" and "peaks" not in settings.without
        self.peaks = nn.Linear(CUES, 1) if has_peaks else None
        self.register_buffer("share", torch.zeros(1))

    def forward(self, window: Tensor) -> Tensor:
        log_odds: Tensor = self.head(window)[0]
        if self.peaks is None:
            return log_odds
        blend: Tensor = (1 - self.share) * log_odds + self.share * self.peaks(peaks_of(window))[:, 0]
        return blend


def peaks_of(window: Tensor) -> Tensor:
    """(N, T, H, W, C) -> (N, CUES): the logarithm of each cue in the place where it was highest over the window."""
    by_place = window[..., :CUES].mean(1).flatten(1, 2)
    return (by_place.amax(1) + PEAK_OFFSET).log()


class Ensemble(nn.Module):
    """The mean log-odds of the members, on standardised features."""

    centre: Tensor
    spread: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.jurors = nn.ModuleList(EnsembleMember(settings) for _ in range(settings.heads))
        self.register_buffer("centre", torch.zeros(settings.channels))
        self.register_buffer("spread", torch.ones(settings.channels))

    def standardised(self, window: Tensor) -> Tensor:
        return (window - self.centre) / self.spread

    def forward(self, window: Tensor) -> tuple[Tensor]:
        window = self.standardised(window)
        return (torch.stack([member(window) for member in self.jurors], 1).mean(1),)


class ImageWatch(nn.Module):
    """One step of the window. The caller keeps the appearance and the tokens, and passes them in at the next step."""

    def __init__(self, tokens: ImageTokens, ensemble: Ensemble) -> None:
        super().__init__()
        self.tokens, self.jury = tokens, ensemble

    def forward(self, picture: Tensor, flow: Tensor, previous: Tensor, past: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Given the previous picture's appearance and the past tokens: the log-odds, and this picture's of those."""
        appearance = self.tokens.whiten(self.tokens.encode(picture))
        tokens = self.tokens(appearance, previous, flow)
        window = torch.cat([past, tokens[:, None]], 1)
        return self.jury(window)[0], appearance, tokens


def graph_for(stored: dict[str, Any]) -> nn.Module:
    settings = Settings.of(stored)
    if settings.features == "image":
        return ImageWatch(ImageTokens(settings), Ensemble(settings))
    if settings.features == "x3d":
        return nn.Sequential(X3D(), Ensemble(settings))
    return Ensemble(settings)
