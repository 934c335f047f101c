"""X3D-L without its classifier. Its tensors have the names of pytorchvideo's, so that its file loads strictly."""

import pickle
from collections import OrderedDict
from pathlib import Path

import torch
from torch import Tensor, nn

from ...errors import InputError

STAGES = ((24, 5), (48, 10), (96, 25), (192, 15))  # width and depth
MEAN, STD = 0.45, 0.225


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class Excitation(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = 8 * -(-width // 128)  # a sixteenth, rounded up to eights
        self.block = nn.Sequential(nn.Conv3d(width, narrow, 1), nn.ReLU(), nn.Conv3d(narrow, width, 1), nn.Sigmoid())

    def forward(self, video: Tensor) -> Tensor:
        gate: Tensor = self.block(video.mean((2, 3, 4), keepdim=True))
        return video * gate


class Bottleneck(nn.Module):
    def __init__(self, given: int, width: int, place: int) -> None:
        super().__init__()
        inner, stride = int(2.25 * width), (1, 1, 1) if place else (1, 2, 2)
        self.branch1_conv = nn.Identity() if place else nn.Conv3d(given, width, 1, stride, bias=False)
        self.branch1_norm = nn.Identity() if given == width else nn.BatchNorm3d(width)
        self.branch2 = _named(
            conv_a=nn.Conv3d(given, inner, 1, bias=False),
            norm_a=nn.BatchNorm3d(inner),
            act_a=nn.ReLU(),
            conv_b=nn.Conv3d(inner, inner, 3, stride, 1, groups=inner, bias=False),
            norm_b=nn.Sequential(nn.BatchNorm3d(inner), nn.Identity() if place % 2 else Excitation(inner)),
            act_b=nn.SiLU(),
            conv_c=nn.Conv3d(inner, width, 1, bias=False),
            norm_c=nn.BatchNorm3d(width),
        )

    def forward(self, video: Tensor) -> Tensor:
        return torch.relu(self.branch1_norm(self.branch1_conv(video)) + self.branch2(video))


class X3D(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        given = STAGES[0][0]
        convolutions = _named(  # the file has these two names the wrong way round
            conv_t=nn.Conv3d(3, given, (1, 3, 3), (1, 2, 2), (0, 1, 1), bias=False),
            conv_xy=nn.Conv3d(given, given, (5, 1, 1), padding=(2, 0, 0), groups=given, bias=False),
        )
        self.blocks = nn.Sequential(_named(conv=convolutions, norm=nn.BatchNorm3d(given), activation=nn.ReLU()))
        for width, depth in STAGES:
            stage = (Bottleneck(width if place else given, width, place) for place in range(depth))
            self.blocks.append(_named(res_blocks=nn.Sequential(*stage)))
            given = width

    def forward(self, pictures: Tensor) -> Tensor:
        """(N, T, H, W, 3) from 0 to 255 -> (N, T, H / 32, W / 32, 192)."""
        features: Tensor = self.blocks((pictures.permute(0, 4, 1, 2, 3) / 255 - MEAN) / STD)
        return features.permute(0, 2, 3, 4, 1)

    def load_file(self, path: Path) -> None:
        """X3D_L.pyth, or the state_dict alone. Every tensor but the classifier's must be there, and no other."""
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            state = stored.get("model_state", stored)
            state = {name: tensor for name, tensor in state.items() if not name.startswith("blocks.5.")}
            shapes = {name: tensor.shape for name, tensor in state.items()}
        except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, LookupError, ValueError):
            raise InputError(f"{path}: is not a PyTorch file of plain tensors, as X3D_L.pyth is") from None
        wanted = {name: tensor.shape for name, tensor in self.state_dict().items()}
        odd = [name for name in wanted | shapes if wanted.get(name) != shapes.get(name)]
        if odd := [name for name in odd if not name.endswith("num_batches_tracked")]:  # a counter, and no weight
            raise InputError(f"{path}: is not X3D-L: {len(odd)} tensors are missing, extra or misshapen, as {odd[0]}")
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise InputError(f"{path}: holds weights that are not finite")
        self.load_state_dict(state)
