"""The order of a PRN fit: encode good parts, remember them, encode a pool of defects, train, and scale the scores."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import cast

import numpy as np
from torch import nn

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.prn.check import CELL, PrnCheck
from depthgate.models.methods.prn.features import Encoded, Residuals

from ...view import evenly
from ..copies import turned_copies
from ..fit import FitInput, Fitted
from ..training import each, one_thread_each, scale_of
from .encoding import Encoding
from .made import MOVES, Maker
from .plan import plan_for
from .prototypes import fit_narrowing, remember
from .real import Marked
from .train import Sample, train

MAX_REMEMBERED = 240  # good parts of the usual size
HARMLESS = 1.1  # how many times farther from the prototypes a move may take good parts
MIN_PEAK = 0.03  # over the usual level: a term that good parts never raise still needs a scale


class PrnFit:
    """One network is trained, and a third or more of the good parts are kept from it to set the threshold."""

    def __init__(self, fit_input: FitInput) -> None:
        self._plan, self._crops, self._progress = plan_for(fit_input), fit_input.crops, fit_input.progress
        self._cutter = fit_input.view.cutter
        self.check = PrnCheck(self._plan.settings, np.ascontiguousarray(self._cutter.outline[::CELL, ::CELL]))
        self._encoding = Encoding.pretrained(self.check, self._plan.tokens)
        self._good: list[tuple[int, Encoded]] = []  # each with the index of its crop
        self._remembered_for: dict[int, Residuals] = {}  # by crop: the prototypes of the other folds
        self._notes = list(self._plan.maker.real.notes)

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """Every part is compared with the prototypes of the other folds, or in training it would find itself."""
        held = 1 if len(folds) == 3 else 2
        unseen, taught = (np.sort(np.concatenate(own)).tolist() for own in (folds[:held], folds[held:]))
        self._narrow(taught)
        self._encode_good(folds)
        others = [np.setdiff1d(np.arange(len(self._crops)), fold) for fold in folds]
        by_fold = each(self._remembered, others, "Finding prototypes", self._progress)
        remembered = {index: own for fold, own in zip(folds, by_fold, strict=True) for index in fold.tolist()}
        self._train(taught, remembered)
        self._remembered_for = remembered

        def score(index: int) -> tuple[Array, ...]:
            return self._encoding.outputs(self._crops[index], remembered[index])

        outputs = each(score, unseen, "Scoring unseen parts", self._progress)
        self.check = replace(self.check, settings=replace(self.check.settings, scales=self._scales(outputs)))
        scores = np.full(len(self._crops), np.nan)
        scores[unseen] = [self.check.finish(own).score for own in outputs]
        return scores

    def scores_unseen(self, crops: Sequence[tuple[int, Crop]]) -> list[float]:
        def score(marked: tuple[int, Crop]) -> float:
            index, crop = marked
            return self.check.finish(self._encoding.outputs(crop, self._remembered_for[index])).score

        return each(score, crops, "Trying made marks", self._progress)

    def final(self, kept: Array) -> Fitted:
        """The same network, with the prototypes of all the parts."""
        graph = self._encoding.graph
        [graph.residuals] = each(self._remembered, [kept], "Final prototypes", self._progress)
        self._plan.checkpoint.remove()
        tables = {"on_part": self.check.on_part} | self._plan.maker.real.tables()
        return Fitted(self.check, asdict(self.check.settings), graph.cpu(), tables, self._notes)

    def _made(self, maker: Maker, taught: Sequence[int], number: int) -> tuple[Marked, int]:
        """A training part, the same whenever it is asked for, and the index of the good crop behind it."""
        rng, index = np.random.default_rng(number), taught[number * len(taught) // self._plan.pool]
        return maker.make(rng, self._crops[index], self._crops[rng.choice(taught)]), index

    def _narrow(self, taught: Sequence[int]) -> None:
        def wide(number: int) -> Encoded:
            return self._encoding.encoded(self._made(self._plan.maker, taught, number)[0], narrow=False)

        numbers = evenly(range(self._plan.pool), max(round(48 * self._plan.share), 8))
        encoded = each(wide, numbers, "Choosing features", self._progress)
        with one_thread_each():
            for scale, layer in enumerate(self._encoding.graph.features.narrow):
                fit_narrowing(cast(nn.Conv2d, layer), [one.maps[scale] for one in encoded])

    def _encode_good(self, folds: Sequence[Array]) -> None:
        """With turned copies, so that the prototypes of a part with no pose hold at any angle."""
        most = round(MAX_REMEMBERED * max(self._plan.share, 0.5) / len(folds))
        picked = [index for fold in folds for index in evenly(fold.tolist(), most)]
        crops = [self._crops[index] for index in picked]
        crops = [*crops, *turned_copies(self._cutter, crops)][: most * len(folds)]
        encoded = each(self._encoding.to_remember, crops, "Encoding parts", self._progress)
        self._good = [(picked[at % len(picked)], one) for at, one in enumerate(encoded)]

    def _remembered(self, parts: Array) -> Residuals:
        good = [one for index, one in self._good if index in parts]
        return remember(self.check.settings, good).to(self._encoding.device)

    def _train(self, taught: Sequence[int], remembered: Mapping[int, Residuals]) -> None:
        plan, network = self._plan, self._encoding.graph.segmenter
        maker = replace(plan.maker, moves=self._harmless_moves(taught, remembered))

        def sample(number: int) -> Sample:
            part, index = self._made(maker, taught, number)
            return self._encoding.sample(part, remembered[index])

        pool = each(sample, range(plan.pool), "Making defects", self._progress)
        if done := train(network, pool, plan.epochs, plan.batch, plan.checkpoint, self._progress):
            self._notes.append(f"Training was resumed after epoch {done} of {plan.epochs}.")

    def _harmless_moves(self, taught: Sequence[int], remembered: Mapping[int, Residuals]) -> list[str]:
        """Those after which good parts look as good as before, such as mirroring a plain sheet."""

        def strangeness(moves: Sequence[str]) -> Array:
            rng, means = np.random.default_rng(0), []
            for index in evenly(taught, 6):
                part = self._plan.maker.moved(rng, Marked.good(self._crops[index]), moves)
                residuals, distances = remembered[index](self._encoding.encoded(part))
                means.append([float(one.mean()) for one in (*residuals, *distances)])
            return np.asarray(np.mean(means, axis=0))

        still, *moved = each(strangeness, [(), *((move,) for move in MOVES)], "Trying moves", self._progress)
        ratios = zip(MOVES, (own / still for own in moved), strict=True)
        harmless = {move for move, ratio in ratios if len(ratio) and ratio.max() < HARMLESS}
        template = self._cutter.template
        return sorted(harmless | {"turn"} if template and not template.turns else harmless)

    def _scales(self, outputs: Sequence[tuple[Array, ...]]) -> dict[str, tuple[float, float]]:
        maps = [self.check.term_maps(own) for own in outputs]
        return {name: scale_of((own[name][self.check.on_part] for own in maps), MIN_PEAK) for name in maps[0]}


fit_for = PrnFit
