"""The proof that a recipe can see: what made marks score, and the smallest of each kind that it stops."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop
from depthgate.models.geometry.parts import Part
from depthgate.models.view import View

from .marks import Mark, MarkedFrame, marked_frames, marks_for

Score = Callable[[Sequence[tuple[int, Crop]]], Sequence[float]]  # of crops, each with the index of its unmarked part


@dataclass(frozen=True)
class Proof:
    scores: dict[Mark, float]  # the median over each mark's tries; infinite where a limit stops it

    @classmethod
    def of(cls, view: View, parts: Sequence[tuple[Frame, Part]], score: Score) -> "Proof":
        tries: dict[Mark, list[float]] = {mark: [] for mark in marks_for(view)}
        undecided = []
        for marked in marked_frames(view, parts, list(tries)):
            if crop := _sound_crop(view, marked):
                undecided.append((marked.mark, marked.source, crop))
            else:
                tries[marked.mark].append(math.inf)
        scores = score([(source, crop) for _, source, crop in undecided])
        for (mark, _, _), value in zip(undecided, scores, strict=True):
            tries[mark].append(value)
        return cls({mark: float(np.median(values)) for mark, values in tries.items()})

    def smallest_stopped(self, threshold: float) -> dict[str, float | None]:
        """By kind: the size from which on all are stopped. None if even the largest passes."""
        smallest: dict[str, float | None] = {}
        for kind in dict.fromkeys(mark.kind for mark in self.scores):
            scores = {mark.size: score for mark, score in self.scores.items() if mark.kind == kind}
            passed = max((size for size, score in scores.items() if score <= threshold), default=0)
            smallest[kind] = min((size for size in scores if size > passed), default=None)
        return smallest

    def small_mark_score(self) -> float:
        """The middle one among the kinds, at the second smallest size."""
        size = sorted({mark.size for mark in self.scores})[1]
        return float(
            np.quantile([score for mark, score in self.scores.items() if mark.size == size], 0.5, method="lower")
        )

    def why_blind(self, threshold: float) -> str | None:
        """If the largest marks of most kinds pass."""
        smallest = self.smallest_stopped(threshold)
        missed = [kind for kind, size in smallest.items() if size is None]
        if 2 * len(missed) <= len(smallest):
            return None
        return (
            f"the recipe would pass a {' or a '.join(missed)} a third of the part across. The good parts differ too "
            "much: take out bad ones and other products, steady the light, or add more parts"
        )


def _sound_crop(view: View, marked: MarkedFrame) -> Crop | None:
    """The marked part's crop; None if the view alone stops it."""
    place = marked.part.x_px, marked.part.y_px
    found = view.detect(marked.frame).parts
    part = min(found, key=lambda part: math.dist((part.x_px, part.y_px), place), default=None)
    if part is None or not part.whole:
        return None
    crop = view.crop(marked.frame, part)
    return None if view.flaw(part, crop) else crop
