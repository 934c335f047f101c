"""A revision with other areas to ignore. It learns only from parts that a person has vouched for."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from depthgate.calibration.datasets import read_frames
from depthgate.calibration.options import Box
from depthgate.calibration.progress import Progress
from depthgate.calibration.revision import teach
from depthgate.calibration.revision.ignored import with_areas
from depthgate.calibration.revision.refit import refit_checks
from depthgate.calibration.revision.renew import hand_factor, require_good_parts_to_teach, with_threshold
from depthgate.calibration.samples import Samples
from depthgate.calibration.taught import digest_of
from depthgate.calibration.view.polygons import carried
from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.view import View

from ..record import FOLDER, query
from ..record.marks import marked_bad, marks, withdrawn
from .good_frames import empty_frames, marked_good
from .teaching import ENOUGH_FOR_A_FIT, MIN_FOR_A_FIT

MAX_REJECTS = 16  # that are tried on the revision, to tell whether its areas help
MAX_LOOKED_AT = 200  # rejects, among which those are sought


def with_ignored_areas(state_dir: Path, old: Recipe, arguments: dict[str, Any], progress: Progress) -> Recipe:
    """As the `revise` command asks. The crop stays, and a threshold that was set by hand keeps its margin."""
    require_good_parts_to_teach(old)
    if old.needs_label:
        raise InputError(f"{old.name} checks labels, so its areas need a new calibration from all of its parts")
    if arguments["areas"] is not None:
        areas = [_corners(box, old.view.cutter.size) for box in arguments["areas"]]
    else:
        areas = [_in_crop(old.view, _frame_of(state_dir, arguments["drawn_on"]), box) for box in arguments["ignore"]]
    base = teach.forgetting(old, withdrawn(state_dir, "good"), withdrawn(state_dir, "bad"))
    base = teach.without_unsound_frames(base)
    frames = _confirmed_frames(state_dir, base)
    samples = Samples(frames, empty_frames(state_dir, old), marked_bad(state_dir, old.name))
    new = refit_checks(with_areas(base, areas, arguments["all_round"], frames), samples, progress, keep=("all",))
    factor = hand_factor(old)  # and not the number itself, as each fit scores on a scale of its own
    return new if factor == 1 else with_threshold(new, new.checks[0].threshold * factor)


def effect_in_words(state_dir: Path, product: str, new: Inspector) -> str:
    """What a revision makes of the last rejects that are not marked bad. Empty if there are none."""
    marked = marks(state_dir)
    rejects = query.find(state_dir / FOLDER, query.Filter(reason="anomaly", recipe=product), MAX_LOOKED_AT, True)
    pictures = (result["picture"] for result in rejects if result["picture"] and marked.get(result["id"]) != "bad")
    try:
        frames = [read_frames(Path(picture))[0] for picture in islice(pictures, MAX_REJECTS)]
    except InputError:  # the record cannot be read, or a frame was trimmed just now
        return ""
    passed = sum(all(finding.passed for finding in new.inspect(frame)) for frame in frames)
    return f"Of the last {len(frames)} rejects, it passes {passed}." if frames else ""


def _confirmed_frames(state_dir: Path, recipe: Recipe) -> list[Frame]:
    """The taught frames, and where those are few, the parts that are marked good."""
    frames = teach.taught_frames(recipe)
    if len(frames) < min(ENOUGH_FOR_A_FIT, recipe.made.parts):
        with_marked = (*frames, *marked_good(state_dir, recipe.name, recipe.view))
        frames = list({digest_of(frame): frame for frame in with_marked}.values())
    if len(frames) < (needed := min(MIN_FOR_A_FIT, recipe.made.parts)):
        needs = f"a new fit of {recipe.name} needs frames of {needed} good parts, and there are {len(frames)}"
        raise InputError(f"{needs}; mark more parts as really good")
    return frames


def _corners(box: Sequence[float], size: tuple[int, int]) -> Array:
    """From shares of the crop to its pixels."""
    x, y, width, height = np.multiply(box, (*size, *size))
    return Window(x, y, width, height).corners


def _in_crop(view: View, frame: Frame, box: Box) -> Array:
    """From the frame's pixels to those of the crop of the part that is nearest to the box."""
    window = Window(*box)
    parts = [part for part in view.detect(frame).parts if part.whole]
    if not parts:
        raise InputError("the recipe finds no whole part in the frame that the areas were drawn on")
    nearest = min(parts, key=lambda part: float(np.hypot(*np.subtract((part.x_px, part.y_px), window.middle))))
    return carried(window.corners, np.linalg.inv(view.crop(frame, nearest).to_frame))


def _frame_of(state_dir: Path, result_id: int) -> Frame:
    result = query.by_id(state_dir / FOLDER, result_id)
    if not (result and result["picture"]):
        raise InputError(f"result {result_id}: its frame is not kept, so no area can be placed on it")
    return read_frames(Path(result["picture"]))[0]
