"""How well a recipe tells good parts from bad, through the same path that the station takes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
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

EXAMPLES = 6  # of each side, kept for their pictures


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
        return cls(case.frame.origin, case.kind, worst.reason, worst.detail, max(one.severity for one in findings))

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
        of_frames = len(bad), escaped, escaped / len(bad) if bad else None, image_auroc(ranks(good), ranks(bad))
        if pixels is None:
            return cls(*of_frames)
        aupros = [curve.area(limit) for curve in (pixels.pro, pixels.sampled_pro) for limit in (0.3, 0.01)]
        return cls(*of_frames, pixels.roc.area(), pixels.average_precision, *aupros)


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
        return {
            "recipe": self.recipe.name,
            "recipe_sha": self.recipe.sha,
            "runtime": self.runtime,
            "good_frames": len(self.good),
            "false_rejects": self.false_rejects,
            "false_reject_rate": self.false_reject_rate,
            "false_reject_reasons": dict(Counter(one.reason.name.lower() for one in self.good if one.stopped)),
            **asdict(self.overall),
            "frames_without_mask": self.unmasked,
            "by_kind": {kind: asdict(figures) for kind, figures in self.by_kind.items()},
        }


def evaluate(inspector: "Inspector", cases: Iterable[Case]) -> Evaluation:
    """Inspect every case. `datasets.read_cases` gives them from a folder; a benchmark may make its own."""
    good, bad = _Side(sign=-1), _Side(sign=1)
    tallies: dict[str, PixelTally] = defaultdict(PixelTally)
    unmasked = 0
    for case in read_ahead(cases):
        example = _inspect(inspector, case)
        (good if case.kind == GOOD else bad).add(example)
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


class _Side:
    """The good frames or the defective ones. Only the worst few keep their pixels."""

    def __init__(self, sign: int) -> None:
        self.sign = sign  # 1 where being stopped is right
        self.outcomes: list[Outcome] = []
        self.worst: list[Example] = []

    def add(self, example: Example) -> None:
        self.outcomes.append(example.outcome)
        self.worst = sorted([*self.worst, example], key=self._merit)[:EXAMPLES]

    def by_kind(self) -> dict[str, list[Outcome]]:
        kinds = sorted({outcome.kind for outcome in self.outcomes})
        return {kind: [outcome for outcome in self.outcomes if outcome.kind == kind] for kind in kinds}

    def _merit(self, example: Example) -> tuple[int, float]:
        return self.sign * example.outcome.stopped, self.sign * example.outcome.rank


def _inspect(inspector: "Inspector", case: Case) -> Example:
    # The station would answer with faults, which here would read as every defect caught.
    if why := inspector.recipe.view.mismatch(case.frame):
        raise InputError(f"{case.frame.origin}: {why}")
    findings = inspector.inspect(case.frame)
    return Example(case, findings, Outcome.of(case, findings))


def _tally(tally: PixelTally, example: Example) -> None:
    """Only the window around the maps and the mask is drawn. The rest of the frame is sound, and scores 0."""
    mask, size = example.case.mask, example.case.frame.size
    corners = [one.map.corners_px for one in example.findings if one.map]
    if mask is not None:
        x, y, width, height = cv2.boundingRect(np.asarray(mask, bool).view(np.uint8))
        corners += [np.array([(x, y), (x + width, y + height)])] * bool(width)
    points = np.concatenate(corners or [np.zeros((1, 2))])
    least = np.clip(np.floor(points.min(0)), 0, np.subtract(size, 1)).astype(int)
    most = np.clip(np.ceil(points.max(0)) + 1, least + 1, size).astype(int)
    window = Window(*least.tolist(), *(most - least).tolist())
    scores = frame_map(example.findings, window[2:], window[:2])
    tally.add(scores, None if mask is None else mask[window.slices()], elsewhere=size[0] * size[1] - scores.size)
