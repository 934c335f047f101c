"""Which product and revision a station has been told to use. It is stored as JSON, so the field names stay."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe

MAX_ROLLBACKS = 10


class Revision(NamedTuple):
    name: str  # the product's
    sha: str

    @classmethod
    def of(cls, recipe: Recipe) -> "Revision":
        return cls(recipe.name, recipe.sha)


@dataclass(frozen=True)
class SeenFiles:
    """The station file's recipes as the station last dealt with them. Any difference from this is a later edit."""

    recipe: str  # the product that the `recipe` key named
    shas: dict[str, str]  # by product


@dataclass(frozen=True)
class Choice:
    product: str | None = None  # None until anything has been activated or selected
    wanted: str | None = None  # what the PLC asked for, until it serves
    # By product: the revisions that rollbacks go back through, and last the one in force.
    trails: dict[str, list[Revision]] = field(default_factory=dict)
    files: SeenFiles | None = None  # None in a state folder that has not recorded them yet

    def activated(self, old: Revision | None, new: Revision) -> "Choice":
        """`old` may be another product's, so that a rollback also undoes an activation under a new name."""
        trail = list(self.trails.get(new.name, []))
        if old and trail[-1:] != [old]:
            trail.append(old)
        if trail[-1:] != [new]:
            trail = [*trail[-MAX_ROLLBACKS:], new]
        return replace(self, product=new.name, trails=self.trails | {new.name: trail})

    def selected_by_plc(self, product: str) -> "Choice":
        """The line runs several products, so from now on no rollback leads from one to another."""
        trails = {name: [step for step in trail if step.name == name] for name, trail in self.trails.items()}
        return replace(self, product=product, trails=trails)

    def rolled_back(self) -> "Choice":
        trail = self.trails.get(self.product or "", [])
        if len(trail) < 2:
            raise InputError("there is no earlier recipe to go back to")
        *earlier, undone = trail
        target = earlier[-1]
        # The target may be another product's. The undone product then keeps the last revision that it had before.
        while earlier and earlier[-1].name != undone.name:
            earlier.pop()
        trails = {name: steps for name, steps in self.trails.items() if name != undone.name}
        if earlier:
            trails[undone.name] = earlier
        trails.setdefault(target.name, [target])
        return replace(self, product=target.name, trails=trails)
