"""What a revision would let through that the recipe in use stops: known bad parts, and made marks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from depthgate.models.frame import Frame
from depthgate.models.geometry.measures import MEASURES
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding, Verdict

from .foreign import laxer_sizes
from .mark_trial import REFIT_NOISE, MarkTrial, SortedFrames, try_marks
from .same_weights import has_same_weights, is_only_stricter, reseated, seeing_as
from .tolerances import laxer_tolerances, without_measurements

MAX_NAMED_ESCAPES = 5
MAX_LIMIT_GROWTH = 2  # of the span of a limit; two fits on like parts differ by less
UNTRIED = "no frame of a good part shows that it still stops made marks; run or capture a few good parts first"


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
    marks: MarkTrial | None = None
    doubts: tuple[str, ...] = ()  # other reasons to think that the new recipe is blinder

    @property
    def escapes(self) -> list[str]:
        """The bad parts that the old recipe stops and the new one lets through."""
        bad = [part for part in self.parts if not part.good]
        return [part.name for part in bad if part.new is Verdict.PASS and part.old is not Verdict.PASS]

    def why_blinder(self) -> str | None:
        return "; ".join(filter(None, (self._known_parts_lost(), self._sight_lost()))) or None

    def _known_parts_lost(self) -> str:
        if not (escapes := self.escapes):
            return ""
        names = escapes[:MAX_NAMED_ESCAPES]
        if len(escapes) > MAX_NAMED_ESCAPES:
            names.append("...")
        parts = "1 known bad part" if len(escapes) == 1 else f"{len(escapes)} known bad parts"
        return f"it lets through {parts} that the recipe in use stops ({', '.join(names)})"

    def _sight_lost(self) -> str:
        reasons = list(self.doubts)
        if self.marks and (lost := self.marks.lost_in_words()):
            reasons.insert(0, f"it lets through made marks that the recipe in use stops ({', '.join(lost)})")
        return "; ".join(reasons)

    def counts(self) -> dict[str, tuple[int, int]]:
        """The wrong verdicts of the old recipe and of the new, by a title that says what was tried."""
        rows = {}
        for good, title in ((True, "good {} stopped"), (False, "bad {} let through")):
            if parts := [part for part in self.parts if part.good == good]:
                wrong_by_old = sum((part.old is Verdict.PASS) != good for part in parts)
                wrong_by_new = sum((part.new is Verdict.PASS) != good for part in parts)
                noun = "part" if len(parts) == 1 else "parts"
                rows[f"Of {len(parts)} {title.format(noun)}"] = wrong_by_old, wrong_by_new
        if self.marks:
            by_old, by_new = (sum(value <= 1 for value in side.values()) for side in (self.marks.old, self.marks.new))
            rows[f"Of {len(self.marks.old)} made marks let through"] = by_old, by_new
        return rows

    def in_words(self) -> list[str]:
        rows = self.counts()
        lines = [f"{'':30}in use   new"] if rows else []
        lines += [f"{title:30}{by_old:6}{by_new:6}" for title, (by_old, by_new) in rows.items()]
        if self.marks and (close := len(self.marks.newly_passed) - len(self.marks.lost)):
            lines.append(
                f"Of the made marks that now pass, {close} lay so near the threshold that any new fit may pass them."
            )
        if faults := sum(part.new is Verdict.FAULT for part in self.parts):
            lines.append(f"The new recipe could not inspect {faults} of the known parts.")
        if all(part.good for part in self.parts):
            lines.append(
                "No bad part is known, so the recipes were not compared on real defects: see `depthgate mark`."
            )
        return lines


def compare(old: Inspector, new: Inspector, kept: Iterable[Known], good_frames: Iterable[Frame] = ()) -> Comparison:
    """`good_frames` take the made marks, where the recipes carry too few frames of their own."""
    parts, tolerances = replay(old, new, kept), laxer_tolerances(old.recipe, new.recipe)
    if old.recipe.measurements or new.recipe.measurements:  # made marks try the checks, which a tolerance would hide
        old, new = (reseated(inspector, without_measurements(inspector.recipe)) for inspector in (old, new))
        if is_only_stricter(old.recipe, new.recipe):
            return Comparison(parts, doubts=tuple(tolerances))
    frames = SortedFrames.of(old, new, good_frames) if _judges_defects(old.recipe) else SortedFrames([], [], [])
    if not (old.recipe.name == new.recipe.name or frames.both or has_same_weights(old.recipe, new.recipe)):
        return Comparison(parts)  # another product, whose keenness says nothing of this one's
    marks = try_marks(old, new, frames)
    doubts = _laxer_about_labels(old.recipe, new.recipe) + _laxer_limits(old.recipe, new.recipe)
    doubts += laxer_sizes(old.recipe.view, new.recipe.view) + tolerances
    if marks is None and _judges_defects(old.recipe):
        doubts.append(UNTRIED)
    return Comparison(parts, marks, tuple(doubts))


def replay(old: Inspector, new: Inspector, kept: Iterable[Known]) -> tuple[Replayed, ...]:
    parts = []
    for known in kept:
        frame = known.frames[0]
        by_old = _verdict_on(known, frame, _able_to_see(frame, old, new))
        by_new = _verdict_on(known, frame, _able_to_see(frame, new, old))
        parts.append(Replayed(known.name, known.good, by_old, by_new))
    return tuple(parts)


def _judges_defects(recipe: Recipe) -> bool:
    return len(recipe.checks) > (1 if recipe.needs_label else 0)


def _laxer_about_labels(old: Recipe, new: Recipe) -> list[str]:
    """No made mark tries a label check."""
    if not old.needs_label:
        return []
    if not new.needs_label:
        return ["it has no label check, so it lets through parts under a wrong label"]
    before, after = old.checks[-1], new.checks[-1]
    is_same_check = has_same_weights(replace(old, checks=(before,)), replace(new, checks=(after,)))
    shares_rate_anew = len(new.checks) != len(old.checks)  # which moves every threshold a little
    if is_same_check and after.threshold > before.threshold * (REFIT_NOISE if shares_rate_anew else 1):
        return [f"the threshold of its label check rises from {before.threshold:.3g} to {after.threshold:.3g}"]
    return []


def _laxer_limits(old: Recipe, new: Recipe) -> list[str]:
    """No made mark changes the size or colour of a whole part. Limits that hold an added lot are meant to be wider."""
    before = old.view.limits.measures if old.view.limits else {}
    limits = new.taught.first_limits or new.view.limits
    after = limits.measures if limits else {}
    if before and not after:
        return ["it has no fine limits on a part's size and colour"]

    def span(bounds: tuple[float, float]) -> float:
        return math.log(bounds[1] / bounds[0])

    wider = [name for name in before if name in after and span(after[name]) > MAX_LIMIT_GROWTH * span(before[name])]
    template = "its limits of {} are {:.3g} to {:.3g}, against {:.3g} to {:.3g}"
    return [template.format(MEASURES[name].words, *after[name], *before[name]) for name in wider]


def _verdict_on(known: Known, frame: Frame, inspector: Inspector) -> Verdict:
    findings = (inspector if known.label else inspector.without_label()).inspect(replace(frame, label=known.label))
    place_mm = known.place_mm
    if place_mm is None:
        return max(finding.verdict for finding in findings)

    def apart_mm(finding: Finding) -> float:
        if finding.x_mm is None or finding.y_mm is None:
            return math.inf
        return math.dist((finding.x_mm, finding.y_mm), place_mm)

    return min(findings, key=apart_mm).verdict


def _able_to_see(frame: Frame, inspector: Inspector, other: Inspector) -> Inspector:
    """A frame from before the camera was moved is only a fault to the new view, so the other view finds its parts."""
    view, other_view = inspector.recipe.view, other.recipe.view
    alike = (view.uses_colour, view.uses_depth) == (other_view.uses_colour, other_view.uses_depth)
    if not (alike and inspector.detect(frame).trouble) or other.detect(frame).trouble:
        return inspector
    return seeing_as(inspector, other_view)
