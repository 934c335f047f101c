"""The paper's test: three kinds of outlier are mixed into the test frames, in several proportions."""

import math
from collections.abc import Callable, Mapping, Sequence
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
HEADLINE_PROPORTION = 0.05
KINDS = 3  # of outlier
MIN_FRAMES, MAX_FRAMES = KINDS + 1, 10_000
MAX_MIX_UPS = 2000  # as many as the largest proportion of the most frames
FOREIGN_WORDS = ("lantern", "violin", "harbour", "pepper", "glacier", "thimble", "ZZ-00000")

LabelledFrame = tuple[str, Callable[[], Frame]]  # a label, and what reads the frame


@dataclass(frozen=True)
class Result:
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
    def of(cls, right: Sequence[Result], outliers: Sequence[Result]) -> "Figures":
        tpr, fpr = _stopped(outliers), _stopped(right)
        accuracy = (tpr * len(outliers) + (1 - fpr) * len(right)) / (len(outliers) + len(right))
        auc = image_auroc([result.severity for result in right], [result.severity for result in outliers])
        reason_right = float(np.mean([result.reason_right for result in outliers]))
        return cls(len(outliers), accuracy, tpr, fpr, auc, reason_right)


@dataclass(frozen=True)
class LabelEvaluation:
    right: Sequence[Result]  # every frame under its own label
    outliers: Mapping[str, Sequence[Result]]  # by kind; each kind's are made from every third frame, in order
    mix_ups: Sequence[Result]
    strangers: Sequence[Result]  # parts of labels that were not calibrated, under ones that were

    def at(self, proportion: float) -> dict[str, Figures]:
        """Outliers take the place of the frames that they were made from."""
        count = _count(proportion, len(self.right))
        by_kind = {kind: results[:count] for kind, results in self.outliers.items() if results}
        by_kind[POOLED] = [result for results in by_kind.values() for result in results]
        return {kind: Figures.of(self.right[KINDS * count :], results) for kind, results in by_kind.items()}

    def to_dict(self) -> dict[str, Any]:
        tables = {f"{proportion:g}": self.at(proportion) for proportion in PROPORTIONS}
        headline = self.at(HEADLINE_PROPORTION)
        return {
            "auroc": headline[POOLED].auc,
            "frames": len(self.right),
            "false_reject_rate": _stopped(self.right),
            "mix_ups": len(self.mix_ups),
            "escape_rate": 1 - _stopped(self.mix_ups) if self.mix_ups else None,
            "strangers": len(self.strangers),
            "stranger_escape_rate": 1 - _stopped(self.strangers) if self.strangers else None,
            "by_kind": {kind: {name: asdict(table[kind]) for name, table in tables.items()} for kind in headline},
        }

    def in_words(self) -> list[str]:
        lines = [f"{'outliers':16}{'each':>5}{'count':>7}{'accuracy':>10}{'TPR':>8}{'FPR':>8}{'AUC':>8}{'reason':>8}"]
        for proportion in PROPORTIONS:
            for kind, figures in self.at(proportion).items():
                values = figures.accuracy, figures.tpr, figures.fpr, figures.auc, figures.reason_right
                cells = "".join(f"{value:8.4f}" for value in values)
                lines.append(f"{kind:16}{proportion:5.0%}{figures.outliers:7}  {cells}")
        auc = self.at(HEADLINE_PROPORTION)[POOLED].auc
        lines.append(f"With the kinds pooled at {HEADLINE_PROPORTION:.0%} each, the AUC is {auc:.4f}.")
        for results, name in (
            (self.right, "parts under their own label"),
            (self.mix_ups, "parts under another's label"),
            (self.strangers, "parts that were not calibrated, under a label that was"),
        ):
            if results:
                lines.append(f"Stopped {_stopped(results):.2%} of {len(results)} {name}.")
        return lines


