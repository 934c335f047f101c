"""A revision with another region or other ignored areas, from frames that the station already holds."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from depthgate.calibration.datasets import read_frames, read_samples
from depthgate.calibration.revision.renew import renew_view
from depthgate.calibration.samples import Samples
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.recipe import Recipe

from ..config import StationFile
from ..record import FOLDER, query
from ..record.frames import FRAMES, Category
from ..record.marks import marked_bad, marks
from . import priority
from .capture_folders import captures
from .refit import joined, marked_good, refit
from .store import RecipeStore

# Frames of good parts
MIN_FOR_A_VIEW = 3
MIN_FOR_A_FIT = 20
MAX_PASSES = 100


def revised_file(config: StationFile, path: Path, arguments: dict[str, Any]) -> bytes:
    """Runs in a child of the station, since a fit needs torch. Returns the path of the new recipe in the store."""
    if arguments["ignore"] is None:
        priority.lower()
        new = _with_region(config.state_dir, Recipe.read(path), arguments["region"])
    else:
        priority.lower_to_idle(config.camera)
        new = _with_ignored_areas(config.state_dir, Recipe.read(path), arguments)
    return bytes(RecipeStore(config).add_new(new, path.stem).path)


def _with_region(state_dir: Path, old: Recipe, region: tuple[int, int, int, int]) -> Recipe:
    marked = marked_good(state_dir, old, like=None)
    return renew_view(old, _good_samples(state_dir, old, marked, MIN_FOR_A_VIEW), roi=region)


def _with_ignored_areas(state_dir: Path, old: Recipe, arguments: dict[str, Any]) -> Recipe:
    marked = marked_good(state_dir, old, like=None)
    samples = _good_samples(state_dir, old, marked, min(MIN_FOR_A_FIT, old.made.parts))
    samples = replace(samples, bad=marked_bad(state_dir, old.name))
    if arguments["ignore"]:  # the boxes are in the pixels of the first good frame
        samples = replace(samples, good=joined([_good_frame(state_dir, arguments["drawn_on"])], samples.good))
    changes: dict[str, Any] = {"ignore": tuple(arguments["ignore"]), "keep": tuple(frame.origin for frame in marked)}
    if arguments["region"]:
        changes["roi"] = arguments["region"]
    return replace(refit(old, samples, **changes), camera=old.camera)


def _good_samples(state_dir: Path, recipe: Recipe, marked: list[Frame], min_count: int) -> Samples:
    """The last capture and the marked parts. Recorded passes are added if those are fewer than the recipe had."""
    samples = _last_capture(state_dir, recipe)
    good = joined(samples.good, marked)
    if len(good) < max(min_count, recipe.made.parts):
        good = joined(good, _recorded_passes(state_dir, recipe))
    if len(good) < min_count:
        needs = f"this needs frames of {min_count} good parts"
        raise InputError(f"{needs}, and there are {len(good)}; run `depthgate capture`")
    return replace(samples, good=good)


def _last_capture(state_dir: Path, recipe: Recipe) -> Samples:
    """Empty unless the recipe's view still fits it."""
    if folders := captures(state_dir, recipe.name):
        samples = read_samples(folders[-1])
        if not recipe.view.detect(samples.good[0]).trouble:
            return samples
    return Samples(())


def _recorded_passes(state_dir: Path, recipe: Recipe) -> list[Frame]:
    """The newest passes that were alone in their frame and have no mark."""
    files = (state_dir / FOLDER / FRAMES).glob(f"*/{Category.GOOD.value}/*/*")
    result_ids = {int(file.stem) for file in files if file.stem.isdecimal()} - set(marks(state_dir))
    frames: list[Frame] = []
    for result_id in sorted(result_ids, reverse=True):
        result = query.by_id(state_dir / FOLDER, result_id)
        if result and result["recipe"] == recipe.name and result["picture"]:
            frames += read_frames(Path(result["picture"]))
        if len(frames) == MAX_PASSES:
            break
    return [frame for frame in frames if not recipe.view.detect(frame).trouble]


def _good_frame(state_dir: Path, result_id: int) -> Frame:
    """The frame of a part that was marked good, or that passed and has no mark."""
    result = query.by_id(state_dir / FOLDER, result_id)
    if result and result["picture"]:
        mark = marks(state_dir).get(result_id)
        if mark == "good" or (mark is None and result["verdict"] == "pass"):
            return read_frames(Path(result["picture"]))[0]
    raise InputError(f"result {result_id}: areas must be drawn on the kept frame of a good part, as the fit uses it")
