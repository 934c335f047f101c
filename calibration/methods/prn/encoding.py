"""Putting parts through the frozen half of the graph, for a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError, first_line
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.crossmodal.network import Features, Head
from depthgate.models.methods.prn.check import Settings
from depthgate.models.methods.prn.features import RESNET, Encoded, Residuals
from depthgate.models.methods.prn.network import Prn, SegmenterInput

from ..crossmodal.fit import CrossmodalFit
from ..training import one_thread_each
from .real import MaskedCrop
from .training import TrainingSample, mixed_precision

CPU = torch.device("cpu")


class Reference(NamedTuple):
    """What a part is compared with. Both were fitted to the good parts of the other folds."""

    residuals: Residuals
    head: Head  # the default detector's


class Part(NamedTuple):
    """A crop that the default detector has encoded."""

    pictures: Sequence[Tensor]
    features: Features


@dataclass(frozen=True, eq=False)
class PartEncoder:
    detector: CrossmodalFit
    graph: Prn

    @classmethod
    def pretrained(cls, settings: Settings, detector: CrossmodalFit) -> "PartEncoder":
        torch.manual_seed(0)
        with one_thread_each():
            graph = Prn(settings).eval()
            try:
                graph.features.load_pretrained(torch.from_numpy(detector.check.tokens))
            except (OSError, RuntimeError) as error:
                raise InputError(f"prn needs timm/{RESNET} from huggingface.co once: {first_line(error)}") from None
        return cls(detector, graph)

    def part(self, picture: Crop | MaskedCrop, index: int | None = None) -> Part:
        """`index` is that of a good crop, whose features the default detector already has."""
        crop = picture if isinstance(picture, Crop) else Crop(picture.colour, picture.shape, np.eye(3))
        features = self.detector.encoded(crop) if index is None else self.detector.features_of(index)
        _, *pictures = (torch.from_numpy(array)[None] for array in self.detector.check.prepare(crop))
        return Part(pictures, features._replace(tokens=features.tokens.float()))

    def encode(self, part: Part, narrow: bool = True) -> Encoded:
        features = self.graph.features
        pictures = features.pictures(*part.pictures)  # the relief is a small difference of blurs: full precision
        with mixed_precision(CPU):
            maps, tokens = features.encode(pictures, part.features.tokens)
        encoded = Encoded([of_scale.float() for of_scale in maps], tokens)
        return features.narrowed(encoded, pictures, part.pictures[-1]) if narrow else encoded

    def segmenter_input(self, part: Part, reference: Reference) -> SegmenterInput:
        token_terms, _, _ = reference.head(*part.features)
        return self.graph.segmenter_input(self.encode(part), reference.residuals, token_terms)

    def training_sample(self, part: Part, mask: Array, reference: Reference) -> TrainingSample:
        def compact(tensors: list[Tensor]) -> list[Tensor]:
            return [tensor.to(CPU, torch.bfloat16, memory_format=torch.channels_last) for tensor in tensors]

        inputs = self.segmenter_input(part, reference)
        rows, columns = self.graph.settings.grid(0)
        on_grid = cv2.resize(mask, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
        return SegmenterInput(*map(compact, inputs)), torch.from_numpy(on_grid)[None, None].bfloat16()

    def outputs(self, part: Part, reference: Reference) -> tuple[Array, ...]:
        """What the graph would give against this reference, in full precision."""
        outputs = self.graph.outputs(part.pictures, part.features, *reference)
        return tuple(output[0].numpy() for output in outputs)
