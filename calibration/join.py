"""Putting a check or a watch into a recipe, so that one false-reject rate holds for all its checks together."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime, timezone
from importlib.metadata import version

from depthgate.models.methods import WATCHES
from depthgate.models.recipe import CheckSpec, Made, Recipe
from depthgate.models.view import View

from .options import Options
from .threshold import threshold_for


def made_now(options: Options, frames: int, parts: int, summary: Sequence[str], left_out: Sequence[str] = ()) -> Made:
    at = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return Made(at, version("depthgate"), asdict(options), frames, parts, tuple(left_out), tuple(summary))


def recipe_with(spec: CheckSpec, view: View, made: Made, base: Recipe | None = None) -> Recipe:
    """A recipe of this one check or watch, or else `base` with it in the place of any of its method.

    The spec's threshold is for the whole of the rate in `made`. Checks share that rate equally.
    """
    old = base or Recipe(view, (), made)
    if spec.method in WATCHES:
        new = replace(old, view=view, watches=_with(spec, old.watches))
    else:
        checks, rate = _with(spec, old.checks), made.options["false_reject"]
        was = old.made.options["false_reject"] / max(len(old.checks), 1)
        shared = tuple(at_rate(one, rate if one is spec else was, rate / len(checks)) for one in checks)
        own = old if old.checks else replace(old, made=made, smallest_defect=made.options["smallest_defect"])
        counts = made if checks[0] is spec else own.made  # the parts are the first check's, and the options the view's
        rated = replace(counts, options=own.made.options | {"false_reject": rate})
        new = replace(own, view=view, checks=shared, made=rated)
    if base is None or not base.sha:  # one that is still being put together
        return replace(new, made=replace(new.made, at=made.at, summary=made.summary))
    held = ", ".join(one.method for one in new.graphs)
    summary = (f"Added {spec.method} to {base.name} {base.sha[:12]}, which now holds {held}.", *made.summary)
    return replace(new, made=replace(new.made, at=made.at, by_version=made.by_version, summary=summary))


def _with(spec: CheckSpec, specs: tuple[CheckSpec, ...]) -> tuple[CheckSpec, ...]:
    """A label check goes last, as the first check's threshold is the one that people set."""
    by_method = {one.method: one for one in specs} | {spec.method: spec}
    return tuple(sorted(by_method.values(), key=lambda one: one.method == "label"))


def at_rate(spec: CheckSpec, was: float, rate: float) -> CheckSpec:
    """For another false-reject rate. In proportion, so that a threshold that was set by hand keeps its margin."""
    if rate == was:
        return spec
    factor = threshold_for(spec.unseen_scores, rate) / threshold_for(spec.unseen_scores, was)
    return replace(spec, threshold=spec.threshold * factor)
