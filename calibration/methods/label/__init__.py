"""Calibrating and evaluating the check of a part against its label. Only a calibration loads torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe

from ...datasets.labelled import read_empty, read_labelled
from ...options import MIN_PARTS, Options
from ...progress import Progress, silent
from .evaluate import evaluate_labels
from .words import meanings_of

if TYPE_CHECKING:
    from ...outcome import Calibration

__all__ = ["calibrate_labels", "evaluate_labels"]

ABLATIONS = ("within", "neighbours")
MAX_LABELS = 200


def calibrate_labels(
    root: Path, options: Options, progress: Progress | None = None, base: Recipe | None = None
) -> "Calibration":
    """A new recipe from train/<label>/, or `base` with this check. Bad input is refused before torch loads."""
    if wrong := [name for name in options.without if name not in ABLATIONS]:
        raise InputError(f"--without {wrong[0]}: label can go without {' or '.join(ABLATIONS)}")
    frames = {label: own[: options.shots] for label, own in read_labelled(root, "train").items()}
    if len(frames) > MAX_LABELS:
        raise InputError(f"{root}: holds {len(frames)} labels, and a recipe takes {MAX_LABELS} at most")
    for label, own in frames.items():
        if len(own) < MIN_PARTS:
            raise InputError(f"{root}: each label needs {MIN_PARTS} frames, and {label} has {len(own)}")
    meanings = meanings_of(list(frames), options.words)

    from .calibrate import calibration_of

    return calibration_of(frames, read_empty(root), meanings, options, progress or silent, base)
