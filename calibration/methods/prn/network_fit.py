"""Fitting the network: encode good parts, find prototypes, encode a pool of defects, train, scale the scores."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, zip_longest
from typing import cast

import numpy as np
from torch import Tensor, nn

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.prn.check import CELL_PX, PrnCheck
from depthgate.models.methods.prn.features import Encoded, Residuals
from depthgate.models.methods.prn.network import Prn

from ...view import evenly
from ..copies import turned_copies
from ..crossmodal.fit import CrossmodalFit
from ..fit import FitInput
from ..training import each, one_thread_each, scale_of
from .encoding import PartEncoder, Reference
from .plan import TrainingPlan
from .prototypes import fit_narrowing, fit_residuals
from .real import MaskedCrop
from .synthetic import MOVES, DefectSynthesiser
from .training import TrainingSample, train

MAX_GOOD_CROPS = 240  # of the usual size, that prototypes are found from; large crops get down to half as many
NARROWING_PARTS, MIN_NARROWING_PARTS = 48, 8  # that the principal components are taken from
MOVE_TEST_PARTS = 6
MAX_HARMLESS_RATIO = 1.1  # how many times farther from the prototypes a move may take good parts
MIN_PEAK = 0.03  # over the usual level: a term that good parts never raise still needs a scale


class NetworkFit:
    """One network is trained, and a third or more of the good parts are kept from it to set the threshold."""

    def __init__(self, fit_input: FitInput, plan: TrainingPlan, detector: CrossmodalFit) -> None:
        """`detector` has been fitted to the folds."""
        self._plan = plan
        self._detector = detector
        self._crops = fit_input.crops
        self._progress = fit_input.progress
        self._cutter = fit_input.view.cutter
        on_part = np.ascontiguousarray(self._cutter.outline[::CELL_PX, ::CELL_PX])
        self.check = PrnCheck(plan.settings, on_part, detector.check)
        self.notes: list[str] = []
        self._encoder = PartEncoder.pretrained(plan.settings, detector)
        self._good: list[tuple[int, list[Tensor]]] = []  # the index of a crop, and its features at each scale
        self._reference_for: dict[int, Reference] = {}  # by crop

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """NaN for the crops that the network trains on."""
        held_out_folds = 1 if len(folds) == 3 else 2
        unseen = np.sort(np.concatenate(folds[:held_out_folds])).tolist()
        training = np.sort(np.concatenate(folds[held_out_folds:])).tolist()
        self._fit_narrowing(training)
        self._encode_good(folds)
        self._reference_for = self._references(folds)
        self._train(training)

        def outputs_of(index: int) -> tuple[Array, ...]:
            return self._encoder.outputs(self._encoder.part(self._crops[index], index), self._reference_for[index])

        outputs = each(outputs_of, unseen, "Scoring unseen parts", self._progress)
        self.check = replace(self.check, settings=replace(self.check.settings, scales=self._scales(outputs)))
        scores = np.full(len(self._crops), np.nan)
        scores[unseen] = [self.check.finish(of_part).score for of_part in outputs]
        return scores

    def score(self, crop: Crop, index: int) -> float:
        """By the prototypes and the detector that did not see the good crop with this index."""
        return self.check.finish(self._encoder.outputs(self._encoder.part(crop), self._reference_for[index])).score

    def final(self, kept: Array) -> Prn:
        """The same network, with the prototypes of all these parts. Its detector is still to be put in."""
        graph = self._encoder.graph
        [graph.residuals] = each(self._residuals_of, [kept], "Final prototypes", self._progress)
        return graph

    def _pool_part(
        self, synthesiser: DefectSynthesiser, training: Sequence[int], number: int
    ) -> tuple[MaskedCrop, int]:
        """A part of the pool, the same whenever it is asked for, and the index of the good crop behind it."""
        rng = np.random.default_rng(number)
        index = training[number * len(training) // self._plan.pool]
        return synthesiser.make(rng, self._crops[index], self._crops[rng.choice(training)]), index

    def _fit_narrowing(self, training: Sequence[int]) -> None:
        def at_full_width(number: int) -> Encoded:
            part, _ = self._pool_part(self._plan.synthesiser, training, number)
            return self._encoder.encode(self._encoder.part(part), narrow=False)

        count = max(round(NARROWING_PARTS * self._plan.share), MIN_NARROWING_PARTS)
        encoded = each(at_full_width, evenly(range(self._plan.pool), count), "Choosing features", self._progress)
        with one_thread_each():
            for scale, layer in enumerate(self._encoder.graph.features.narrow):
                fit_narrowing(cast(nn.Conv2d, layer), [part.maps[scale] for part in encoded])

    def _encode_good(self, folds: Sequence[Array]) -> None:
        """With turned copies, so that the prototypes of a part with no pose hold at any angle."""
        per_fold = round(MAX_GOOD_CROPS * max(self._plan.share, 0.5) / len(folds))
        indices = [index for fold in folds for index in evenly(fold.tolist(), per_fold)]
        crops = [self._crops[index] for index in indices]
        with_copies = [*crops, *turned_copies(self._cutter, crops)][: per_fold * len(folds)]

        def features_of(good: tuple[Crop, int | None]) -> list[Tensor]:
            maps = self._encoder.encode(self._encoder.part(*good)).maps
            return [of_scale.half() for of_scale in maps]  # as hundreds are held at once

        features = each(features_of, zip_longest(with_copies, indices), "Encoding parts for prototypes", self._progress)
        self._good = list(zip(cycle(indices), features))  # copies come in whole rounds

    def _references(self, folds: Sequence[Array]) -> dict[int, Reference]:
        """Each crop is compared with the parts of the other folds, or in training it would find itself."""
        others = [np.setdiff1d(np.arange(len(self._crops)), fold) for fold in folds]
        by_fold = each(self._residuals_of, others, "Finding prototypes", self._progress)
        return {
            index: Reference(residuals, self._detector.head_of[index])
            for fold, residuals in zip(folds, by_fold, strict=True)
            for index in fold.tolist()
        }

    def _residuals_of(self, indices: Array) -> Residuals:
        return fit_residuals(self.check.settings, [features for index, features in self._good if index in indices])

    def _train(self, training: Sequence[int]) -> None:
        plan = self._plan
        synthesiser = replace(plan.synthesiser, moves=self._harmless_moves(training))

        def sample(number: int) -> TrainingSample:
            part, index = self._pool_part(synthesiser, training, number)
            return self._encoder.training_sample(self._encoder.part(part), part.mask, self._reference_for[index])

        pool = each(sample, range(plan.pool), "Making defects", self._progress)
        segmenter = self._encoder.graph.segmenter
        resumed_after = train(segmenter, pool, plan.epochs, plan.batch, plan.checkpoint, self._progress)
        if resumed_after:
            self.notes.append(f"Training was resumed after epoch {resumed_after} of {plan.epochs}.")

    def _harmless_moves(self, training: Sequence[int]) -> list[str]:
        """Those after which good parts look as good as before, such as mirroring a plain sheet."""

        def mean_residuals(moves: Sequence[str]) -> Array:
            rng = np.random.default_rng(0)
            means = []
            for index in evenly(training, MOVE_TEST_PARTS):
                part = self._plan.synthesiser.moved(rng, MaskedCrop.good(self._crops[index]), moves)
                _, residuals, distances = self._encoder.segmenter_input(
                    self._encoder.part(part), self._reference_for[index]
                )
                means.append([float(term.mean()) for term in (*residuals, *distances)])
            return np.asarray(np.mean(means, axis=0))

        unmoved, *moved = each(mean_residuals, [(), *((move,) for move in MOVES)], "Trying moves", self._progress)
        harmless = set()
        for move, terms in zip(MOVES, moved, strict=True):
            if len(terms) and (terms / unmoved).max() < MAX_HARMLESS_RATIO:
                harmless.add(move)
        template = self._cutter.template
        if template and not template.turns:  # the part has no pose, so it comes at any angle
            harmless.add("turn")
        return sorted(harmless)

    def _scales(self, outputs: Sequence[tuple[Array, ...]]) -> dict[str, tuple[float, float]]:
        by_part = [self.check.term_maps(of_part) for of_part in outputs]
        return {name: scale_of((maps[name][self.check.on_part] for maps in by_part), MIN_PEAK) for name in by_part[0]}
