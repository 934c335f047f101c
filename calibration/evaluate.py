"""How well a recipe tells good parts from bad, through the same path that the station takes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.verdict import Finding, Reason, frame_map

from .datasets import GOOD, Case
from .datasets.listing import read_ahead
from .metrics import Curve, PixelCurves, PixelTally, image_auroc, image_roc

if TYPE_CHECKING:
    from depthgate.models.inspector import Inspector
    from depthgate.models.recipe import Recipe

MAX_EXAMPLES = 6  # of the good frames and of the defective ones, kept for their pictures


@dataclass(frozen=True)
class Outcome:
    """What the line would have done with one frame."""

    origin: str
    kind: str
    reason: Reason  # OK only when every part in the frame passed
    detail: str
    rank: float  # the highest score over its threshold; infinite for a fault or a gross limit

    @classmethod
    def of(cls, case: Case, findings: Sequence[Finding]) -> "Outcome":
        worst = max(findings, key=lambda finding: (finding.reason is not Reason.OK, finding.severity))
        rank = max(finding.severity for finding in findings)
        return cls(case.frame.origin, case.kind, worst.reason, worst.detail, rank)

    @property
    def stopped(self) -> bool:
        return self.reason is not Reason.OK


@dataclass(frozen=True, eq=False)
class Example:
    case: Case
    findings: Sequence[Finding]
    outcome: Outcome


@dataclass(frozen=True)
class Figures:
    """Some defective frames against all the good ones. None stands for what the data leaves undefined."""

    defective_frames: int
    escaped: int
    escape_rate: float | None
    image_auroc: float | None
    pixel_auroc: float | None = None
    pixel_ap: float | None = None
    aupro_30: float | None = None
    aupro_1: float | None = None
    sampled_aupro_30: float | None = None
    sampled_aupro_1: float | None = None

    @classmethod
    def of(cls, good: Sequence[Outcome], bad: Sequence[Outcome], pixels: PixelCurves | None) -> "Figures":
        escaped = sum(not outcome.stopped for outcome in bad)
        escape_rate = escaped / len(bad) if bad else None
        of_frames = cls(len(bad), escaped, escape_rate, image_auroc(ranks(good), ranks(bad)))
        if pixels is None:
            return of_frames
        pro, sampled_pro = pixels.pro, pixels.sampled_pro
        return replace(
            of_frames,
            pixel_auroc=pixels.roc.area(),
            pixel_ap=pixels.average_precision,
            aupro_30=pro.area(0.3),
            aupro_1=pro.area(0.01),
            sampled_aupro_30=sampled_pro.area(0.3),
            sampled_aupro_1=sampled_pro.area(0.01),
        )


@dataclass(frozen=True, eq=False)
class Evaluation:
    recipe: "Recipe"
    runtime: str
    good: Sequence[Outcome]
    bad: Sequence[Outcome]
    overall: Figures
    by_kind: dict[str, Figures]
    unmasked: int  # defective frames that the pixel metrics leave out
    pro: Curve | None
    worst_good: Sequence[Example]  # false rejects first, then the nearest to it
    worst_bad: Sequence[Example]  # escapes first, then the nearest to it

    @property
    def roc(self) -> Curve | None:
        return image_roc(ranks(self.good), ranks(self.bad))

    @property
    def false_rejects(self) -> int:
        return sum(outcome.stopped for outcome in self.good)

    @property
    def false_reject_rate(self) -> float | None:
        return self.false_rejects / len(self.good) if self.good else None

    def to_dict(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        reasons = Counter(outcome.reason.name.lower() for outcome in self.good if outcome.stopped)
        return {
            "recipe": self.recipe.name,
            "recipe_sha": self.recipe.sha,
            "runtime": self.runtime,
            "good_frames": len(self.good),
            "false_rejects": self.false_rejects,
            "false_reject_rate": self.false_reject_rate,
            "false_reject_reasons": dict(reasons),
            **asdict(self.overall),
            "frames_without_mask": self.unmasked,
            "by_kind": {kind: asdict(figures) for kind, figures in self.by_kind.items()},
        }


def evaluate(inspector: "Inspector", cases: Iterable[Case]) -> Evaluation:
    """Inspect every case. `datasets.read_cases` gives them from a folder; a benchmark may make its own."""
    good, bad = _Results(should_stop=False), _Results(should_stop=True)
    tallies: dict[str, PixelTally] = defaultdict(PixelTally)
    unmasked = 0
    for case in read_ahead(cases):
        example = _inspect(inspector, case)
        results = good if case.kind == GOOD else bad
        results.add(example)
        if case.kind == GOOD or case.mask is not None:
            _tally(tallies[case.kind], example)
        else:
            unmasked += 1
    by_kind = {
        kind: Figures.of(good.outcomes, outcomes, PixelCurves.of([tallies[GOOD], tallies[kind]]))
        for kind, outcomes in bad.by_kind().items()
    }
    pixels = PixelCurves.of(tallies.values())
    return Evaluation(
        recipe=inspector.recipe,
        runtime=inspector.runtime,
        good=good.outcomes,
        bad=bad.outcomes,
        overall=Figures.of(good.outcomes, bad.outcomes, pixels),
        by_kind=by_kind,
        unmasked=unmasked,
        pro=pixels.pro if pixels else None,
        worst_good=good.worst,
        worst_bad=bad.worst,
    )


def ranks(outcomes: Iterable[Outcome]) -> list[float]:
    return [outcome.rank for outcome in outcomes]


class _Results:
    """The good frames or the defective ones. Only the worst few keep their pixels."""

    def __init__(self, should_stop: bool) -> None:
        self.should_stop = should_stop
        self.outcomes: list[Outcome] = []
        self.worst: list[Example] = []

    def add(self, example: Example) -> None:
        self.outcomes.append(example.outcome)
        self.worst = sorted([*self.worst, example], key=self._how_right)[:MAX_EXAMPLES]

    def by_kind(self) -> dict[str, list[Outcome]]:
        kinds = sorted({outcome.kind for outcome in self.outcomes})
        return {kind: [outcome for outcome in self.outcomes if outcome.kind == kind] for kind in kinds}

    def _how_right(self, example: Example) -> tuple[bool, float]:
        """Sorts wrong verdicts before right ones, and then by how far the score is on the right side."""
        outcome = example.outcome
        return outcome.stopped == self.should_stop, outcome.rank if self.should_stop else -outcome.rank


def _inspect(inspector: "Inspector", case: Case) -> Example:
    case = case.conformed(inspector.recipe.view)
    # The station would answer with faults, which here would read as every defect caught.
    if why := inspector.recipe.view.mismatch(case.frame):
        raise InputError(f"{case.frame.origin}: {why}")
    findings = inspector.inspect(case.frame)
    return Example(case, findings, Outcome.of(case, findings))


def _tally(tally: PixelTally, example: Example) -> None:
    """Only the window around the maps and the mask is drawn. The rest of the frame is sound, and scores 0."""
    mask = example.case.mask
    window = _window_of_interest(example)
    scores = frame_map(example.findings, (window.width, window.height), (window.x, window.y))
    elsewhere = math.prod(example.case.frame.size) - scores.size
    tally.add(scores, None if mask is None else mask[window.slices()], elsewhere)


def _window_of_interest(example: Example) -> Window:
    """The part of the frame that holds the maps and the mask. It has one pixel at least."""
    corners = [finding.map.corners_px for finding in example.findings if finding.map]
    if example.case.mask is not None:
        x, y, width, height = cv2.boundingRect(np.asarray(example.case.mask, bool).view(np.uint8))
        if width:
            corners.append(np.array([(x, y), (x + width, y + height)]))
    points = np.concatenate(corners) if corners else np.zeros((1, 2))
    size = example.case.frame.size
    start = np.clip(np.floor(points.min(0)), 0, np.subtract(size, 1)).astype(int)
    end = np.clip(np.ceil(points.max(0)) + 1, start + 1, size).astype(int)
    return Window(*start.tolist(), *(end - start).tolist())
