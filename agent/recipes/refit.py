"""Fitting a recipe again with the options that it was made with, and the marked parts that join the fit."""

import logging
from collections.abc import Sequence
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

from ..record.marks import kept_set

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_MARKED = 100  # as many as a capture has, so that they do not outweigh it


def marked_good(state_dir: Path, recipe: Recipe, like: Frame | None) -> list[Frame]:
    """The newest frames whose part was marked good and was alone, as any beside it may have been bad."""
    like = like and recipe.conformed(like)
    frames = (known.frames[0] for known in kept_set(state_dir, recipe.name, "good")[-MAX_MARKED:])
    same_camera = (frame for frame in frames if like is None or (frame.size, frame.lens) == (like.size, like.lens))
    return [frame for frame in same_camera if _shows_one_part(recipe.view, frame)]


def _shows_one_part(view: View, frame: Frame) -> bool:
    """The tiles of a surface count as one."""
    parts = view.detect(frame).parts
    return sum(part.whole for part in parts) == 1 if view.scene.has_parts else bool(parts)


def joined(*sequences: Sequence[T]) -> Sequence[T]:
    """Lazy sequences as one, without reading or listing any."""
    return Unlisted(lambda: (partial(items.__getitem__, index) for items in sequences for index in range(len(items))))


def refit(old: Recipe | None, samples: Samples, progress: Progress = silent, **changes: Any) -> Recipe:
    """A new fit of each check with its own options, but for `changes`. A label check and watches are carried over."""
    from depthgate.calibration.calibrate import calibrate

    if old is None:
        return calibrate(samples, Options(**changes), progress).recipe
    require_good_parts_to_teach(old)
    if changes.get("scene", scene_of(old)) == scene_of(old):
        empty_for(old, samples)  # raises if the scene needs empty frames and there are none
    new, to_fit = None, old.checks
    if old.needs_label:
        new, to_fit = _with_the_same_crop(old, samples, changes), old.checks[:-1]
    elif options_of(old).ignore and "ignore" not in changes:
        samples, boxes = _with_ignored_areas(old, samples)
        changes = changes | {"ignore": boxes}
    summary: list[str] = []
    for spec in to_fit:
        new = calibrate(samples, replace(_options_for_refit(old, spec), **changes), progress, new, old).recipe
        summary += new.made.summary
    assert new
    distinct_lines = tuple(dict.fromkeys(summary))
    return replace(new, watches=old.watches, made=replace(new.made, summary=distinct_lines))


def with_check(old: Recipe, method: str, samples: Samples, progress: Progress, **changes: Any) -> Recipe:
    """With one more check, or that one fitted anew. The view and the other checks stay."""
    from depthgate.calibration.calibrate import calibrate

    if existing := next((spec for spec in old.checks if spec.method == method), None):
        options = _options_for_refit(old, existing)
    else:
        method_defaults: dict[str, Any] = {name: getattr(Options, name) for name in METHOD_OPTIONS}
        options = replace(options_of(old), method=method, **method_defaults)
    return calibrate(samples, replace(options, **changes), progress, old).recipe


def _options_for_refit(old: Recipe, spec: CheckSpec) -> Options:
    """A recipe may come from another machine, without its textures, and must still be renewed here."""
    options = options_of(old, spec)
    if options.textures is None or Path(options.textures).is_dir():
        return options
    log.warning("The folder of textures %s is not here, so procedural ones take their place", options.textures)
    return replace(options, textures=None)


def _with_ignored_areas(old: Recipe, samples: Samples) -> tuple[Samples, Any]:
    """The old recipe's ignored areas as boxes in one of the new frames, which is moved to the front for them."""
    good = samples.good
    index, boxes = carry_ignored(old.view, good)
    return replace(samples, good=joined(good[index : index + 1], good[:index], good[index + 1 :])), boxes


def _with_the_same_crop(old: Recipe, samples: Samples, changes: dict[str, Any]) -> Recipe:
    """A capture shows one label's parts, which cannot teach a label check again. So the crop that it knows stays."""
    if "ignore" in changes or "scene" in changes:
        raise InputError(f"{old.name} checks labels, so another crop needs `depthgate calibrate` on all of its parts")
    view_changes = {key: changes[key] for key in ("roi", "travel_degrees") if key in changes}
    return replace(renew_view(old, samples, **view_changes), sha="")
