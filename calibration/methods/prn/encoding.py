"""Putting parts through the frozen half of the graph, many at a time."""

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
from depthgate.models.methods.prn.network import Evidence, Prn

from ..training import one_thread_each
from .real import Marked
from .train import Sample, best_device, quickly


@dataclass(frozen=True, eq=False)
class Encoding:
    check: PrnCheck
    graph: Prn
    device: torch.device

    @classmethod
    def pretrained(cls, check: PrnCheck, tokens: Array) -> "Encoding":
        torch.manual_seed(0)
        with one_thread_each():
            graph, device = Prn(check.settings).eval(), best_device()
            try:
                graph.features.load_pretrained(torch.from_numpy(tokens))
            except (OSError, RuntimeError) as error:
                needs = f"timm/{PRETRAINED} and timm/{RESNET} from huggingface.co once"
                raise InputError(f"prn needs {needs}: {first_line(error)}") from None
        return cls(check, graph.to(device), device)

    def encoded(self, part: Crop | Marked, narrow: bool = True) -> Encoded:
        features, inputs = self.graph.features, self._inputs(part)
        pictures = features.pictures(*inputs)  # the relief is a small difference of blurs, and needs every bit
        with quickly(self.device):
            maps, tokens = features.encode(pictures)
        encoded = Encoded([one.float() for one in maps], tokens.float())
        return features.narrowed(encoded, pictures, inputs[-1]) if narrow else encoded

    def to_remember(self, crop: Crop) -> Encoded:
        maps, tokens = self.encoded(crop)
        return Encoded([one.half().cpu() for one in maps], tokens.half().cpu())

    def sample(self, part: Marked, remembered: Residuals) -> Sample:
        evidence = self.graph.evidence(self.encoded(part), remembered)
        kept = ([one.to("cpu", torch.bfloat16, memory_format=torch.channels_last) for one in own] for own in evidence)
        rows, columns = self.check.settings.grid(0)
        mask = cv2.resize(part.mask, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
        return Evidence(*kept), torch.from_numpy(mask)[None, None].bfloat16()

    def outputs(self, crop: Crop, remembered: Residuals) -> tuple[Array, ...]:
        """The graph's, in full precision, were these its prototypes."""
        evidence = self.graph.evidence(self.graph.features(*self._inputs(crop)), remembered)
        return tuple(one[0].cpu().numpy() for one in (self.graph.segmenter(evidence), *evidence.distances))

    def _inputs(self, part: Crop | Marked) -> list[Tensor]:
        crop = Crop(part.colour, part.shape, np.eye(3))
        return [torch.from_numpy(one)[None].to(self.device) for one in self.check.prepare(crop)]
