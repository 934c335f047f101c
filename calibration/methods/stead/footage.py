"""The training clips as windows of features, each with its mark."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.methods.stead.check import Motion, Settings
from depthgate.models.methods.stead.image import ImageTokens
from depthgate.models.methods.stead.network import Jury, OnImages
from depthgate.models.methods.stead.x3d import X3D

from ...options import Options
from ...progress import Progress, counted
from ..training import one_thread_each, side_by_side
from .clips import Clip
from .sampled_clip import SampledClip
from .usual import looks_of, unseen_tokens

NORMAL, ANOMALOUS, SOMEWHERE, UNSURE = range(4)  # SOMEWHERE: in a clip that is anomalous as a whole
SAME_CAMERA = 20  # pictures


@dataclass(eq=False)
class Take:
    """One clip, filled in as it is encoded. Tensors are in half precision, as an hour of them takes a gigabyte."""

    clip: Clip
    fps: float = 1.0
    marks: Array = field(default_factory=lambda: np.zeros(1, int))  # by frame
    ends: list[int] = field(default_factory=list)  # the last frame of each window
    features: list[Tensor] = field(default_factory=list)
    motions: list[Array] = field(default_factory=list)
    pictures: Array = field(default_factory=lambda: np.zeros(1))  # the last that the encoder was given

    def kinds(self, settings: Settings) -> Array:
        """Normal if no event shows. An event's first and last frames often show too little of it to learn from."""
        if self.clip.marked_whole:
            return np.full(len(self.ends), SOMEWHERE)
        frames, kinds = round(settings.steps * settings.step_s * self.fps), []
        lengths = np.bincount(self.marks)
        for end in self.ends:
            marks = self.marks[max(end - frames, 0) : end + 1]
            enough = min(len(marks) / 2, lengths[marks.max()])
            kinds.append(NORMAL if not marks.any() else ANOMALOUS if np.count_nonzero(marks) >= enough else UNSURE)
        return np.array(kinds)


@dataclass(frozen=True, eq=False)
class Footage:
    takes: Sequence[Take]
    kinds: Array  # (M,)
    steps: Tensor  # (N, H, W, C)
    windows: Tensor  # (M, T), of places in `steps`
    graph: Callable[[Jury], nn.Module]  # the whole watch, given its end
    inputs: Callable[[int], tuple[Array, ...]]  # for that graph, to serve as golden ones; like those of a window

    @cached_property
    def take_of(self) -> Array:
        return np.repeat(np.arange(len(self.takes)), [len(take.ends) for take in self.takes])

    @cached_property
    def sides(self) -> tuple[Array, Array]:
        """Which windows to learn from as normal, and which as anomalous."""
        return _sides(self.kinds)

    def at(self, windows: Array) -> Tensor:
        """(n, T, H, W, C) float32."""
        return self.steps[self.windows[torch.from_numpy(windows)]].float()


def footage_of(clips: Sequence[Clip], settings: Settings, options: Options, progress: Progress) -> Footage:
    takes = [Take(clip) for clip in clips]
    if settings.features == "image":
        return _of_images(takes, settings, progress)
    if settings.features == "files":
        shape = clips[0].features().shape
        for take in counted(takes, "Reading features", progress):
            take.features, take.ends = [torch.from_numpy(take.clip.features(shape)).half()], [0]
            take.marks = take.clip.marks(1)
        return _of_whole_windows(takes, settings, lambda jury: jury, lambda take: take.clip.features())
    x3d = X3D().eval()
    x3d.load_file(Path(options.weights or ""))
    side_by_side([partial(_encode_x3d, take, x3d, settings) for take in takes], "Encoding clips", progress)
    return _of_whole_windows(takes, settings, lambda jury: nn.Sequential(x3d, jury), lambda take: take.pictures)


def _sides(kinds: Array) -> tuple[Array, Array]:
    return kinds == NORMAL, np.isin(kinds, (ANOMALOUS, SOMEWHERE))


def _kinds(takes: Sequence[Take], settings: Settings) -> Array:
    kinds = np.concatenate([take.kinds(settings) for take in takes])
    for found, what in zip(_sides(kinds), ("normal running", "an anomaly"), strict=True):
        if not found.any():
            raise InputError(f"{takes[0].clip.path.parent}: no window shows {what}; add longer clips of it")
    return kinds


