"""X3D-L without its classifier. Its tensors have the names of pytorchvideo's, so that its file loads strictly."""

import math
import pickle
from collections import OrderedDict
from pathlib import Path

import torch
from torch import Tensor, nn

from ...errors import InputError

STAGES = ((24, 5), (48, 10), (96, 25), (192, 15))  # width and depth
EXPANSION = 2.25  # of the width, inside a bottleneck
MEAN, STD = 0.45, 0.225
CLASSIFIER = "blocks.5."  # the prefix of its tensors in the file


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class SqueezeExcitation(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = 8 * math.ceil(width / 128)  # a sixteenth, rounded up to eights
        self.block = nn.Sequential(nn.Conv3d(width, narrow, 1), nn.ReLU(), nn.Conv3d(narrow, width, 1), nn.Sigmoid())

    def forward(self, video: Tensor) -> Tensor:
        gate: Tensor = self.block(video.mean((2, 3, 4), keepdim=True))
        return video * gate


class Bottleneck(nn.Module):
    """The block at this index of its stage. The first halves the picture, and every other one has an excitation."""

    def __init__(self, in_width: int, width: int, index: int) -> None:
        super().__init__()
        inner = int(EXPANSION * width)
        stride = (1, 2, 2) if index == 0 else (1, 1, 1)
        self.branch1_conv = nn.Conv3d(in_width, width, 1, stride, bias=False) if index == 0 else nn.Identity()
        self.branch1_norm = nn.Identity() if in_width == width else nn.BatchNorm3d(width)
        self.branch2 = _named(
            conv_a=nn.Conv3d(in_width, inner, 1, bias=False),
            norm_a=nn.BatchNorm3d(inner),
            act_a=nn.ReLU(),
            conv_b=nn.Conv3d(inner, inner, 3, stride, 1, groups=inner, bias=False),
            norm_b=nn.Sequential(nn.BatchNorm3d(inner), nn.Identity() if index % 2 else SqueezeExcitation(inner)),
            act_b=nn.SiLU(),
            conv_c=nn.Conv3d(inner, width, 1, bias=False),
            norm_c=nn.BatchNorm3d(width),
        )

    def forward(self, video: Tensor) -> Tensor:
        return torch.relu(self.branch1_norm(self.branch1_conv(video)) + self.branch2(video))


class X3D(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        in_width = STAGES[0][0]
        convolutions = _named(  # the file has these two names the wrong way round
            conv_t=nn.Conv3d(3, in_width, (1, 3, 3), (1, 2, 2), (0, 1, 1), bias=False),
            conv_xy=nn.Conv3d(in_width, in_width, (5, 1, 1), padding=(2, 0, 0), groups=in_width, bias=False),
        )
        self.blocks = nn.Sequential(_named(conv=convolutions, norm=nn.BatchNorm3d(in_width), activation=nn.ReLU()))
        for width, depth in STAGES:
            stage = (Bottleneck(in_width if index == 0 else width, width, index) for index in range(depth))
            self.blocks.append(_named(res_blocks=nn.Sequential(*stage)))
            in_width = width

    def forward(self, pictures: Tensor) -> Tensor:
        """(N, T, H, W, 3) from 0 to 255 -> (N, T, H / 32, W / 32, 192)."""
        levels = pictures.to(next(self.parameters()).dtype).permute(0, 4, 1, 2, 3)
        features: Tensor = self.blocks((levels / 255 - MEAN) / STD)
        return features.permute(0, 2, 3, 4, 1)

    def load_file(self, path: Path) -> None:
        """X3D_L.pyth, or the state_dict alone. Every tensor but the classifier's must be there, and no other."""
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            state = stored.get("model_state", stored)
            state = {name: tensor for name, tensor in state.items() if not name.startswith(CLASSIFIER)}
            shapes = {name: tensor.shape for name, tensor in state.items()}
        except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, LookupError, ValueError):
            raise InputError(f"{path}: is not a PyTorch file of plain tensors, as X3D_L.pyth is") from None
        wanted = {name: tensor.shape for name, tensor in self.state_dict().items()}
        weights = [name for name in wanted | shapes if not name.endswith("num_batches_tracked")]
        wrong = [name for name in weights if wanted.get(name) != shapes.get(name)]
        if wrong:
            cause = f"{len(wrong)} tensors are missing, extra or misshapen, as {wrong[0]}"
            raise InputError(f"{path}: is not X3D-L: {cause}")
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise InputError(f"{path}: holds weights that are not finite")
        self.load_state_dict(state)
