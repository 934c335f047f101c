"""Putting a training clip through the frozen encoder."""

import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.methods.stead.check import OpticalFlow, Settings
from depthgate.models.methods.stead.image import ImageTokens
from depthgate.models.methods.stead.x3d import X3D

from .clips import Clip
from .sampled_clip import SampledClip

# Augmentation. Clips are compressed and a station's frames are noisy, so pictures are altered as by other cameras.
PICTURES_PER_CAMERA = 20
MAX_SHARPENING = 0.8  # of an unsharp mask; a negative one blurs
GAIN_RANGE = 0.92, 1.08
NOISE_RANGE = -1, 2.5  # standard deviations in grey levels; a draw under 0 adds no noise


@dataclass(frozen=True, eq=False)
class EncodedClip:
    clip: Clip
    fps: float
    marks: Array  # by frame: the number of its event, or 0
    window_ends: list[int]  # the last frame of each window
    features: list[Tensor]  # in half precision, as an hour of them takes a gigabyte
    last_input: Array | None = None  # of the encoder, to serve as a golden input
    flows: list[Array] = field(default_factory=list)  # with image features: one for each window


def read_feature_file(clip: Clip, shape: tuple[int, ...]) -> EncodedClip:
    """A file is one window, and counts as one frame."""
    return EncodedClip(clip, 1.0, clip.marks(1), [0], [torch.from_numpy(clip.features(shape)).half()])


@torch.no_grad()
def encode_with_x3d(clip: Clip, x3d: X3D, settings: Settings) -> EncodedClip:
    """The features of the windows that a station would score. The first picture stands in for those before it."""
    sampled = SampledClip(clip, settings)
    features, window_ends, window = [], [], None
    pictures: list[Array] = []
    for count, (number, picture) in enumerate(sampled):
        pictures = [*pictures[1:], picture] if pictures else [picture] * settings.steps
        if count % settings.hop == 1:
            window = np.array(pictures)
            features.append(x3d(torch.from_numpy(window)[None].float())[0].half())
            window_ends.append(number)
    return EncodedClip(clip, sampled.fps, clip.marks(sampled.frames), window_ends, features, window)


@torch.no_grad()
def encode_pictures(clip: Clip, tokens: ImageTokens, settings: Settings) -> EncodedClip:
    """The features of every picture. A window ends at each but the first, which only shows what changed next."""
    sampled, flow = SampledClip(clip, settings), OpticalFlow()
    features, flows = [], []
    numbers: list[int] = []
    for (number, picture), augment in zip(sampled, _augmentations(clip), strict=False):
        features.append(tokens.encode(torch.from_numpy(augment(picture))[None]).half())
        gap_frames = number - numbers[-1] if numbers else 1
        flows.append(flow.measure(picture, gap_frames / sampled.fps / settings.step_s))
        numbers.append(number)
    return EncodedClip(clip, sampled.fps, clip.marks(sampled.frames), numbers[1:], features, picture, flows[1:])


def _augmentations(clip: Clip) -> Iterator[Callable[[Array], Array]]:
    """One for each picture, seeded by the clip's name."""
    rng = np.random.default_rng(zlib.crc32(os.fsencode(clip.path.name)))

    def augment(sharpening: float, gain: float, grey_noise: float, colour_noise: float, picture: Array) -> Array:
        plain = picture.astype(np.float32)
        sharpened = plain + sharpening * (plain - cv2.GaussianBlur(plain, (0, 0), 1))
        noise = grey_noise * rng.standard_normal((*plain.shape[:2], 1))
        noise = noise + colour_noise * rng.standard_normal(plain.shape)
        augmented: Array = gain * sharpened + noise
        return augmented.clip(0, 255).astype(np.float32)

    while True:
        sharpening = rng.uniform(-MAX_SHARPENING, MAX_SHARPENING)
        gain = rng.uniform(*GAIN_RANGE)
        grey_noise, colour_noise = rng.uniform(*NOISE_RANGE, 2).clip(0).tolist()
        yield from [partial(augment, sharpening, gain, grey_noise, colour_noise)] * PICTURES_PER_CAMERA