def evaluate_labels(inspector: Inspector, root: Path) -> LabelEvaluation:
    """On test/<label>/. The same data always gives the same outliers."""
    labels = list(inspector.recipe.checks[-1].settings["labels"])
    rng = np.random.default_rng(0)
    known, unknown = _shuffled_frames(root, labels, rng)
    if len(known) < MIN_FRAMES:
        needs = f"needs {MIN_FRAMES} frames under the recipe's labels, such as {labels[0]}"
        raise InputError(f"{root}: {needs}, and has {len(known)}")

    # The first frames are dealt in turn to the three kinds of outlier.
    dealt = KINDS * _count(max(PROPORTIONS), len(known))
    for_attribute, for_class, for_mixed = (known[start:dealt:KINDS] for start in range(KINDS))
    to_mix_up = for_class + for_attribute + for_mixed + known[dealt:] if len(labels) > 1 else []

    tester = _Tester(inspector, labels, rng)
    mix_ups = [tester.mixed_up(read(), label) for label, read in to_mix_up[:MAX_MIX_UPS]]
    odd_in_one_view = zip(cycle((tester.odd_part, tester.odd_label)), for_mixed)
    outliers = {
        ATTRIBUTE: [tester.odd_in_both(read()) for _, read in for_attribute],
        CLASS: mix_ups[: len(for_class)],
        MIXED: [inspect_odd(read(), label) for inspect_odd, (label, read) in odd_in_one_view],
    }
    right = [tester.inspect_under(read(), label, Reason.OK) for label, read in known]
    strangers = [tester.mixed_up(read(), label, Reason.UNKNOWN_PART) for label, read in unknown]
    return LabelEvaluation(right, outliers, mix_ups, strangers)


def _shuffled_frames(
    root: Path, labels: Sequence[str], rng: np.random.Generator
) -> tuple[list[LabelledFrame], list[LabelledFrame]]:
    """The test frames of the recipe's labels, as the recipe spells those, and the frames of any other label."""
    label_of_key = {key_of(label): label for label in labels}
    keyed = [(key_of(label), read) for label, frames in read_labelled(root, "test").items() for read in frames.readers]
    shuffled = [keyed[index] for index in rng.permutation(len(keyed))[:MAX_FRAMES]]
    known = [(label_of_key[key], read) for key, read in shuffled if key in label_of_key]
    return known, [(key, read) for key, read in shuffled if key not in label_of_key]


@dataclass(frozen=True)
class _Tester:
    """Inspects frames as they are, and as each kind of outlier."""

    inspector: Inspector
    labels: Sequence[str]
    rng: np.random.Generator

    def inspect_under(self, frame: Frame, label: str, expected: Reason) -> Result:
        """Through the path that the station takes. A fault counts as stopped."""
        if why := self.inspector.recipe.view.mismatch(frame):
            raise InputError(f"{frame.origin}: {why}")
        findings = self.inspector.inspect(replace(frame, label=label))
        worst = max(findings, key=self._severity)
        return Result(self._severity(worst), worst.reason is expected)

    def mixed_up(self, frame: Frame, label: str, expected: Reason = Reason.WRONG_LABEL) -> Result:
        others = [other for other in self.labels if other != label]
        return self.inspect_under(frame, str(self.rng.choice(others)), expected)

    def odd_part(self, frame: Frame, label: str) -> Result:
        return self.inspect_under(self._randomised(frame), label, Reason.UNKNOWN_PART)

    def odd_label(self, frame: Frame, label: str) -> Result:
        return self.inspect_under(frame, self._foreign(), Reason.UNKNOWN_LABEL)

    def odd_in_both(self, frame: Frame) -> Result:
        return self.inspect_under(self._randomised(frame), self._foreign(), Reason.UNKNOWN_PART_AND_LABEL)

    def _foreign(self) -> str:
        word = str(self.rng.choice(FOREIGN_WORDS))
        while key_of(word) in map(key_of, self.labels):
            word += "x"
        return word

    def _randomised(self, frame: Frame) -> Frame:
        """Only where the parts are: a belt of noise would be a fault of the picture, and never reach the check."""
        view = self.inspector.recipe.view
        if view.mismatch(frame):  # which `inspect_under` reports
            return frame
        frame = view.conformed(frame)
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


def _stopped(results: Sequence[Result]) -> float:
    return float(np.mean([result.severity > 1 for result in results]))
