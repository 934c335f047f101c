"""The proof that a recipe can see: the smallest made mark of each kind that it stops."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop
from depthgate.models.geometry.parts import Part
from depthgate.models.view import View

from .marks import Mark, MarkedFrame, marked_frames, marks_for

Score = Callable[[Sequence[tuple[int, Crop]]], Sequence[float]]  # of crops, each with the index of its unmarked part


def stopped_shares(
    view: View, parts: Sequence[tuple[Frame, Part]], score: Score, threshold: float
) -> dict[Mark, float]:
    """For each mark, the share of its tries that a limit or the score stops."""
    stopped: dict[Mark, list[bool]] = {mark: [] for mark in marks_for(view)}
    undecided = []
    for marked in marked_frames(view, parts, list(stopped)):
        if crop := _sound_crop(view, marked):
            undecided.append((marked.mark, marked.source, crop))
        else:
            stopped[marked.mark].append(True)
    scores = score([(source, crop) for _, source, crop in undecided])
    for (mark, _, _), value in zip(undecided, scores, strict=True):
        stopped[mark].append(value > threshold)
    return {mark: float(np.mean(tries)) for mark, tries in stopped.items()}


def _sound_crop(view: View, marked: MarkedFrame) -> Crop | None:
    """The marked part's crop; None if the view alone stops it."""
    place = marked.part.x_px, marked.part.y_px
    found = view.detect(marked.frame).parts
    part = min(found, key=lambda part: math.dist((part.x_px, part.y_px), place), default=None)
    if part is None or not part.whole:
        return None
    crop = view.crop(marked.frame, part)
    return None if view.flaw(part, crop) else crop


def smallest_stopped(shares: Mapping[Mark, float]) -> dict[str, float | None]:
    """By kind: the size from which on most tries were stopped. None if even the largest mostly passed."""
    smallest: dict[str, float | None] = {}
    passed = set()
    for mark in sorted(shares, key=lambda mark: -mark.size):
        if shares[mark] <= 0.5:
            passed.add(mark.kind)
        smallest[mark.kind] = smallest.get(mark.kind) if mark.kind in passed else mark.size
    return smallest


def why_blind(shares: Mapping[Mark, float]) -> str | None:
    """If most of the largest marks pass."""
    largest = max(mark.size for mark in shares)
    gross = {mark.kind: share for mark, share in shares.items() if mark.size == largest}
    if np.mean(list(gross.values())) >= 0.5:
        return None
    missed = " or a ".join(kind for kind, share in gross.items() if share <= 0.5)
    return (
        f"the recipe would pass a {missed} a third of the part across. The good parts differ too much: "
        "take out bad ones and other products, steady the light, or add more parts"
    )
