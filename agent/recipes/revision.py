"""The revisions that a running station makes when it is asked to, from frames that it already holds.

Each runs as a `Job`, since a fit needs torch and even writing a recipe would hold up verdicts. Each returns the path
of the new recipe in the store.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from depthgate.calibration.options import Box
from depthgate.calibration.revision import teach
from depthgate.calibration.revision.renew import (
    hand_factor,
    renew_view,
    require_good_parts_to_teach,
    signed,
    with_threshold,
)
from depthgate.calibration.samples import Samples
from depthgate.calibration.view import MAX_FRAMES
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe

from ..config import StationFile
from . import priority
from .areas import effect_in_words, with_ignored_areas
from .good_frames import empty_frames, unconfirmed
from .job import Reporter
from .lots import Lot
from .recalibration import Recalibration
from .store import RecipeStore

MIN_FOR_A_VIEW = 3  # frames of good parts
MAX_CUT_OFF_SHARE = 0.1  # of those frames may show no whole part in a new region


def taught_file(reporter: Reporter, config: StationFile, path: Path, arguments: dict[str, Any], who: str) -> bytes:
    """With the parts that are marked good added."""
    priority.lower_to_idle(config.camera)
    old = Recipe.read(path)
    require_good_parts_to_teach(old)
    recalibration = Recalibration(config, old.name, old, "teach", who, progress=reporter.progress)
    lot = Lot.marked(config.state_dir, old)
    new, _ = recalibration.make(lot, recalibration.screen(lot))
    return bytes(new.path)


def revised_file(reporter: Reporter, config: StationFile, path: Path, arguments: dict[str, Any], who: str) -> bytes:
    """With another threshold, region or ignored areas."""
    new = old = Recipe.read(path)
    changed = []
    if arguments["region"] is not None:
        new = _with_region(config.state_dir, old, arguments["region"])
        changed.append(f"the region set to {','.join(map(str, arguments['region']))}")
    areas = arguments["ignore"] if arguments["areas"] is None else arguments["areas"]
    if areas is not None:
        priority.lower_to_idle(config.camera)
        new = with_ignored_areas(config.state_dir, new, arguments, reporter.progress)
        changed.append(_areas_in_words(len(areas), new))
    if arguments["threshold"] is not None:
        new = with_threshold(new, arguments["threshold"])
        changed.append(f"the threshold set from {old.checks[0].threshold:.3g} to {arguments['threshold']:.3g}")
    new = RecipeStore(config).add_new(signed(new, old, who, ", and ".join(changed)), old.name)
    if areas is not None:
        reporter.progress("Building the engine", 0, 1)
        effect = effect_in_words(config.state_dir, old.name, Inspector(new, config.runtime))
        reporter.tell(effect=f"{effect} {_threshold_in_words(new, old)}".strip())
    reporter.progress("Comparing with the recipe in use", 0, 1)
    return bytes(new.path)


def _areas_in_words(count: int, new: Recipe) -> str:
    ignored = new.view.cutter.ignored
    areas = {0: "no area", 1: "1 area"}.get(count, f"{count} areas")
    ring = " all the way round" if ignored and ignored.all_round else ""
    return f"{areas} ignored{ring}"


def _threshold_in_words(new: Recipe, old: Recipe) -> str:
    moved = (
        f"On the new fit's scale, the threshold is {new.checks[0].threshold:.3g}; it was {old.checks[0].threshold:.3g}"
    )
    factor = hand_factor(new)
    if factor == 1:
        return f"{moved}."
    return (
        f"{moved}. As set by hand, it is {abs(factor - 1):.0%} {'over' if factor > 1 else 'under'} the calibrated one."
    )


def _with_region(state_dir: Path, old: Recipe, region: Box) -> Recipe:
    taught = teach.taught_frames(teach.without_unsound_frames(old))
    sound = (frame for frame in unconfirmed(state_dir, old.name) if teach.shows_sound_parts(old.view, frame))
    recent = list(islice(sound, MAX_FRAMES))
    good = taught if len(taught) >= MIN_FOR_A_VIEW else taught + recent
    if len(good) < MIN_FOR_A_VIEW:
        needs = f"this needs frames of {MIN_FOR_A_VIEW} good parts"
        raise InputError(f"{needs}, and there are {len(good)}; run `depthgate capture`")
    # The recent frames show where parts come now. The first test goes before a fit that may fail for want of parts.
    tried = recent if len(recent) >= MAX_FRAMES / 2 else taught + recent
    if old.view.scene.has_parts:
        _require_few_cut_off(tried, lambda frame: any(_lies_in(part, region) for part in old.view.detect(frame).parts))
    new = renew_view(old, Samples(good, empty_frames(state_dir, old)), roi=region)
    _require_few_cut_off(tried, lambda frame: any(part.whole for part in new.view.detect(frame).parts))
    return new


def _require_few_cut_off(frames: Sequence[Frame], shows_whole_part: Callable[[Frame], bool]) -> None:
    cut_off = sum(not shows_whole_part(frame) for frame in frames)
    if cut_off > MAX_CUT_OFF_SHARE * len(frames):
        raise InputError(f"that region cuts off {cut_off} of {len(frames)} good parts; make it larger")


def _lies_in(part: Part, region: Box) -> bool:
    x, y, width, height = region
    return (
        part.whole and part.box._replace(x=part.box.x - x, y=part.box.y - y).inside(width, height)[2:] == part.box[2:]
    )
