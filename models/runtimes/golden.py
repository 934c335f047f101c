"""The golden check: an engine must give a recipe's stored crops the scores that calibration gave them."""

from typing import TYPE_CHECKING

import numpy as np

from ..methods.loading import open_check
from .engine import Arrays, Engine

if TYPE_CHECKING:
    from ..recipe import CheckSpec


class GoldenError(ValueError):
    """The engine runs, but its results are wrong."""


def check_golden(engine: Engine, spec: "CheckSpec", tolerance: float) -> None:
    """Raise unless each golden score is met within `tolerance` of the threshold, or of the score if that is higher."""
    if not len(spec.golden_scores):
        raise ValueError("the recipe holds no golden scores to check it against")
    outputs = engine.run(spec.golden_inputs)
    # Golden parts can score alike, so that a constant would pass the comparison below.
    if _differ_by_part(spec.golden_inputs) and not _differ_by_part(outputs):
        raise GoldenError("it gives the same output for different parts")
    check = open_check(spec)
    for golden, *part_outputs in zip(spec.golden_scores, *outputs, strict=True):
        score = check.finish(tuple(part_outputs)).score
        if not abs(score - golden) <= tolerance * max(spec.threshold, golden):  # NaN fails too
            raise GoldenError(f"it scores a golden part {score:.4g}, not {golden:.4g} (threshold {spec.threshold:.4g})")


def _differ_by_part(arrays: Arrays) -> bool:
    return any(np.any(array != array[0]) for array in arrays)
