"""The paper's test: three kinds of outlier are mixed into the test frames, in several proportions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.methods.label.text import key_of
from depthgate.models.verdict import Finding, Reason

from ...metrics import image_auroc
from .folders import read_labelled

ATTRIBUTE, CLASS, MIXED, POOLED = "attribute", "class", "attribute_class", "pooled"
PROPORTIONS = (0.02, 0.05, 0.1, 0.2)  # of the test frames, for each kind
HEADLINE = 0.05
MAX_FRAMES = 10_000
MAX_MIX_UPS = 2000  # as many as the largest proportion of the most frames
FOREIGN = ("lantern", "violin", "harbour", "pepper", "glacier", "thimble", "ZZ-00000")


@dataclass(frozen=True)
class Trial:
    """One frame under one label."""

    severity: float  # over 1 is stopped
    reason_right: bool


@dataclass(frozen=True)
class Figures:
    outliers: int
    accuracy: float
    tpr: float  # the share of outliers that were stopped
    fpr: float  # and of right parts
    auc: float | None
    reason_right: float  # the share of outliers that were stopped with the reason for their kind

    @classmethod
    def of(cls, right: Sequence[Trial], outliers: Sequence[Trial]) -> "Figures":
        tpr, fpr = _stopped(outliers), _stopped(right)
        accuracy = (tpr * len(outliers) + (1 - fpr) * len(right)) / (len(outliers) + len(right))
        auc = image_auroc([one.severity for one in right], [one.severity for one in outliers])
        return cls(len(outliers), accuracy, tpr, fpr, auc, float(np.mean([one.reason_right for one in outliers])))


@dataclass(frozen=True)
class LabelEvaluation:
    right: Sequence[Trial]  # every frame under its own label
    outliers: Mapping[str, Sequence[Trial]]  # by kind; each kind's are made from every third frame, in order
    mix_ups: Sequence[Trial]
    strangers: Sequence[Trial]  # parts of labels that were not calibrated, under ones that were

    def at(self, proportion: float) -> dict[str, Figures]:
        """Outliers take the place of the frames that they were made from."""
        count = _count(proportion, len(self.right))
        kinds = {kind: own[:count] for kind, own in self.outliers.items() if own}
        kinds[POOLED] = [one for own in kinds.values() for one in own]
        return {kind: Figures.of(self.right[3 * count :], own) for kind, own in kinds.items()}

    def to_dict(self) -> dict[str, Any]:
        tables = {f"{proportion:g}": self.at(proportion) for proportion in PROPORTIONS}
        pooled = self.at(HEADLINE)
        return {
            "auroc": pooled[POOLED].auc,
            "frames": len(self.right),
            "false_reject_rate": _stopped(self.right),
            "mix_ups": len(self.mix_ups),
            "escape_rate": 1 - _stopped(self.mix_ups) if self.mix_ups else None,
            "strangers": len(self.strangers),
            "stranger_escape_rate": 1 - _stopped(self.strangers) if self.strangers else None,
            "by_kind": {kind: {name: asdict(table[kind]) for name, table in tables.items()} for kind in pooled},
        }

    def in_words(self) -> list[str]:
        lines = [f"{'outliers':16}{'each':>5}{'count':>7}{'accuracy':>10}{'TPR':>8}{'FPR':>8}{'AUC':>8}{'reason':>8}"]
        for proportion in PROPORTIONS:
            for kind, own in self.at(proportion).items():
                cells = "".join(
                    f"{value:8.4f}" for value in (own.accuracy, own.tpr, own.fpr, own.auc, own.reason_right)
                )
                lines.append(f"{kind:16}{proportion:5.0%}{own.outliers:7}  {cells}")
        lines.append(f"With the kinds pooled at {HEADLINE:.0%} each, the AUC is {self.at(HEADLINE)[POOLED].auc:.4f}.")
        for trials, name in (
            (self.right, "parts under their own label"),
            (self.mix_ups, "parts under another's label"),
            (self.strangers, "parts that were not calibrated, under a label that was"),
        ):
            lines += [f"Stopped {_stopped(trials):.2%} of {len(trials)} {name}."] if trials else []
        return lines


def evaluate_labels(inspector: Inspector, root: Path) -> LabelEvaluation:
    """On test/<label>/. The same data always gives the same outliers."""
    [spec] = (spec for spec in inspector.recipe.checks if spec.method == "label")
    labels, rng = list(spec.settings["labels"]), np.random.default_rng(0)
    known = {key_of(label): label for label in labels}
    cases = [(key_of(label), read) for label, own in read_labelled(root, "test").items() for read in own.readers]
    cases = [cases[index] for index in rng.permutation(len(cases))[:MAX_FRAMES]]
    ours = [(known[key], read) for key, read in cases if key in known]
    if len(ours) < 4:
        raise InputError(f"{root}: needs 4 frames under the recipe's labels, such as {labels[0]}, and has {len(ours)}")
    bench = _Bench(inspector, labels, rng)
    made = ours[: 3 * _count(max(PROPORTIONS), len(ours))]
    swapped = made[1::3] + made[::3] + made[2::3] + ours[len(made) :] if len(labels) > 1 else []
    mix_ups = [bench.mixed_up(read(), label) for label, read in swapped[:MAX_MIX_UPS]]
    one_view = zip(cycle((bench.odd_part, bench.odd_label)), made[2::3])
    outliers = {
        ATTRIBUTE: [bench.odd_in_both(read()) for _, read in made[::3]],
        CLASS: mix_ups[: len(made) // 3],
        MIXED: [odd(read(), label) for odd, (label, read) in one_view],
    }
    right = [bench.trial(read(), label, Reason.OK) for label, read in ours]
    strangers = [bench.mixed_up(read(), "", Reason.UNKNOWN_PART) for key, read in cases if key not in known]
    return LabelEvaluation(right, outliers, mix_ups, strangers)


@dataclass(frozen=True)
class _Bench:
    inspector: Inspector
    labels: Sequence[str]
    rng: np.random.Generator

    def trial(self, frame: Frame, label: str, expected: Reason) -> Trial:
        """Through the path that the station takes. A fault counts as stopped."""
        if why := self.inspector.recipe.view.mismatch(frame):
            raise InputError(f"{frame.origin}: {why}")
        worst = max(self.inspector.inspect(replace(frame, label=label)), key=self._severity)
        return Trial(self._severity(worst), worst.reason is expected)

    def mixed_up(self, frame: Frame, label: str, expected: Reason = Reason.WRONG_LABEL) -> Trial:
        return self.trial(frame, str(self.rng.choice([other for other in self.labels if other != label])), expected)

    def odd_part(self, frame: Frame, label: str) -> Trial:
        return self.trial(self._randomised(frame), label, Reason.UNKNOWN_PART)

    def odd_label(self, frame: Frame, label: str) -> Trial:
        return self.trial(frame, self._foreign(), Reason.UNKNOWN_LABEL)

    def odd_in_both(self, frame: Frame) -> Trial:
        return self.trial(self._randomised(frame), self._foreign(), Reason.UNKNOWN_PART_AND_LABEL)

    def _foreign(self) -> str:
        word = str(self.rng.choice(FOREIGN))
        while key_of(word) in map(key_of, self.labels):
            word += "x"
        return word

    def _randomised(self, frame: Frame) -> Frame:
        """Only where the parts are: a belt of noise would be a fault of the picture, and never reach the check."""
        view = self.inspector.recipe.view
        if view.mismatch(frame):  # which its trial reports
            return frame
        picture = np.array(frame.colour if view.uses_colour else frame.depth)
        for part in view.detect(frame).parts:
            box = picture[part.box.slices()]
            box[:] = self.rng.integers(256, size=box.shape) if view.uses_colour else self.rng.permuted(box)
        return replace(frame, colour=picture) if view.uses_colour else replace(frame, depth=picture)

    def _severity(self, finding: Finding) -> float:
        """Of the label check alone. Beside other checks, the gross limits are theirs too."""
        if len(self.inspector.recipe.checks) == 1:
            return finding.severity
        return next((check.share for check in finding.checks if check.method == "label"), math.inf)


def _count(proportion: float, frames: int) -> int:
    return max(round(proportion * frames), 1)


def _stopped(trials: Sequence[Trial]) -> float:
    return float(np.mean([one.severity > 1 for one in trials]))
