"""The order of a PRN fit: encode good parts, find prototypes, encode a pool of defects, train, scale the scores."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import cycle
from typing import cast

import numpy as np
from torch import nn

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.prn.check import CELL_PX, PrnCheck
from depthgate.models.methods.prn.features import Encoded, Residuals

from ...view import evenly
from ..copies import turned_copies
from ..fit import FitInput, Fitted
from ..training import each, one_thread_each, scale_of
from .encoding import PartEncoder
from .plan import plan_for
from .prototypes import fit_narrowing, fit_residuals
from .real import MaskedCrop
from .synthetic import MOVES, DefectSynthesiser
from .training import TrainingSample, train

MAX_GOOD_CROPS = 240  # of the usual size, that prototypes are found from; large crops get down to half as many
NARROWING_PARTS, MIN_NARROWING_PARTS = 48, 8  # that the principal components are taken from
MOVE_TEST_PARTS = 6
MAX_HARMLESS_RATIO = 1.1  # how many times farther from the prototypes a move may take good parts
MIN_PEAK = 0.03  # over the usual level: a term that good parts never raise still needs a scale


class PrnFit:
    """One network is trained, and a third or more of the good parts are kept from it to set the threshold."""

    def __init__(self, fit_input: FitInput) -> None:
        self._plan = plan_for(fit_input)
        self._crops = fit_input.crops
        self._progress = fit_input.progress
        self._cutter = fit_input.view.cutter
        on_part = np.ascontiguousarray(self._cutter.outline[::CELL_PX, ::CELL_PX])
        self.check = PrnCheck(self._plan.settings, on_part)
        self._encoder = PartEncoder.pretrained(self.check, self._plan.tokens)
        self._good: list[tuple[int, Encoded]] = []  # each with the index of its crop
        self._residuals_for: dict[int, Residuals] = {}  # by crop: the prototypes of the other folds
        self._notes = list(self._plan.synthesiser.real.notes)

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """NaN for the crops that the network trains on."""
        held_out_folds = 1 if len(folds) == 3 else 2
        unseen = np.sort(np.concatenate(folds[:held_out_folds])).tolist()
        training = np.sort(np.concatenate(folds[held_out_folds:])).tolist()
        self._fit_narrowing(training)
        self._encode_good(folds)
        self._residuals_for = self._residuals_by_crop(folds)
        self._train(training)

        def outputs_of(index: int) -> tuple[Array, ...]:
            return self._encoder.outputs(self._crops[index], self._residuals_for[index])

        outputs = each(outputs_of, unseen, "Scoring unseen parts", self._progress)
        self.check = replace(self.check, settings=replace(self.check.settings, scales=self._scales(outputs)))
        scores = np.full(len(self._crops), np.nan)
        scores[unseen] = [self.check.finish(of_part).score for of_part in outputs]
        return scores

    def scores_unseen(self, crops: Sequence[tuple[int, Crop]]) -> list[float]:
        def score(marked: tuple[int, Crop]) -> float:
            index, crop = marked
            return self.check.finish(self._encoder.outputs(crop, self._residuals_for[index])).score

        return each(score, crops, "Trying made marks", self._progress)

    def final(self, kept: Array) -> Fitted:
        """The same network, with the prototypes of all the parts."""
        graph = self._encoder.graph
        [graph.residuals] = each(self._residuals_of, [kept], "Final prototypes", self._progress)
        self._plan.checkpoint.remove()
        tables = {"on_part": self.check.on_part} | self._plan.synthesiser.real.tables()
        return Fitted(self.check, asdict(self.check.settings), graph.cpu(), tables, self._notes)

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
            return self._encoder.encode(part, narrow=False)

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
        encoded = each(self._encoder.encode_to_keep, with_copies, "Encoding parts", self._progress)
        self._good = list(zip(cycle(indices), encoded))  # copies come in whole rounds

    def _residuals_by_crop(self, folds: Sequence[Array]) -> dict[int, Residuals]:
        """Each crop is compared with the prototypes of the other folds, or in training it would find itself."""
        others = [np.setdiff1d(np.arange(len(self._crops)), fold) for fold in folds]
        by_fold = each(self._residuals_of, others, "Finding prototypes", self._progress)
        return {index: residuals for fold, residuals in zip(folds, by_fold, strict=True) for index in fold.tolist()}

    def _residuals_of(self, indices: Array) -> Residuals:
        good = [encoded for index, encoded in self._good if index in indices]
        return fit_residuals(self.check.settings, good).to(self._encoder.device)

    def _train(self, training: Sequence[int]) -> None:
        plan = self._plan
        synthesiser = replace(plan.synthesiser, moves=self._harmless_moves(training))

        def sample(number: int) -> TrainingSample:
            part, index = self._pool_part(synthesiser, training, number)
            return self._encoder.training_sample(part, self._residuals_for[index])

        pool = each(sample, range(plan.pool), "Making defects", self._progress)
        segmenter = self._encoder.graph.segmenter
        resumed_after = train(segmenter, pool, plan.epochs, plan.batch, plan.checkpoint, self._progress)
        if resumed_after:
            self._notes.append(f"Training was resumed after epoch {resumed_after} of {plan.epochs}.")

    def _harmless_moves(self, training: Sequence[int]) -> list[str]:
        """Those after which good parts look as good as before, such as mirroring a plain sheet."""

        def mean_residuals(moves: Sequence[str]) -> Array:
            rng = np.random.default_rng(0)
            means = []
            for index in evenly(training, MOVE_TEST_PARTS):
                part = self._plan.synthesiser.moved(rng, MaskedCrop.good(self._crops[index]), moves)
                residuals, distances = self._residuals_for[index](self._encoder.encode(part))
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


fit_for = PrnFit
