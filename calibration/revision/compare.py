"""Replaying known good and known bad parts through the recipe in use and through a new one."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding, Verdict


@dataclass(frozen=True, eq=False)
class Known:
    """A part whose truth a person has given."""

    name: str
    good: bool
    frames: Sequence[Frame]  # the first shows it
    place_mm: tuple[float, float] | None = None  # tells it from others in that frame
    label: str | None = None


@dataclass(frozen=True)
class Replayed:
    name: str
    good: bool
    old: Verdict
    new: Verdict


@dataclass(frozen=True)
class Comparison:
    parts: tuple[Replayed, ...]

    @property
    def escapes(self) -> list[str]:
        """The bad parts that the old recipe stops and the new one lets through."""
        return [one.name for one in self.parts if not one.good and one.new is Verdict.PASS is not one.old]

    def in_words(self) -> list[str]:
        if not self.parts:
            return ["The kept set is empty, so nothing shows that bad parts are still caught: see `depthgate mark`."]
        lines = [f"{'':28}in use   new"]
        for good, title in ((True, "good parts stopped"), (False, "bad parts let through")):
            own = [one for one in self.parts if one.good == good]
            old = sum((one.old is Verdict.PASS) != good for one in own)
            new = sum((one.new is Verdict.PASS) != good for one in own)
            lines.append(f"{f'Of {len(own)} {title}':28}{old:6}{new:6}")
        if faults := sum(one.new is Verdict.FAULT for one in self.parts):
            lines.append(f"The new recipe could not inspect {faults} of them, which counts as stopping them.")
        return lines


def compare(old: Inspector, new: Inspector, kept: Iterable[Known]) -> Comparison:
    parts = []
    for known in kept:
        frame = known.frames[0]
        verdicts = (verdict_on(known, frame, _able(one, other, frame)) for one, other in ((old, new), (new, old)))
        parts.append(Replayed(known.name, known.good, *verdicts))
    return Comparison(tuple(parts))


def verdict_on(known: Known, frame: Frame, inspector: Inspector) -> Verdict:
    findings = (inspector if known.label else inspector.without_label()).inspect(replace(frame, label=known.label))
    if known.place_mm is None:
        return max(finding.verdict for finding in findings)

    def apart_mm(finding: Finding) -> float:
        unplaced = finding.x_mm is None or finding.y_mm is None
        return math.inf if unplaced else math.dist((finding.x_mm or 0, finding.y_mm or 0), known.place_mm or ())

    return min(findings, key=apart_mm).verdict


def _able(inspector: Inspector, other: Inspector, frame: Frame) -> Inspector:
    """A frame from before the camera was moved is only a fault to the new view, so the other view finds its parts."""
    own, others = inspector.recipe.view, other.recipe.view
    alike = (own.uses_colour, own.uses_depth) == (others.uses_colour, others.uses_depth)
    if not (alike and inspector.detect(frame).trouble) or other.detect(frame).trouble:
        return inspector
    return reseated(inspector, replace(inspector.recipe, view=replace(others, cutter=own.cutter, limits=own.limits)))


def reseated(inspector: Inspector, revision: Recipe) -> Inspector:
    """The same engines, for a revision that has the same weights."""
    twin = copy.copy(inspector)
    twin.recipe = revision
    return twin
