"""The training clips as windows of features, each marked as normal or anomalous."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.methods.stead.check import Settings
from depthgate.models.methods.stead.image import ImageTokens
from depthgate.models.methods.stead.network import Ensemble, ImageWatch
from depthgate.models.methods.stead.x3d import X3D

from ...options import Options
from ...progress import Progress, counted
from ..training import one_thread_each, side_by_side
from .baseline import STEPS_AT_ONCE, cross_fitted_tokens, fit_appearance
from .clips import Clip
from .encoding import EncodedClip, encode_pictures, encode_with_x3d, read_feature_file


@dataclass(frozen=True, eq=False)
class Windows:
    """A window that shows only a little of an event is neither normal nor anomalous, and is not learned from."""

    clips: Sequence[EncodedClip]
    is_normal: Array  # (M,) bool
    is_anomalous: Array  # (M,) bool
    steps: Tensor  # (N, H, W, C)
    step_indices: Tensor  # (M, T): each window's places in `steps`
    graph_with: Callable[[Ensemble], nn.Module]  # the whole watch, given its ensemble
    golden_inputs: Callable[[int], tuple[Array, ...]]  # inputs for that graph, like those of one window

    def __len__(self) -> int:
        return len(self.step_indices)

    @cached_property
    def clip_of(self) -> Array:
        """(M,) the index of each window's clip."""
        return _clip_of_each_window(self.clips)

    def features(self, windows: Array) -> Tensor:
        """(n, T, H, W, C) float32."""
        return self.steps[self.step_indices[torch.from_numpy(windows)]].float()


def windows_of(clips: Sequence[Clip], settings: Settings, options: Options, progress: Progress) -> Windows:
    if settings.features == "image":
        return _of_images(clips, settings, progress)
    if settings.features == "x3d":
        return _of_x3d(clips, settings, Path(options.weights or ""), progress)
    shape = clips[0].features().shape
    encoded = [read_feature_file(clip, shape) for clip in counted(clips, "Reading features", progress)]
    return _of_whole_windows(encoded, settings, lambda ensemble: ensemble, lambda source: source.clip.features())


def _of_x3d(clips: Sequence[Clip], settings: Settings, weights: Path, progress: Progress) -> Windows:
    x3d = X3D().eval()
    x3d.load_file(weights)
    jobs = [partial(encode_with_x3d, clip, x3d, settings) for clip in clips]
    encoded = side_by_side(jobs, "Encoding clips", progress)
    return _of_whole_windows(encoded, settings, partial(nn.Sequential, x3d), _last_input)


def _of_whole_windows(
    clips: list[EncodedClip],
    settings: Settings,
    graph_with: Callable[[Ensemble], nn.Module],
    input_of: Callable[[EncodedClip], Array],
) -> Windows:
    """Where each window was encoded by itself, and shares no step with another."""
    steps = torch.cat([window for clip in clips for window in clip.features])
    if not all(piece.isfinite().all() for piece in torch.split(steps, STEPS_AT_ONCE)):
        raise InputError("X3D gives features that are not finite with these weights")
    _free_features(clips)
    step_indices = torch.arange(len(steps)).reshape(-1, settings.steps)
    clip_of = _clip_of_each_window(clips)

    def golden_inputs(window: int) -> tuple[Array, ...]:
        return (input_of(clips[clip_of[window]]),)

    return Windows(clips, *_mark_windows(clips, settings), steps, step_indices, graph_with, golden_inputs)


@torch.no_grad()
def _of_images(sources: Sequence[Clip], settings: Settings, progress: Progress) -> Windows:
    """A window ends at every step, and shares its other steps with the windows before it."""
    tokens = ImageTokens(settings, pretrained=True).eval()
    jobs = [partial(encode_pictures, clip, tokens, settings) for clip in sources]
    clips = side_by_side(jobs, "Encoding clips", progress)
    is_normal, is_anomalous = _mark_windows(clips, settings)
    flow = torch.from_numpy(np.concatenate([clip.flows for clip in clips]))
    with one_thread_each():
        previous, appearance = fit_appearance(tokens, [clip.features for clip in clips])
        steps = cross_fitted_tokens(tokens, appearance, previous, flow, torch.from_numpy(is_normal))
    _free_features(clips)

    clip_of = _clip_of_each_window(clips)
    first_of_clip = np.searchsorted(clip_of, clip_of)
    step_indices = np.arange(len(steps))[:, None] - np.arange(settings.steps)[::-1]
    step_indices = np.maximum(step_indices, first_of_clip[:, None])  # the first step stands in for those before it

    def golden_inputs(window: int) -> tuple[Array, ...]:
        past = steps[step_indices[window, :-1]].float()
        return _last_input(clips[clip_of[window]]), flow[window].numpy(), previous[window].numpy(), past.numpy()

    graph_with = partial(ImageWatch, tokens)
    return Windows(clips, is_normal, is_anomalous, steps, torch.from_numpy(step_indices), graph_with, golden_inputs)


def _mark_windows(clips: Sequence[EncodedClip], settings: Settings) -> tuple[Array, Array]:
    """Which windows are normal, and which anomalous. There must be some of each."""
    marked = [_mark_window(clip, end, settings) for clip in clips for end in clip.window_ends]
    is_normal, is_anomalous = np.array(marked).T
    for found, what in ((is_normal, "normal running"), (is_anomalous, "an anomaly")):
        if not found.any():
            raise InputError(f"{clips[0].clip.path.parent}: no window shows {what}; add longer clips of it")
    return is_normal, is_anomalous


def _mark_window(clip: EncodedClip, end: int, settings: Settings) -> tuple[bool, bool]:
    """Normal if no event shows. Anomalous if events fill half of the window, or if it holds a whole one."""
    frames = round(settings.steps * settings.step_s * clip.fps)
    marks = clip.marks[max(end - frames, 0) : end + 1]
    if not marks.any():
        return True, False
    event_frames = int(np.count_nonzero(clip.marks == marks.max()))
    return False, bool(np.count_nonzero(marks) >= min(len(marks) / 2, event_frames))


def _clip_of_each_window(clips: Sequence[EncodedClip]) -> Array:
    return np.repeat(np.arange(len(clips)), [len(clip.window_ends) for clip in clips])


def _last_input(clip: EncodedClip) -> Array:
    assert clip.last_input is not None
    return clip.last_input


def _free_features(clips: Sequence[EncodedClip]) -> None:
    for clip in clips:
        clip.features.clear()
