"""Fitting CFM. Each part is encoded once, and the mappings learn from pixels drawn from the cached tokens."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.cfm.check import BLUR_PX, CfmCheck, Settings, blurred
from depthgate.models.methods.cfm.network import Cfm, Head, Pair
from depthgate.models.methods.cfm.points import RUN_PX, Cloud
from depthgate.models.methods.layers.mappings import Mapping
from depthgate.models.methods.pictures import BLOCKS
from depthgate.models.view import View

from ..fit import FitInput, Fitted
from ..training import descend, each, side_by_side
from .weights import DINO, patch_of, pretrained

SIDE_PX, CENTRES, NEIGHBOURS, FLOOR_MM = 224, 1024, 128, 5.0  # the paper's
EPOCHS, BATCH, LEARNING_RATE = 50, 4, 1e-3  # and those of its code
MIN_STEPS = 200  # unless --epochs says otherwise; 50 epochs of five parts would leave the mappings unlearned
PIXELS_PER_PART = 64  # that are drawn for a batch
MAX_FLOOR_SHARE = 0.25  # of the part's height; the paper's floor would leave nothing of a low part

# The graph has fixed shapes, so it gets room beyond what any good part needed.
POINTS_ROOM = 1.03
TOKENS_ROOM, MIN_TOKENS_PER_RUN = 1.5, 32  # a run of pixels draws on more tokens at the rim of a hole
MIN_POINTS_SHARE = 0.25  # of a usual part's points; a part with fewer is rejected
MAX_SPARSE_SHARE = 0.1  # of the good parts that may have fewer, or calibration refuses

PEAK_QUANTILE = 0.75  # of the unseen parts' peaks, which is a term's scale
MIN_PEAK = {"colour": 1e-4, "shape": 1e-4, "product": 1e-8, "lost": 0.15}  # for a term that good parts never raise


@dataclass(frozen=True, eq=False)
class Encoded:
    cloud: Cloud
    tokens: dict[int, Pair]  # by the number of blocks; each (1, tokens, width)

    def draw_pixels(self, check: CfmCheck, blocks: int, rng: np.random.Generator) -> list[Tensor]:
        """The colour and the shape features of some random pixels."""
        pixels = self.cloud.pixels[rng.integers(len(self.cloud.pixels), size=PIXELS_PER_PART)]
        features = []
        for blend, tokens in zip(check.blends(self.cloud, pixels), self.tokens[blocks], strict=True):
            indices, weights = torch.tensor(blend.tokens).long(), torch.tensor(blend.weights)
            features.append(embedding_bag(indices, tokens[0], mode="sum", per_sample_weights=weights))
        return features


class TrainingJob(NamedTuple):
    head: Head
    blocks: int  # of the encoders, after which it reads the tokens
    parts: Array  # the indices of the crops that it learns from


class CfmFit:
    def __init__(self, fit_input: FitInput, cuts: Collection[int] = ()) -> None:
        """A study also keeps the tokens after other numbers of blocks, the `cuts`."""
        self._fit_input = fit_input
        self._blocks = BLOCKS[fit_input.options.size]
        self._cuts = sorted({self._blocks, *cuts})
        self.check = check_for(fit_input, self._cuts[-1])
        self._extractor = pretrained(self.check.settings, fit_input.options.weights, fit_input.earlier)
        encoded = each(self.encode, fit_input.crops, "Encoding parts", fit_input.progress)
        # By index, the parts that have points enough.
        self._encoded = {index: part for index, part in enumerate(encoded) if len(part.cloud.pixels)}
        self.check = replace(self.check, settings=replace(self.check.settings, shared=self._tokens_per_run()))

    @torch.no_grad()
    def encode(self, crop: Crop) -> Encoded:
        cloud = self.check.cloud(crop)
        inputs = batch_of(self.check.picture(crop), cloud.groups, cloud.centres)
        return Encoded(cloud, self._extractor(*inputs, self._cuts))

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """Score each fold's parts by a fit on all the others, and scale the terms by what those parts showed."""
        usable = list(self._encoded)
        jobs = [TrainingJob(self.new_head(self._blocks), self._blocks, np.setdiff1d(usable, fold)) for fold in folds]
        self.train(jobs, "Fitting")
        heads, checks = {}, {}
        for job, fold in zip(jobs, folds, strict=True):
            check = self._check_covering(job.parts)
            for index in np.intersect1d(fold, usable).tolist():
                heads[index], checks[index] = job.head, check

        def outputs_of(index: int) -> tuple[Array, ...]:
            places, *blends = self.check.mapped(self._encoded[index].cloud)
            errors = heads[index](self._encoded[index].tokens[self._blocks], *batch_of(*blends))
            return errors[0].numpy(), places

        outputs = each(outputs_of, checks, "Scoring unseen parts", self._fit_input.progress)
        scales = _scales(map(CfmCheck.term_maps, checks.values(), outputs))
        self.check = replace(self.check, settings=replace(self.check.settings, scales=scales))
        scores = np.full(len(self._fit_input.crops), np.nan)
        for (index, check), of_part in zip(checks.items(), outputs, strict=True):
            scores[index] = replace(check, settings=self.check.settings).finish(of_part).score
        return scores

    def final(self, kept: Array) -> Fitted:
        parts = np.intersect1d(kept, list(self._encoded))
        head = self.new_head(self._blocks)
        self.train([TrainingJob(head, self._blocks, parts)], "Final fit")
        check = self._check_covering(parts)
        tables = {"outline": check.outline, "covered": check.covered}
        notes = _notes(check.settings, sparse_parts=len(self._fit_input.crops) - len(self._encoded))
        return Fitted(check, asdict(check.settings), Cfm(self._extractor, head).eval(), tables, notes)

    def new_head(self, blocks: int, crossed: bool = True) -> Head:
        """All start alike, so that their errors come out on one scale."""
        torch.manual_seed(0)
        return Head(self._extractor.widths(blocks), crossed)

    def train(self, jobs: Sequence[TrainingJob], stage: str) -> None:
        """Both mappings of each head, side by side."""
        fits = [partial(self._fit_mapping, job, *direction) for job in jobs for direction in job.head.directions()]
        side_by_side(fits, stage, self._fit_input.progress)

    def _fit_mapping(self, job: TrainingJob, mapping: Mapping, given: int, predicted: int) -> None:
        rng = np.random.default_rng(0)
        parts = [self._encoded[index] for index in job.parts if index in self._encoded]

        def draw_batch() -> tuple[Tensor, Tensor]:
            indices = rng.integers(len(parts), size=BATCH)
            drawn = [parts[index].draw_pixels(self.check, job.blocks, rng) for index in indices]
            return torch.cat([pair[given] for pair in drawn]), torch.cat([pair[predicted] for pair in drawn])

        # It starts from the mean feature, which would otherwise take most of the steps to learn.
        _, targets = draw_batch()
        mapping.layers[-1].get_parameter("bias").data.copy_(targets.mean(0))
        epochs = self._fit_input.options.epochs
        batches = math.ceil(len(job.parts) / BATCH)
        steps = epochs * batches if epochs else max(EPOCHS * batches, MIN_STEPS)
        descend(mapping, lambda: -mapping.cosine(*draw_batch()).mean(), steps, LEARNING_RATE)

    def _tokens_per_run(self) -> tuple[int, ...]:
        """How many colour tokens, and how many centres, a run of pixels gets room for."""
        needs = []
        for part in self._encoded.values():
            pixels = self.check.places(part.cloud)[:, :2].astype(int)
            needs.append([blend.max_tokens_per_run() for blend in self.check.blends(part.cloud, pixels)])
        return tuple(max(round(TOKENS_ROOM * need), MIN_TOKENS_PER_RUN) for need in np.max(needs, axis=0).tolist())

    def _check_covering(self, parts: Array) -> CfmCheck:
        """The check, expecting points wherever all these parts had them, short of an edge that may wander."""
        has_point = (self._encoded[index].cloud.weights[1:-1, 1:-1].sum(2) for index in parts)
        least = np.min([blurred(picture) for picture in has_point], axis=0)
        side = 2 * BLUR_PX + 1
        return replace(self.check, covered=cv2.erode(least, np.ones((side, side), np.uint8)))


