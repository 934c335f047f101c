"""Putting a check or a watch into a recipe, so that one false-reject rate holds for all its checks together."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime, timezone
from importlib.metadata import version

from depthgate.models.method_table import traits_of
from depthgate.models.recipe import CheckSpec, Made, Recipe
from depthgate.models.view import View

from .options import Options
from .threshold import threshold_for


def made_now(options: Options, frames: int, parts: int, summary: Sequence[str], left_out: Sequence[str] = ()) -> Made:
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return Made(now, version("depthgate"), asdict(options), frames, parts, tuple(left_out), tuple(summary))


def recipe_with(spec: CheckSpec, view: View, made: Made, base: Recipe | None = None) -> Recipe:
    """A recipe of this one check or watch, or else `base` with it, in the place of any of the same method.

    The spec's threshold must be for the whole of the false-reject rate in `made`.
    """
    old = base or Recipe(view, (), made)
    if traits_of(spec.method).is_watch:
        new = replace(old, view=view, watches=_with_spec(old.watches, spec))
    else:
        new = _with_check(replace(old, view=view), spec, made)
    if base is None or not base.sha:  # an unsaved base is a recipe that is still being put together
        return replace(new, made=replace(new.made, at=made.at, summary=made.summary))
    methods = ", ".join(graph.method for graph in new.graphs)
    summary = (f"Added {spec.method} to {base.name} {base.sha[:12]}, which now holds {methods}.", *made.summary)
    return replace(new, made=replace(new.made, at=made.at, by_version=made.by_version, summary=summary))


def at_rate(spec: CheckSpec, old_rate: float, new_rate: float) -> CheckSpec:
    """With its threshold scaled to another false-reject rate, so that one that was set by hand keeps its margin."""
    if new_rate == old_rate:
        return spec
    factor = threshold_for(spec.unseen_scores, new_rate) / threshold_for(spec.unseen_scores, old_rate)
    return replace(spec, threshold=spec.threshold * factor)


def _with_check(old: Recipe, spec: CheckSpec, made: Made) -> Recipe:
    """All the checks share the new false-reject rate equally."""
    rate = made.options["false_reject"]
    if not old.checks:
        return replace(old, checks=(spec,), made=made, smallest_defect=made.options["smallest_defect"])
    checks = _with_spec(old.checks, spec)
    old_share = old.made.options["false_reject"] / len(old.checks)
    new_share = rate / len(checks)
    shared = tuple(at_rate(check, rate if check is spec else old_share, new_share) for check in checks)
    # The counts of parts are those of the first check. The options stay those that made the view.
    first_made = made if checks[0] is spec else old.made
    options = old.made.options | {"false_reject": rate}
    return replace(old, checks=shared, made=replace(first_made, options=options))


def _with_spec(specs: tuple[CheckSpec, ...], new: CheckSpec) -> tuple[CheckSpec, ...]:
    """A check of labels goes last, as the first check's threshold is the one that people set."""
    by_method = {spec.method: spec for spec in (*specs, new)}
    return tuple(sorted(by_method.values(), key=lambda spec: traits_of(spec.method).needs_label))
