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
from ..record.frames import Shelf
from ..record.marks import marked_bad, marks
from .capture_folders import captures
from .refit import give_way, joined, marked_good, refit
from .store import RecipeBook

MIN_FOR_A_VIEW, MIN_FOR_A_FIT = 3, 20
MAX_PASSES = 100


def revised_file(config: StationFile, path: Path, asked: dict[str, Any]) -> bytes:
    """For a child of the station, since a fit needs torch. Returns the path of the new recipe in the book."""
    give_way(config, wholly=asked["ignore"] is not None)
    old = Recipe.read(path)
    marked = marked_good(config.state_dir, old, None)
    if asked["ignore"] is None:
        new = renew_view(old, _samples(config.state_dir, old, marked, MIN_FOR_A_VIEW), roi=asked["region"])
    else:
        samples = _samples(config.state_dir, old, marked, min(MIN_FOR_A_FIT, old.made.parts))
        drawn_on = [_passed_frame(config.state_dir, asked["drawn_on"])] if asked["ignore"] else []
        samples = replace(samples, good=joined(drawn_on, samples.good), bad=marked_bad(config.state_dir, old.name))
        region = {"roi": asked["region"]} if asked["region"] else {}
        vouched = tuple(frame.origin for frame in marked)
        new = replace(refit(old, samples, ignore=tuple(asked["ignore"]), keep=vouched, **region), camera=old.camera)
    return bytes(RecipeBook(config).add_new(new, old.name).path)


def _samples(state_dir: Path, recipe: Recipe, marked: list[Frame], least: int) -> Samples:
    """The last capture if the camera still sees what it saw, the marked parts, and else recorded passes."""
    samples = Samples(())
    for folder in captures(state_dir, recipe.name)[-1:]:
        if not recipe.view.detect((captured := read_samples(folder)).good[0]).trouble:
            samples = captured
    good = joined(samples.good, marked)
    good = good if len(good) >= max(least, recipe.made.parts) else joined(good, _passes(state_dir, recipe))
    if len(good) < least:
        raise InputError(f"this needs frames of {least} good parts, and there are {len(good)}; run `depthgate capture`")
    return replace(samples, good=good)


def _passes(state_dir: Path, recipe: Recipe) -> list[Frame]:
    files = (state_dir / FOLDER / "frames").glob(f"*/{Shelf.GOOD.value}/*/*")
    marked = marks(state_dir)
    frames: list[Frame] = []
    for result_id in sorted({int(file.stem) for file in files if file.stem.isdecimal()} - set(marked), reverse=True):
        for result in query.find(state_dir / FOLDER, query.Filter(id=result_id, recipe=recipe.name)):
            frames += read_frames(Path(result["picture"])) if result["picture"] else []
        if len(frames) == MAX_PASSES:
            break
    return [frame for frame in frames if not recipe.view.detect(frame).trouble]


def _passed_frame(state_dir: Path, result_id: int) -> Frame:
    result = next(query.find(state_dir / FOLDER, query.Filter(id=result_id)), None)
    truth = result and marks(state_dir).get(result_id, "good" if result["verdict"] == "pass" else "bad")
    if not (result and result["picture"] and truth == "good"):
        raise InputError(
            f"result {result_id}: areas must be drawn on the kept frame of a good part, as the fit uses it"
        )
    return read_frames(Path(result["picture"]))[0]
