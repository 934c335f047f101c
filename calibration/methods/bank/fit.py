"""Fitting the memory bank: describe each part once, and pick a coreset of the patches."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError, first_line
from depthgate.models.methods.bank.check import BankCheck, Settings
from depthgate.models.methods.bank.features import PATCH, features_for
from depthgate.models.methods.bank.network import PRETRAINED, SUPPORT, Bank, BankGraph

from ...view import evenly
from ..fit import FitInput, Fitted
from ..training import farthest_first, one_thread_each, seeded, side_by_side

SIDE, MAX_SHRINK = 224, 0.8  # the paper's pixels; a crop that is far larger has fine marks to show
SHARE, MAX_ENTRIES = 0.1, 16_384  # of the patches; the limit bounds the time of an inspection
MIN_ENTRIES = 16 * SUPPORT
POOL_PATCHES, POOL_BYTES = 1 << 18, 640 << 20  # what a fit holds, however many parts there are
SKETCH = 64  # the width of the random projection in which the coreset is picked
SAMPLE_PARTS, SAMPLE_PATCHES = 12, 4096  # that set the features' scales
MIN_MISSING = 0.2  # of a patch, as its unit where good parts miss less than that
USUAL_SCORE = 1.5
MIN_PEAK = 0.1  # in those units, as repeated frames have no distance to scale by
MAX_LEVEL = 0.8  # of the usual peak


class BankFit:
    def __init__(self, fit_input: FitInput) -> None:
        self._crops, self._progress = fit_input.crops, fit_input.progress
        self.check = _check_for(fit_input)
        settings, count = self.check.settings, len(fit_input.crops)
        self._graph = _pretrained(settings, self.check.patches)
        width = sum(settings.widths.values())
        each = max(min(settings.patches, min(POOL_PATCHES, POOL_BYTES // (2 * width)) // count), 1)
        self._pool = torch.empty(count, each, width, dtype=torch.half)
        self._sketches = torch.empty(count, each, min(width, SKETCH))
        sampled = evenly(list(range(count)), SAMPLE_PARTS)
        jobs = [partial(self._described, index) for index in sampled]
        self._sample = dict(zip(sampled, side_by_side(jobs, "Scaling features", self._progress), strict=True))
        with one_thread_each():
            _scale(self._graph.bank, settings, torch.stack([self._sample[index] for index in sampled]))
            self._projection = torch.linalg.qr(torch.randn(width, min(width, SKETCH), generator=seeded())).Q
        side_by_side([partial(self._keep, index) for index in range(count)], "Encoding parts", self._progress)

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """Each fold is scored by a coreset of the others. Dropping its entries from one coreset would leave gaps."""
        picks = self._coresets([np.setdiff1d(np.arange(len(self._crops)), fold) for fold in folds], "Fitting")
        outputs: dict[int, tuple[Array, ...]] = {}
        bank = deepcopy(self._graph.bank)

        def score(index: int) -> None:
            whole = self._pool.shape[1] == self.check.settings.patches
            patches = self._pool[index].float() if whole else bank.standard(self._described(index))
            outputs[index] = tuple(output[0].numpy() for output in bank(patches[None]))

        for number, (fold, picked) in enumerate(zip(folds, picks, strict=True), 1):
            with one_thread_each():
                bank.hold(self._pool.flatten(0, 1)[picked])
            stage = f"Scoring unseen parts, {number} of {len(folds)}"
            side_by_side([partial(score, int(index)) for index in fold], stage, self._progress)
        self._set_scale(list(outputs.values()))
        return np.array([self.check.finish(outputs[index]).score for index in range(len(outputs))])

    def final(self, kept: Array) -> Fitted:
        [picked] = self._coresets([kept], "Final fit")
        with one_thread_each():
            self._graph.bank.hold(self._pool.flatten(0, 1)[picked])
        settings = self.check.settings
        note = (
            f"The bank holds {settings.entries} of {len(kept) * settings.patches} patches, described by "
            f"{'+'.join(settings.features)} at {settings.size[0]}x{settings.size[1]} pixels."
        )
        return Fitted(self.check, asdict(settings), self._graph, notes=[note])

    def _described(self, index: int) -> Tensor:
        inputs = (torch.from_numpy(one)[None] for one in self.check.prepare(self._crops[index]))
        return self._graph.extractor.forward(*inputs)[0]

    def _keep(self, index: int) -> None:
        """Where the pool cannot hold every patch, each part gives a coreset of its own."""
        patches = self._sample.pop(index) if index in self._sample else self._described(index)
        patches = self._graph.bank.standard(patches)
        sketches, each = patches @ self._projection, self._pool.shape[1]
        picked = farthest_first(sketches, each) if each < len(patches) else slice(None)
        self._pool[index], self._sketches[index] = patches[picked], sketches[picked]

    def _coresets(self, sets: Sequence[Array], stage: str) -> list[Tensor]:
        """For each set of parts, its entries' places in the pool. All are of one size, so that they score alike."""

        def pick(parts: Tensor) -> Tensor:
            each = self._pool.shape[1]
            picked = farthest_first(self._sketches[parts].flatten(0, 1), self.check.settings.entries)
            return parts[picked // each] * each + picked % each

        return side_by_side([partial(pick, torch.from_numpy(parts)) for parts in sets], stage, self._progress)

    def _set_scale(self, unseen: Sequence[tuple[Array, ...]]) -> None:
        """Count distances from their usual level, which gives the scores the tail that the threshold expects."""
        plain = replace(self.check, settings=replace(self.check.settings, level=0.0, gain=1.0))
        peak = max(float(np.median([plain.finish(own).score for own in unseen])), MIN_PEAK)
        usual = float(np.median([np.median(distances) * weight[0] for distances, _, weight in unseen]))
        level = min(usual, MAX_LEVEL * peak)
        settings = replace(plain.settings, level=level, gain=USUAL_SCORE / (peak - level))
        self.check = replace(self.check, settings=settings)


fit_for = BankFit


def _check_for(fit_input: FitInput) -> BankCheck:
    view, cutter = fit_input.view, fit_input.view.cutter
    features = features_for(fit_input.options.features, view.uses_colour, view.uses_depth)
    scale = 1 if fit_input.options.resolution else np.clip(SIDE / math.sqrt(math.prod(cutter.size)), MAX_SHRINK, 1)
    width, height = (16 * max(round(side * scale / 16), 2) for side in cutter.size)
    grid = width // PATCH, height // PATCH
    patches = np.flatnonzero(cv2.resize(cutter.outline.astype(np.float32), grid, interpolation=cv2.INTER_AREA) > 0.1)
    entries = min(max(round(SHARE * len(patches) * len(fit_input.crops)), MIN_ENTRIES), MAX_ENTRIES)
    pixel_mm = cutter.pixel * math.sqrt(math.prod(cutter.size) / (width * height))
    low_mm, high_mm = _height_range(fit_input) if view.uses_depth else (0.0, 1.0)
    settings = Settings(features, cutter.size, (width, height), pixel_mm, low_mm, high_mm, len(patches), entries)
    return BankCheck(settings, patches)


def _height_range(fit_input: FitInput) -> tuple[float, float]:
    """That of good parts, with room for a bump above and a dent below."""
    cutter = fit_input.view.cutter
    heights = (np.asarray(crop.shape)[cutter.outline, 0] for crop in evenly(list(fit_input.crops), SAMPLE_PARTS))
    low, high = np.median([np.quantile(own, [0.002, 0.998]) for own in heights], axis=0).tolist()
    room = max((high - low) / 4, 10 * cutter.noise_mm)
    return low - room, high + room


def _pretrained(settings: Settings, patches: Array) -> BankGraph:
    with one_thread_each():
        graph = BankGraph(settings).eval().requires_grad_(False)
        graph.extractor.picked.copy_(torch.from_numpy(patches))
        try:
            if settings.deep:
                graph.extractor.backbone.load_pretrained()
        except (OSError, RuntimeError) as error:
            cause = first_line(error)
            raise InputError(f"{settings.deep[0]} needs timm/{PRETRAINED} from huggingface.co once: {cause}") from None
    return graph


def _scale(bank: Bank, settings: Settings, sample: Tensor) -> None:
    """From (parts, patches, columns): give each feature the same say, and find the directions to search along."""
    sample = sample[:, torch.randperm(sample.shape[1], generator=seeded())[: SAMPLE_PATCHES // len(sample)]]
    bank.middle.copy_(sample.mean((0, 1)))
    widths = list(settings.widths.values())
    columns, units = torch.split(sample, widths, 2), torch.split(bank.unit, widths)
    for name, own, unit in zip(settings.widths, columns, units, strict=True):
        unit.fill_(max(_usual_gap(own), MIN_MISSING if name == "missing" else 1e-3))
    patches = bank.standard(sample).flatten(0, 1)
    bank.directions.copy_(torch.linalg.eigh(patches.T @ patches).eigenvectors[:, -bank.directions.shape[1] :])


def _usual_gap(sample: Tensor) -> float:
    """How far a usual part's oddest patch lies from other parts. In this unit a noisy feature drowns no other."""
    centred = sample - sample.mean((0, 1))
    half = len(sample) // 2
    gaps = torch.cdist(centred[:half].flatten(0, 1), centred[half:].flatten(0, 1)).amin(1).reshape(half, -1)
    # Repeated frames have no gap, and half precision cannot tell one that is a small part of the whole spread.
    return max(float(gaps.amax(1).median()), 0.1 * float(centred.square().sum(2).mean().sqrt()))
