"""The proof that an engine computes what calibration computed."""

from typing import TYPE_CHECKING

import numpy as np

from ..methods.loading import open_check
from .engine import Arrays, Engine

if TYPE_CHECKING:
    from ..recipe import CheckSpec


def check_golden(engine: Engine, spec: "CheckSpec", tolerance: float) -> None:
    """Raise unless each golden score is met within `tolerance` of the threshold, or of the score if that is higher."""
    if not len(spec.golden_scores):
        raise ValueError("the recipe holds no golden scores to check it against")
    outputs = engine.run(spec.golden_inputs)
    # Golden parts can score alike, so that a constant would pass the comparison below.
    if _vary(spec.golden_inputs) and not _vary(outputs):
        raise ValueError("it gives the same output for different parts")
    check = open_check(spec)
    for golden, *of_one_part in zip(spec.golden_scores, *outputs, strict=True):
        score = check.finish(tuple(of_one_part)).score
        if not abs(score - golden) <= tolerance * max(spec.threshold, golden):  # NaN fails too
            raise ValueError(f"it scores a golden part {score:.4g}, not {golden:.4g} (threshold {spec.threshold:.4g})")


def _vary(arrays: Arrays) -> bool:
    return any(np.any(array != array[0]) for array in arrays)