fit_for = CfmFit


def batch_of(*arrays: Array) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(array)[None] for array in arrays)


def check_for(fit_input: FitInput, blocks: int) -> CfmCheck:
    """The paper's number of pixels in the crop's proportions, with room to map as many as good parts have."""
    view, cutter = fit_input.view, fit_input.view.cutter
    if not (view.uses_colour and view.uses_depth):
        lacking = "depth" if view.uses_colour else "colour"
        raise InputError(f"cfm needs both colour and depth, and these frames have no {lacking}; use the default method")
    encoder = (fit_input.options.encoder or DINO).strip().removeprefix("timm/")
    patch = patch_of(encoder, blocks)
    scale = SIDE_PX / math.sqrt(math.prod(cutter.size))
    width, height = (patch * max(round(side * scale / patch), 1) for side in cutter.size)
    outline = cv2.resize(cutter.outline.astype(np.float32), (width, height)) > 0.5
    settings = Settings(
        encoder=encoder,
        patch=patch,
        blocks=blocks,
        size=(width, height),
        crop_size=cutter.size,
        pixel_mm=cutter.pixel,
        floor_mm=_floor_mm(view),
        centres=CENTRES,
        neighbours=NEIGHBOURS,
        least_points=0,
        runs=0,
    )
    check = CfmCheck(settings, outline, covered=np.zeros(outline.shape, np.float32))
    counts = np.array([np.count_nonzero(check.points(crop)[1]) for crop in fit_input.crops])
    least_points = max(NEIGHBOURS, int(MIN_POINTS_SHARE * np.median(counts)))
    _refuse_sparse_parts(counts, least_points, view.tiles)
    runs = math.ceil(min(POINTS_ROOM * counts.max(), outline.sum()) / RUN_PX)
    return replace(check, settings=replace(settings, least_points=least_points, runs=runs))


