"""Fitting CFM. Each part is encoded once, and the mappings learn from pixels drawn from the cached tokens."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.cfm.check import SIGMA, CfmCheck, Settings, blurred
from depthgate.models.methods.cfm.network import Cfm, Head, Pair
from depthgate.models.methods.cfm.points import RUN, Cloud
from depthgate.models.methods.layers.mappings import Mapping
from depthgate.models.methods.pictures import BLOCKS
from depthgate.models.view import View

from ..fit import FitInput, Fitted
from ..training import descend, side_by_side
from .weights import DINO, patch_of, pretrained

SIDE, CENTRES, NEIGHBOURS, FLOOR_MM = 224, 1024, 128, 5.0  # the paper's
EPOCHS, BATCH, RATE = 50, 4, 1e-3  # and those of its code
MIN_STEPS = 200  # unless --epochs says otherwise; 50 epochs of five parts would leave the mappings unlearned
DRAWN = 64  # pixels from each part of a batch
ROOM = 1.03  # for more points than any good part had
SHARED_ROOM, MIN_SHARED = 1.5, 32  # and for more tokens in a run of pixels, as at the rim of a hole
MIN_PEAK = {"colour": 1e-4, "shape": 1e-4, "product": 1e-8, "lost": 0.15}  # for a term that good parts never raise


@dataclass(frozen=True, eq=False)
class Encoded:
    cloud: Cloud
    tokens: dict[int, Pair]  # by the number of blocks; each (1, tokens, width)

    def drawn(self, check: CfmCheck, blocks: int, rng: np.random.Generator) -> list[Tensor]:
        """The colour and the shape features of some pixels."""
        blends = check.blends(self.cloud, self.cloud.pixels[rng.integers(len(self.cloud.pixels), size=DRAWN)])
        bag = partial(torch.nn.functional.embedding_bag, mode="sum")
        return [
            bag(torch.tensor(blend.tokens).long(), tokens[0], per_sample_weights=torch.tensor(blend.weights))
            for blend, tokens in zip(blends, self.tokens[blocks], strict=True)
        ]


class CfmFit:
    def __init__(self, fit_input: FitInput, cuts: Collection[int] = ()) -> None:
        """A study also keeps the tokens at other `cuts` of the encoders."""
        self._fit_input, self._blocks = fit_input, BLOCKS[fit_input.options.size]
        self._cuts = sorted({self._blocks, *cuts})
        self.check = check_for(fit_input, self._cuts[-1])
        self._extractor = pretrained(self.check.settings, fit_input.options.weights, fit_input.earlier)
        self.encoded: dict[int, Encoded] = {}  # the parts that have points enough
        needs: list[list[int]] = []

        def keep(index: int, crop: Crop) -> None:
            if len((encoded := self.encode(crop)).cloud.pixels):
                self.encoded[index], pixels = encoded, self.check.places(encoded.cloud)[:, :2].astype(int)
                needs.append([blend.most_shared() for blend in self.check.blends(encoded.cloud, pixels)])

        side_by_side(
            [partial(keep, *each) for each in enumerate(fit_input.crops)], "Encoding parts", fit_input.progress
        )
        shared = tuple(max(round(SHARED_ROOM * most), MIN_SHARED) for most in np.max(needs, axis=0).tolist())
        self.check = replace(self.check, settings=replace(self.check.settings, shared=shared))

    @torch.no_grad()
    def encode(self, crop: Crop) -> Encoded:
        cloud = self.check.cloud(crop)
        inputs = batch_of(self.check.picture(crop), cloud.groups, cloud.centres)
        return Encoded(cloud, self._extractor(*inputs, self._cuts))

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """Score each fold's parts by a fit on all the others, and scale the terms by what those parts showed."""
        others = [np.setdiff1d(list(self.encoded), fold) for fold in folds]
        heads = [self.head(self._blocks) for _ in folds]
        self.teach([(head, self._blocks, parts) for head, parts in zip(heads, others, strict=True)], "Fitting")
        unseen: dict[int, tuple[CfmCheck, tuple[Array, ...]]] = {}

        @torch.no_grad()
        def score(check: CfmCheck, head: Head, index: int) -> None:
            places, *blends = check.mapped(self.encoded[index].cloud)
            errors = head(self.encoded[index].tokens[self._blocks], *batch_of(*blends))
            unseen[index] = check, (errors[0].numpy(), places)

        each = zip(map(self._covering, others), heads, folds, strict=True)
        jobs = [partial(score, check, head, at) for check, head, fold in each for at in fold if at in self.encoded]
        side_by_side(jobs, "Scoring unseen parts", self._fit_input.progress)
        peaks = [{name: term.max() for name, term in one.term_maps(own).items()} for one, own in unseen.values()]
        scales = {
            name: max(float(np.quantile([one[name] for one in peaks], 0.75)), least) for name, least in MIN_PEAK.items()
        }
        self.check = replace(self.check, settings=replace(self.check.settings, scales=scales))
        scores = np.full(len(self._fit_input.crops), np.nan)
        for index, (check, outputs) in unseen.items():
            scores[index] = replace(self.check, covered=check.covered).finish(outputs).score
        return scores

    def final(self, kept: Array) -> Fitted:
        parts, head = np.intersect1d(kept, list(self.encoded)), self.head(self._blocks)
        self.teach([(head, self._blocks, parts)], "Final fit")
        check = self._covering(parts)
        tables = {"outline": check.outline, "covered": check.covered}
        notes = _notes(check.settings, len(self._fit_input.crops) - len(self.encoded))
        return Fitted(check, asdict(check.settings), Cfm(self._extractor, head).eval(), tables, notes)

    def head(self, blocks: int, crossed: bool = True) -> Head:
        """All start alike, so that their errors come out on one scale."""
        torch.manual_seed(0)
        return Head(self._extractor.widths(blocks), crossed)

    def teach(self, pupils: Sequence[tuple[Head, int, Array]], stage: str) -> None:
        """Each head learns the tokens after its number of blocks, on its parts."""
        jobs = [
            partial(self._fit_mapping, *direction, blocks, parts)
            for head, blocks, parts in pupils
            for direction in head.directions()
        ]
        side_by_side(jobs, stage, self._fit_input.progress)

    def _fit_mapping(self, mapping: Mapping, given: int, predicted: int, blocks: int, parts: Array) -> None:
        rng, epochs, batches = np.random.default_rng(0), self._fit_input.options.epochs, math.ceil(len(parts) / BATCH)
        pool = [self.encoded[index] for index in parts if index in self.encoded]

        def drawn() -> tuple[Tensor, Tensor]:
            each = [pool[index].drawn(self.check, blocks, rng) for index in rng.integers(len(pool), size=BATCH)]
            return torch.cat([one[given] for one in each]), torch.cat([one[predicted] for one in each])

        # It starts from the mean feature, which would otherwise take most of the steps to learn.
        mapping.layers[-1].get_parameter("bias").data.copy_(drawn()[1].mean(0))
        steps = epochs * batches if epochs else max(EPOCHS * batches, MIN_STEPS)
        descend(mapping, lambda: -mapping.cosine(*drawn()).mean(), steps, RATE)

    def _covering(self, parts: Array) -> CfmCheck:
        """The check, expecting points wherever all these parts had them, short of an edge that may wander."""
        covers = (blurred(self.encoded[index].cloud.weights[1:-1, 1:-1].sum(2)) for index in parts)
        least = np.min(list(covers), axis=0)
        return replace(self.check, covered=cv2.erode(least, np.ones((2 * SIGMA + 1,) * 2, np.uint8)))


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
    patch, scale = patch_of(encoder, blocks), SIDE / math.sqrt(math.prod(cutter.size))
    width, height = (patch * max(round(side * scale / patch), 1) for side in cutter.size)
    outline = cv2.resize(cutter.outline.astype(np.float32), (width, height)) > 0.5
    sizes = (width, height), cutter.size, cutter.pixel
    settings = Settings(encoder, patch, blocks, *sizes, _floor_mm(view), CENTRES, NEIGHBOURS, least_points=0, runs=0)
    check = CfmCheck(settings, outline, np.zeros(outline.shape, np.float32))
    counts = np.array([np.count_nonzero(check.points(crop)[1]) for crop in fit_input.crops])
    least = max(NEIGHBOURS, int(np.median(counts)) // 4)
    tiles = view.tiles  # one sparse tile stops its whole frame
    if (sparse := np.sum(counts.reshape(-1, tiles).min(1) < least)) > len(counts) / tiles / 10:
        where = "a part" if tiles == 1 else "every tile of a frame"
        raise InputError(f"cfm needs {least} points of depth on {where}, and {sparse} of the good ones have fewer")
    runs = math.ceil(min(ROOM * counts.max(), outline.sum()) / RUN)
    return replace(check, settings=replace(settings, least_points=least, runs=runs))


def _floor_mm(view: View) -> float | None:
    """The paper's 5 mm would leave nothing of a low part. Where parts do not stand out by height, nothing goes."""
    return min(FLOOR_MM, view.cutter.top_mm / 4) if view.belt and view.belt.by == "height" else None


def _notes(settings: Settings, sparse: int) -> list[str]:
    floor = "all over the outline" if settings.floor_mm is None else f"over {settings.floor_mm:.1f} mm above the belt"
    notes = [f"cfm reads {settings.encoder} and Point-MAE, on points {floor}."]
    return notes + [f"It did not learn from {sparse} with too few points, and rejects such parts."] * bool(sparse)
