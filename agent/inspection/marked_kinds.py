"""Naming defects by the examples that people have marked, as well as by those of the recipe."""

from collections.abc import Mapping
from dataclasses import replace

from depthgate.models.kinds.naming import NamedDefect, Namer
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding

Examples = tuple[NamedDefect, ...]


class MarkedKinds:
    """They belong to a product and not to a revision, so they hold at once and through every recalibration."""

    def __init__(self) -> None:
        self.examples: Mapping[str, Examples] = {}  # by product; it is replaced and never changed
        self._last: tuple[Examples, Examples, Namer] = (), (), Namer(())

    def namer(self, product: str, in_recipe: Examples) -> Namer:
        marked = self.examples.get(product, ())
        last_in_recipe, last_marked, namer = self._last
        if in_recipe is not last_in_recipe or marked is not last_marked:
            namer = Namer((*in_recipe, *marked))
            self._last = in_recipe, marked, namer
        return namer

    def named(self, finding: Finding, recipe: Recipe) -> Finding:
        if not (finding.defects and recipe.name in self.examples):
            return finding
        return replace(finding, defects=self.namer(recipe.name, recipe.named).named(finding.defects))