def _refuse_sparse_parts(counts: Array, least_points: int, tiles: int) -> None:
    by_part = counts.reshape(-1, tiles).min(1)  # one sparse tile stops its whole frame
    sparse = np.sum(by_part < least_points)
    if sparse > MAX_SPARSE_SHARE * len(by_part):
        where = "a part" if tiles == 1 else "every tile of a frame"
        needs = f"cfm needs {least_points} points of depth on {where}"
        raise InputError(f"{needs}, and {sparse} of the good ones have fewer")


def _floor_mm(view: View) -> float | None:
    """The height under which points are background. None where parts do not stand out by height."""
    if view.belt and view.belt.by == "height":
        return min(FLOOR_MM, MAX_FLOOR_SHARE * view.cutter.top_mm)
    return None


def _scales(term_maps: Iterable[dict[str, Array]]) -> dict[str, float]:
    """Each term's usual peak, from its map on each unseen part."""
    peaks = [{name: term.max() for name, term in maps.items()} for maps in term_maps]
    return {
        name: max(float(np.quantile([of_part[name] for of_part in peaks], PEAK_QUANTILE)), least)
        for name, least in MIN_PEAK.items()
    }


def _notes(settings: Settings, sparse_parts: int) -> list[str]:
    floor = "all over the outline" if settings.floor_mm is None else f"over {settings.floor_mm:.1f} mm above the belt"
    notes = [f"cfm reads {settings.encoder} and Point-MAE, on points {floor}."]
    if sparse_parts:
        notes.append(f"It did not learn from {sparse_parts} with too few points, and rejects such parts.")
    return notes
