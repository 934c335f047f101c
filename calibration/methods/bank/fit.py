"""Fitting the memory bank: describe each part once, and pick a coreset of the patches."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError, first_line
from depthgate.models.methods.bank.check import BankCheck, Settings
from depthgate.models.methods.bank.features import PATCH_PX, features_for
from depthgate.models.methods.bank.network import PRETRAINED, SUPPORT, Bank, BankGraph

from ...view import evenly
from ..fit import FitInput, Fitted
from ..training import each, farthest_first, one_thread_each, seeded

SIDE_PX = 224  # of the paper's pictures
MIN_SCALE = 0.8  # a crop that is far larger than that has fine marks to show, so it shrinks no further
SIZE_MULTIPLE_PX = 16  # the stride of the backbone's third stage
MIN_PATCH_SHARE = 0.1  # of a patch that lies on the part, for it to be described
CORESET_SHARE, MAX_ENTRIES = 0.1, 16_384  # of the patches; the limit bounds the time of an inspection
MIN_ENTRIES = 16 * SUPPORT
POOL_PATCHES, POOL_BYTES = 1 << 18, 640 << 20  # what a fit holds, however many parts there are
PROJECTION_WIDTH = 64  # of the random projection in which the coreset is picked

# The scales of the features.
SAMPLE_PARTS, SAMPLE_PATCHES = 12, 4096  # that they are taken from
MIN_UNIT, MIN_MISSING_UNIT = 1e-3, 0.2  # the second is a share of a patch, for good parts that miss no depth
MIN_UNIT_SHARE = 0.1  # of a feature's whole spread: repeated frames have no gap, and half precision cannot tell less
HEIGHT_QUANTILES = 0.002, 0.998  # of a good part, which leave out specks
HEIGHT_ROOM_SHARE, HEIGHT_ROOM_NOISES = 0.25, 10  # above and below them: of their range, or in the depth's noise

# The scale of the scores.
USUAL_SCORE = 1.5
MIN_PEAK = 0.1  # in the features' units, as repeated frames have no distance to scale by
MAX_LEVEL_SHARE = 0.8  # of the usual peak


class BankFit:
    """The pool holds the standardised patches of every part, or of each a coreset. Banks are picked from the pool."""

    def __init__(self, fit_input: FitInput) -> None:
        self._crops = fit_input.crops
        self._progress = fit_input.progress
        self.check = _check_for(fit_input)
        settings = self.check.settings
        self._graph = _pretrained(settings, self.check.patches)

        parts = len(self._crops)
        width = sum(settings.widths.values())
        key_width = min(width, PROJECTION_WIDTH)
        pool_patches = min(POOL_PATCHES, POOL_BYTES // (2 * width))
        self._per_part = max(min(settings.patches, pool_patches // parts), 1)
        self._pool = torch.empty(parts, self._per_part, width, dtype=torch.half)
        self._projected = torch.empty(parts, self._per_part, key_width)

        sampled = evenly(range(parts), SAMPLE_PARTS)
        described = each(self._describe, sampled, "Scaling features", self._progress)
        with one_thread_each():
            _fit_scales(self._graph.bank, settings, torch.stack(described))
            self._projection = torch.linalg.qr(torch.randn(width, key_width, generator=seeded())).Q
        self._described_already = dict(zip(sampled, described, strict=True))
        del described  # so that each is freed as it goes into the pool
        each(self._add_to_pool, range(parts), "Encoding parts", self._progress)

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """Each fold is scored by a coreset of the others. Dropping its entries from one coreset would leave gaps."""
        others = [np.setdiff1d(np.arange(len(self._crops)), fold) for fold in folds]
        coresets = each(self._coreset, others, "Fitting", self._progress)
        bank = deepcopy(self._graph.bank)
        pool_holds_all = self._per_part == self.check.settings.patches

        def outputs_of(index: int) -> tuple[Array, ...]:
            patches = self._pool[index].float() if pool_holds_all else bank.standard(self._describe(index))
            return tuple(output[0].numpy() for output in bank(patches[None]))

        outputs: dict[int, tuple[Array, ...]] = {}
        for number, (fold, coreset) in enumerate(zip(folds, coresets, strict=True), 1):
            self._fill(bank, coreset)
            stage = f"Scoring unseen parts, {number} of {len(folds)}"
            outputs.update(zip(fold.tolist(), each(outputs_of, fold.tolist(), stage, self._progress), strict=True))
        self._set_scale(list(outputs.values()))
        return np.array([self.check.finish(outputs[index]).score for index in range(len(outputs))])

    def final(self, kept: Array) -> Fitted:
        [coreset] = each(self._coreset, [kept], "Final fit", self._progress)
        self._fill(self._graph.bank, coreset)
        settings = self.check.settings
        note = (
            f"The bank holds {settings.entries} of {len(kept) * settings.patches} patches, described by "
            f"{'+'.join(settings.features)} at {settings.size[0]}x{settings.size[1]} pixels."
        )
        return Fitted(self.check, asdict(settings), self._graph, notes=[note])

    def _describe(self, index: int) -> Tensor:
        """(patches, columns), not yet standardised."""
        inputs = (torch.from_numpy(array)[None] for array in self.check.prepare(self._crops[index]))
        return self._graph.extractor.forward(*inputs)[0]

    def _add_to_pool(self, index: int) -> None:
        """Where the pool cannot hold every patch, each part gives a coreset of its own."""
        patches = self._described_already.pop(index) if index in self._described_already else self._describe(index)
        patches = self._graph.bank.standard(patches)
        projected = patches @ self._projection
        picked = farthest_first(projected, self._per_part) if self._per_part < len(patches) else slice(None)
        self._pool[index] = patches[picked]
        self._projected[index] = projected[picked]

    def _coreset(self, indices: Array) -> Tensor:
        """The places in the pool of a bank's entries. Every bank is of one size, so that all score alike."""
        parts = torch.from_numpy(indices)
        picked = farthest_first(self._projected[parts].flatten(0, 1), self.check.settings.entries)
        return parts[picked // self._per_part] * self._per_part + picked % self._per_part

    def _fill(self, bank: Bank, coreset: Tensor) -> None:
        with one_thread_each():
            bank.set_entries(self._pool.flatten(0, 1)[coreset])

    def _set_scale(self, unseen: Sequence[tuple[Array, ...]]) -> None:
        """Count distances from their usual level, which gives the scores the tail that the threshold expects."""
        unscaled = replace(self.check, settings=replace(self.check.settings, level=0.0, gain=1.0))
        peak = max(float(np.median([unscaled.finish(outputs).score for outputs in unseen])), MIN_PEAK)
        usual = float(np.median([np.median(distances) * weight[0] for distances, _, weight in unseen]))
        level = min(usual, MAX_LEVEL_SHARE * peak)
        settings = replace(unscaled.settings, level=level, gain=USUAL_SCORE / (peak - level))
        self.check = replace(self.check, settings=settings)


fit_for = BankFit


def _check_for(fit_input: FitInput) -> BankCheck:
    view, cutter = fit_input.view, fit_input.view.cutter
    features = features_for(fit_input.options.features, view.uses_colour, view.uses_depth)
    crop_px = math.prod(cutter.size)
    scale = 1 if fit_input.options.resolution else np.clip(SIDE_PX / math.sqrt(crop_px), MIN_SCALE, 1)
    width, height = (SIZE_MULTIPLE_PX * max(round(side * scale / SIZE_MULTIPLE_PX), 2) for side in cutter.size)
    grid = width // PATCH_PX, height // PATCH_PX
    shares_on_part = cv2.resize(cutter.outline.astype(np.float32), grid, interpolation=cv2.INTER_AREA)
    patches = np.flatnonzero(shares_on_part > MIN_PATCH_SHARE)
    entries = round(CORESET_SHARE * len(patches) * len(fit_input.crops))
    low_mm, high_mm = _height_range_mm(fit_input) if view.uses_depth else (0.0, 1.0)
    settings = Settings(
        features=features,
        crop=cutter.size,
        size=(width, height),
        pixel_mm=cutter.pixel * math.sqrt(crop_px / (width * height)),
        low_mm=low_mm,
        high_mm=high_mm,
        patches=len(patches),
        entries=min(max(entries, MIN_ENTRIES), MAX_ENTRIES),
    )
    return BankCheck(settings, patches)


def _height_range_mm(fit_input: FitInput) -> tuple[float, float]:
    """That of good parts, with room for a bump above and a dent below."""
    cutter = fit_input.view.cutter
    by_part = (np.asarray(crop.shape)[cutter.outline, 0] for crop in evenly(fit_input.crops, SAMPLE_PARTS))
    low, high = np.median([np.quantile(heights, HEIGHT_QUANTILES) for heights in by_part], axis=0).tolist()
    room = max(HEIGHT_ROOM_SHARE * (high - low), HEIGHT_ROOM_NOISES * cutter.noise_mm)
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


def _fit_scales(bank: Bank, settings: Settings, sample: Tensor) -> None:
    """From (parts, patches, columns): give each feature the same weight, and find the directions to search along."""
    picked = torch.randperm(sample.shape[1], generator=seeded())[: SAMPLE_PATCHES // len(sample)]
    sample = sample[:, picked]
    bank.middle.copy_(sample.mean((0, 1)))
    widths = list(settings.widths.values())
    by_feature = zip(settings.widths, torch.split(sample, widths, 2), torch.split(bank.unit, widths), strict=True)
    for name, columns, unit in by_feature:
        unit.fill_(max(_usual_gap(columns), MIN_MISSING_UNIT if name == "missing" else MIN_UNIT))
    patches = bank.standard(sample).flatten(0, 1)
    principal_axes = torch.linalg.eigh(patches.T @ patches).eigenvectors  # in rising order
    bank.directions.copy_(principal_axes[:, -bank.directions.shape[1] :])


def _usual_gap(sample: Tensor) -> float:
    """How far a usual part's oddest patch lies from other parts. In this unit a noisy feature drowns no other."""
    centred = sample - sample.mean((0, 1))
    half = len(sample) // 2
    gaps = torch.cdist(centred[:half].flatten(0, 1), centred[half:].flatten(0, 1)).amin(1)
    widest_by_part = gaps.reshape(half, -1).amax(1)
    spread = centred.square().sum(2).mean().sqrt()
    return max(float(widest_by_part.median()), MIN_UNIT_SHARE * float(spread))
