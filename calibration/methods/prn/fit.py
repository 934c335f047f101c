"""The order of a PRN fit: the default detector, the real defects, which it can outline, and then the network."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import cast

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.crossmodal.network import Crossmodal
from depthgate.models.methods.prn.check import DETECTOR

from ..crossmodal.fit import CrossmodalFit
from ..fit import FitInput, Fitted
from ..training import each
from .network_fit import NetworkFit
from .outlines import Outliner
from .plan import TrainingPlan, plan_for, refuse_unfit
from .real import real_defects
from .textures import Textures


class PrnFit:
    # These follow from the folds, so `unseen_scores` makes them.
    _plan: TrainingPlan
    _network: NetworkFit

    def __init__(self, fit_input: FitInput) -> None:
        refuse_unfit(fit_input)
        self._input = fit_input
        self._textures = Textures.read(fit_input.options.textures)
        self._detector = CrossmodalFit(fit_input)

    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """NaN for the crops that the network trains on."""
        good_scores = self._detector.unseen_scores(folds)
        real = real_defects(self._input, Outliner(self._detector.read, good_scores, self._input.view.cutter))
        self._plan = plan_for(self._input, self._detector.check.settings, real, self._textures)
        self._network = NetworkFit(self._input, self._plan, self._detector)
        return self._network.unseen_scores(folds)

    def scores_unseen(self, crops: Sequence[tuple[int, Crop]]) -> list[float]:
        def score(marked: tuple[int, Crop]) -> float:
            index, crop = marked
            return self._network.score(crop, index)

        return each(score, crops, "Trying made marks", self._input.progress)

    def final(self, kept: Array) -> Fitted:
        detector, graph = self._detector.final(kept), self._network.final(kept)
        graph.detector = cast(Crossmodal, detector.graph)
        self._plan.checkpoint.remove()
        check, real = self._network.check, self._plan.synthesiser.real
        of_detector = {DETECTOR + name: table for name, table in detector.tables.items()}
        tables = {"on_part": check.on_part} | of_detector | real.tables()
        return Fitted(check, asdict(check.settings), graph, tables, [*real.notes, *self._network.notes])


fit_for = PrnFit
