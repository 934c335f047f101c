"""The frames of good parts that a station holds, and fitting a recipe to some without slowing the line."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from depthgate.calibration.datasets.listing import Unlisted
from depthgate.calibration.options import METHOD_OPTIONS, Options
from depthgate.calibration.progress import Progress, silent
from depthgate.calibration.revision.ignored import carry_ignored
from depthgate.calibration.revision.renew import (
    empty_for,
    options_of,
    renew_view,
    require_good_parts_to_teach,
    scene_of,
)
from depthgate.calibration.samples import Samples
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.recipe import CheckSpec, Recipe
from depthgate.models.view import View

from ..config import StationFile
from ..record.marks import kept_set

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_MARKED = 100
NICENESS = 10


def give_way(config: StationFile, wholly: bool) -> None:
    """Lower every thread's priority. `wholly` leaves this process only the time that nothing else wants."""
    # A source that waits for its reader leaves no such time, and has no deadlines to miss.
    idle = wholly and (config.camera.live or config.camera.fps is not None)
    for thread in (int(task.name) for task in Path("/proc/self/task").iterdir()):
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, max(NICENESS, os.getpriority(os.PRIO_PROCESS, thread)))
            if idle:
                os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


def marked_good(state_dir: Path, recipe: Recipe, like: Frame | None) -> list[Frame]:
    """The newest frames whose part was marked good and was alone, as any beside it may have been bad."""
    frames = (known.frames[0] for known in kept_set(state_dir, recipe.name, "good")[-MAX_MARKED:])
    alike = (frame for frame in frames if like is None or (frame.size, frame.lens) == (like.size, like.lens))
    return [frame for frame in alike if _shows_one(recipe.view, frame)]


def _shows_one(view: View, frame: Frame) -> bool:
    parts = view.detect(frame).parts
    return bool(parts) if view.scene.kind == "surface" else sum(part.whole for part in parts) == 1


def joined(*frames: Sequence[T]) -> Sequence[T]:
    """Without reading or listing any."""
    return Unlisted(lambda: (partial(own.__getitem__, index) for own in frames for index in range(len(own))))


def refit(old: Recipe | None, samples: Samples, progress: Progress = silent, **changes: Any) -> Recipe:
    """A new fit of each check with its own options, but for `changes`. A label check and watches are carried over."""
    from depthgate.calibration.calibrate import calibrate

    if old is None:
        return calibrate(samples, Options(**changes), progress).recipe
    require_good_parts_to_teach(old)
    if changes.get("scene", scene_of(old)) == scene_of(old):
        empty_for(old, samples)
    new = _in_the_old_crop(old, samples, changes) if old.needs_label else None
    if new is None and options_of(old).ignore and "ignore" not in changes:
        first, boxes = carry_ignored(old.view, samples.good)
        good = joined(samples.good[first : first + 1], samples.good[:first], samples.good[first + 1 :])
        samples, changes = replace(samples, good=good), changes | {"ignore": boxes}
    summary: list[str] = []
    for spec in old.checks[: len(old.checks) - old.needs_label]:
        new = calibrate(samples, replace(_again(old, spec), **changes), progress, new, old).recipe
        summary += new.made.summary
    assert new
    return replace(new, watches=old.watches, made=replace(new.made, summary=tuple(dict.fromkeys(summary))))


def with_check(old: Recipe, method: str, samples: Samples, progress: Progress, **changes: Any) -> Recipe:
    """With one more check, or that one fitted anew. The view and the other checks stay."""
    from depthgate.calibration.calibrate import calibrate

    same = next((spec for spec in old.checks if spec.method == method), None)
    plain: dict[str, Any] = {name: getattr(Options, name) for name in METHOD_OPTIONS} | {"method": method}
    options = _again(old, same) if same else replace(options_of(old), **plain)
    return calibrate(samples, replace(options, **changes), progress, old).recipe


def _again(old: Recipe, spec: CheckSpec) -> Options:
    """A recipe may come from another machine, without its textures, and must still be renewed here."""
    options = options_of(old, spec)
    if options.textures is None or Path(options.textures).is_dir():
        return options
    log.warning("The folder of textures %s is not here, so procedural ones take their place", options.textures)
    return replace(options, textures=None)


def _in_the_old_crop(old: Recipe, samples: Samples, changes: dict[str, Any]) -> Recipe:
    """A capture shows one label's parts, which cannot teach a label check again. So the crop that it knows stays."""
    if {"ignore", "scene"} & set(changes):
        raise InputError(f"{old.name} checks labels, so another crop needs `depthgate calibrate` on all of its parts")
    moved = {key: changes[key] for key in changes.keys() & {"roi", "travel_degrees"}}
    return replace(renew_view(old, samples, **moved), sha="")
