"""The encoders that the label check can use, and the size of the pictures that each sees."""

import timm
import torch
from timm.models.vision_transformer import VisionTransformer

from depthgate.models.errors import InputError, first_line
from depthgate.models.methods.label.check import Settings
from depthgate.models.methods.label.features import STRIDES, Extractor
from depthgate.models.methods.label.text import Vocabulary
from depthgate.models.view import View

from ...options import Options

FAST_ENCODER = "resnet18.a1_in1k"
# For labels that the fast one confuses. It knows kinds of things, where the fast one knows edges and textures.
STRONG_ENCODER = "vit_small_patch16_224.augreg_in21k"
STRONGEST_ENCODER = "vit_base_patch16_224.augreg_in21k"  # the same at four times the size

# Pixels along the picture, by --size. A convolutional encoder gains nothing from enlarging a picture more than twice.
CONVOLUTIONAL_SIDES_PX = {"tiny": 64, "small": 96, "medium": 128, "full": 192}
MAX_ENLARGEMENT, SIDE_MULTIPLE_PX = 2, 32
# A transformer needs many tokens, however small the picture was.
TRANSFORMER_SIDES_PX = {"tiny": 128, "small": 192, "medium": 224, "full": 224}


def extractor_for(encoder: str, view: View, labels: list[str], vocabulary: Vocabulary, options: Options) -> Extractor:
    """With its pretrained weights. Its settings lack the sizes of the head, which follow from the features."""
    name = encoder.removeprefix("timm/")
    try:
        patch_px = _patch_px(name)
        settings = Settings(
            labels=tuple(labels),
            encoder=name,
            side=_side_px(view, options.size, patch_px),
            colour=view.uses_colour,
            depth=view.uses_depth,
            top_mm=view.cutter.top_mm,
            noise=view.cutter.noise_mm / view.cutter.top_mm,
            text_width=vocabulary.vectors.shape[1],
            nearest="neighbours" not in options.without,
            transformer=patch_px is not None,
        )
        extractor = Extractor(settings, pretrained=True).eval()
    except (OSError, RuntimeError, ValueError, AssertionError, IndexError) as error:
        raise InputError(f"the encoder timm/{name} cannot be loaded: {first_line(error)}") from None
    if not settings.transformer and tuple(extractor.encoder.feature_info.reduction()) != STRIDES:
        raise InputError(f"--encoder {name}: must be a plain ViT, or a convolutional network such as a ResNet")
    return extractor


def _patch_px(name: str) -> int | None:
    """The side of a plain ViT's patches, and None for any other model. Nothing is downloaded."""
    if not timm.is_model(name):
        return None
    with torch.device("meta"):
        model = timm.create_model(name)
    return int(model.patch_embed.patch_size[0]) if isinstance(model, VisionTransformer) else None


def _side_px(view: View, size: str, patch_px: int | None) -> int:
    if patch_px:
        multiple = 2 * patch_px if patch_px % 2 else patch_px  # height is given at half the size
        return multiple * round(TRANSFORMER_SIDES_PX[size] / multiple)
    enlarged_px = MAX_ENLARGEMENT * max(view.region.width, view.region.height)
    return min(CONVOLUTIONAL_SIDES_PX[size], SIDE_MULTIPLE_PX * max(round(enlarged_px / SIDE_MULTIPLE_PX), 2))
