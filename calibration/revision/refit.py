"""Fitting a recipe again with the options that it was made with."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from depthgate.models.errors import InputError
from depthgate.models.recipe import CheckSpec, Recipe
from depthgate.models.taught import Taught

from ..datasets.listing import Unlisted
from ..options import METHOD_OPTIONS, Options
from ..progress import Progress, silent
from ..samples import Samples
from .ignored import carry_ignored, has_ignored
from .renew import empty_for, options_of, renew_view, require_good_parts_to_teach, scene_of

log = logging.getLogger(__name__)

T = TypeVar("T")


def joined(*sequences: Sequence[T]) -> Sequence[T]:
    """Lazy sequences as one, without reading or listing any."""
    return Unlisted(lambda: (partial(items.__getitem__, index) for items in sequences for index in range(len(items))))


def refit(old: Recipe | None, samples: Samples, progress: Progress = silent, **changes: Any) -> Recipe:
    """A new view, and a new fit of each check with its own options, but for `changes`."""
    from ..calibrate import calibrate

    if old is None:
        return calibrate(samples, Options(**changes), progress).recipe
    require_good_parts_to_teach(old)
    if changes.get("scene", scene_of(old)) == scene_of(old):
        empty_for(old, samples)  # raises if the scene needs empty frames and there are none
    if old.needs_label:
        return refit_checks(_with_the_same_crop(old, samples, changes), samples, progress, **changes)
    if has_ignored(old) and "ignore" not in changes:
        samples, boxes = _with_ignored_areas(old, samples)
        ignored = old.view.cutter.ignored
        changes = changes | {"ignore": boxes, "all_round": ignored is not None and ignored.all_round}
    return _with_new_checks(None, old, samples, progress, changes)


def refit_checks(old: Recipe, samples: Samples, progress: Progress = silent, **changes: Any) -> Recipe:
    """As `refit`, in the recipe's own view."""
    return _with_new_checks(replace(old, sha=""), old, samples, progress, changes)


def _with_new_checks(
    new: Recipe | None, old: Recipe, samples: Samples, progress: Progress, changes: dict[str, Any]
) -> Recipe:
    """Good parts cannot teach a label check or a watch, so those are carried over."""
    from ..calibrate import calibrate

    summary: list[str] = []
    for spec in old.checks[:-1] if old.needs_label else old.checks:
        new = calibrate(samples, replace(_options_for_refit(old, spec), **changes), progress, new, old).recipe
        summary += new.made.summary
    assert new
    distinct_lines = tuple(dict.fromkeys(summary))
    return replace(new, watches=old.watches, made=replace(new.made, summary=distinct_lines))


def with_check(old: Recipe, method: str, samples: Samples, progress: Progress, **changes: Any) -> Recipe:
    """With one more check, or that one fitted anew. The view and the other checks stay."""
    from ..calibrate import calibrate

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
    return replace(renew_view(old, samples, **view_changes), taught=Taught())
