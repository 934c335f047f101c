"""Revisions that keep a recipe's weights, and so can be tried on its engines."""

import copy
from dataclasses import replace

from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Contents, Recipe
from depthgate.models.runtimes.cache import graph_digest
from depthgate.models.view import View


def has_same_weights(old: Recipe, new: Recipe) -> bool:
    return list(map(graph_digest, old.checks)) == list(map(graph_digest, new.checks))


def is_only_stricter(old: Recipe, new: Recipe) -> bool:
    """Whether it has the old recipe's view and checks with no threshold higher, which needs no trial of those."""
    pairs = zip(old.checks, new.checks, strict=False)
    if any(after.threshold > before.threshold for before, after in pairs):
        return False

    def without_thresholds(recipe: Recipe) -> str:
        checks = tuple(replace(spec, threshold=1.0, marks={}, hand_factor=1.0) for spec in recipe.checks)
        return Contents(recipe.view, checks, old.made, recipe.smallest_defect).checksum()

    return without_thresholds(old) == without_thresholds(new)


def reseated(inspector: Inspector, revision: Recipe) -> Inspector:
    """The same engines, for a revision that has the same weights."""
    twin = copy.copy(inspector)
    twin.recipe = revision
    return twin


def seeing_as(inspector: Inspector, other: View) -> Inspector:
    """It finds parts as the other view does, and then crops and judges them in its own way."""
    view = inspector.recipe.view
    return reseated(inspector, replace(inspector.recipe, view=replace(other, cutter=view.cutter, limits=view.limits)))