def _of_whole_windows(
    takes: list[Take], settings: Settings, graph: Callable[[Jury], nn.Module], given: Callable[[Take], Array]
) -> Footage:
    steps, owners = torch.cat([one for take in takes for one in take.features]), [t for t in takes for _ in t.ends]
    if not all(one.isfinite().all() for one in torch.split(steps, 256)):
        raise InputError("X3D gives features that are not finite with these weights")
    for take in takes:
        take.features.clear()
    windows = torch.arange(len(steps)).reshape(-1, settings.steps)
    return Footage(takes, _kinds(takes, settings), steps, windows, graph, lambda window: (given(owners[window]),))


@torch.no_grad()
def _encode_x3d(take: Take, x3d: X3D, settings: Settings) -> None:
    reel = SampledClip(take.clip, settings)
    pictures: list[Array] = []
    for count, (number, picture) in enumerate(reel):
        pictures = [*pictures[1:], picture] if count else [picture] * settings.steps
        if count % settings.hop == 1:
            take.pictures = np.array(pictures)
            take.features.append(x3d(torch.from_numpy(take.pictures)[None].float())[0].half())
            take.ends.append(number)
    take.fps, take.marks = reel.fps, take.clip.marks(reel.frames)


def _cameras(clip: Clip) -> Iterator[Callable[[Array], Array]]:
    """For each picture, another camera's version of it. Clips are compressed, and a station's frames have grain."""
    rng = np.random.default_rng(zlib.crc32(os.fsencode(clip.path.name)))

    def retake(sharper: float, gain: float, grain: float, speckle: float, picture: Array) -> Array:
        plain = picture.astype(np.float32)
        noise = grain * rng.standard_normal((*plain.shape[:2], 1)) + speckle * rng.standard_normal(plain.shape)
        retaken: Array = gain * (plain + sharper * (plain - cv2.GaussianBlur(plain, (0, 0), 1))) + noise
        return retaken.clip(0, 255).astype(np.float32)

    while True:
        sharper, gain = rng.uniform(-0.8, 0.8), rng.uniform(0.92, 1.08)
        grain, speckle = rng.uniform(-1, 2.5, 2).clip(0).tolist()
        yield from [partial(retake, sharper, gain, grain, speckle)] * SAME_CAMERA


@torch.no_grad()
def _encode_images(take: Take, tokens: ImageTokens, settings: Settings) -> None:
    reel, motion, last = SampledClip(take.clip, settings), Motion(), -1
    for (number, picture), camera in zip(reel, _cameras(take.clip), strict=False):
        take.features.append(tokens.encode(torch.from_numpy(camera(picture))[None]).half())
        if last >= 0:  # the first picture is only what the second has changed from
            take.ends.append(number)
        take.motions.append(motion.to(picture, (number - last) / reel.fps / settings.step_s))
        take.pictures, last = picture, number
    take.fps, take.marks = reel.fps, take.clip.marks(reel.frames)


@torch.no_grad()
def _of_images(takes: list[Take], settings: Settings, progress: Progress) -> Footage:
    tokens = ImageTokens(settings, pretrained=True).eval()
    side_by_side([partial(_encode_images, take, tokens, settings) for take in takes], "Encoding clips", progress)
    kinds, counts = _kinds(takes, settings), [len(take.ends) for take in takes]
    motion = torch.from_numpy(np.concatenate([take.motions[1:] for take in takes]))
    with one_thread_each():
        before, looks = looks_of(tokens, [take.features for take in takes])
        steps = unseen_tokens(tokens, looks, before, motion, torch.from_numpy(kinds == NORMAL))
    for take in takes:
        take.features.clear()
    firsts, owners = np.repeat(np.cumsum(counts) - counts, counts), [take for take in takes for _ in take.ends]
    windows = np.maximum(np.arange(len(steps))[:, None] - np.arange(settings.steps)[::-1], firsts[:, None])

    def inputs(at: int) -> tuple[Array, ...]:
        return owners[at].pictures, motion[at].numpy(), before[at].numpy(), steps[windows[at, :-1]].float().numpy()

    return Footage(takes, kinds, steps, torch.from_numpy(windows), partial(OnImages, tokens), inputs)
