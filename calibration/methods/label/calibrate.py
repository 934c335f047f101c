"""Calibrating the label check from a folder. Bad input is refused here, before torch loads."""

from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe

from ...options import MIN_PARTS, Options
from ...outcome import Calibration
from ...progress import Progress, silent
from .folders import read_empty, read_labelled
from .words import meanings_of

MAX_LABELS = 200


def calibrate_labels(
    root: Path, options: Options, progress: Progress = silent, base: Recipe | None = None
) -> Calibration:
    """A new recipe from train/<label>/, or `base` with this check."""
    frames_by_label = {label: frames[: options.shots] for label, frames in read_labelled(root, "train").items()}
    if len(frames_by_label) > MAX_LABELS:
        raise InputError(f"{root}: holds {len(frames_by_label)} labels, and a recipe takes {MAX_LABELS} at most")
    for label, frames in frames_by_label.items():
        if len(frames) < MIN_PARTS:
            raise InputError(f"{root}: each label needs {MIN_PARTS} frames, and {label} has {len(frames)}")
    meanings = meanings_of(list(frames_by_label), options.words)

    from .fit import fit_labels

    return fit_labels(frames_by_label, read_empty(root), meanings, options, progress, base)
