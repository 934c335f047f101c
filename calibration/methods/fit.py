"""What a method's fit is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch

from depthgate.models.arrays import Array
from depthgate.models.geometry.crop import Crop
from depthgate.models.methods.check import Check
from depthgate.models.recipe import CheckSpec
from depthgate.models.view import View

from ..options import Options
from ..progress import Progress, silent
from ..samples import Case
from .training import one_thread_each


@dataclass(frozen=True, eq=False)
class FitInput:
    view: View
    crops: Sequence[Crop]  # of good parts
    options: Options
    progress: Progress = silent
    bad: Sequence[Case] = ()
    earlier: CheckSpec | None = None  # the check of this method that the new one replaces


@dataclass(frozen=True, eq=False)
class Fitted:
    check: Check
    settings: dict[str, Any]
    graph: torch.nn.Module
    tables: dict[str, Array] = field(default_factory=dict)
    notes: Sequence[str] = ()  # sentences for the recipe's summary

    def spec(
        self, options: Options, threshold: float, unseen_scores: Array, golden: Sequence[Sequence[Array]]
    ) -> CheckSpec:
        """`golden` holds the graph's inputs for each of a few parts that score unlike each other."""
        inputs = tuple(np.stack(same) for same in zip(*golden, strict=True))
        with torch.no_grad(), one_thread_each():
            outputs = [self.graph(*(torch.from_numpy(one)[None] for one in own)) for own in golden]
        return CheckSpec(
            method=options.method,
            threshold=threshold,
            settings=self.settings,
            weights={name: np.ascontiguousarray(one.numpy()) for name, one in self.graph.state_dict().items()},
            golden_inputs=inputs,
            golden_scores=np.array([self.check.finish(tuple(one[0].numpy() for one in own)).score for own in outputs]),
            unseen_scores=unseen_scores,
            tables=self.tables,
            options=asdict(options),
        )


class Fit(Protocol):
    def unseen_scores(self, folds: Sequence[Array]) -> Array:
        """Each crop's score by a fit that did not see its fold. A costly fit may give NaN for some folds."""

    def final(self, kept: Array) -> Fitted:
        """For these crops, which leave out those that scored far from the rest."""


@runtime_checkable
class ScoresUnseen(Protocol):
    """A fit that can be tried on made marks, between `unseen_scores` and `final`."""

    def scores_unseen(self, crops: Sequence[tuple[int, Crop]]) -> Sequence[float]:
        """Each crop's score by the fit that did not see the good crop with that index."""
