"""Putting parts through the frozen half of the graph, for a fit."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError, first_line
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.layers.encoder import PRETRAINED
from depthgate.models.methods.prn.check import PrnCheck
from depthgate.models.methods.prn.features import RESNET, Encoded, Residuals
from depthgate.models.methods.prn.network import Prn, SegmenterInput

from ..training import one_thread_each
from .real import MaskedCrop
from .training import TrainingSample, best_device, mixed_precision


@dataclass(frozen=True, eq=False)
class PartEncoder:
    check: PrnCheck
    graph: Prn
    device: torch.device

    @classmethod
    def pretrained(cls, check: PrnCheck, tokens: Array) -> "PartEncoder":
        torch.manual_seed(0)
        with one_thread_each():
            graph = Prn(check.settings).eval()
            try:
                graph.features.load_pretrained(torch.from_numpy(tokens))
            except (OSError, RuntimeError) as error:
                needs = f"timm/{PRETRAINED} and timm/{RESNET} from huggingface.co once"
                raise InputError(f"prn needs {needs}: {first_line(error)}") from None
        device = best_device()
        return cls(check, graph.to(device), device)

    def encode(self, part: Crop | MaskedCrop, narrow: bool = True) -> Encoded:
        features = self.graph.features
        inputs = self._inputs(part)
        pictures = features.pictures(*inputs)  # the relief is a small difference of blurs, and needs full precision
        with mixed_precision(self.device):
            maps, tokens = features.encode(pictures)
        encoded = Encoded([of_scale.float() for of_scale in maps], tokens.float())
        return features.narrowed(encoded, pictures, inputs[-1]) if narrow else encoded

    def encode_to_keep(self, crop: Crop) -> Encoded:
        """In half precision and on the CPU, as hundreds are held at once."""
        maps, tokens = self.encode(crop)
        return Encoded([of_scale.half().cpu() for of_scale in maps], tokens.half().cpu())

    def training_sample(self, part: MaskedCrop, residuals: Residuals) -> TrainingSample:
        def compact(tensors: list[Tensor]) -> list[Tensor]:
            return [tensor.to("cpu", torch.bfloat16, memory_format=torch.channels_last) for tensor in tensors]

        inputs = self.graph.segmenter_input(self.encode(part), residuals)
        rows, columns = self.check.settings.grid(0)
        mask = cv2.resize(part.mask, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
        return SegmenterInput(*map(compact, inputs)), torch.from_numpy(mask)[None, None].bfloat16()

    def outputs(self, crop: Crop, residuals: Residuals) -> tuple[Array, ...]:
        """What the graph would give with these prototypes, in full precision."""
        inputs = self.graph.segmenter_input(self.graph.features(*self._inputs(crop)), residuals)
        return tuple(output[0].cpu().numpy() for output in (self.graph.segmenter(inputs), *inputs.distances))

    def _inputs(self, part: Crop | MaskedCrop) -> list[Tensor]:
        crop = Crop(part.colour, part.shape, np.eye(3))
        return [torch.from_numpy(array)[None].to(self.device) for array in self.check.prepare(crop)]
