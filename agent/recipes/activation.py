"""What a change of recipe involves, whether or not a station is running: find it, prove it, and write it down."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from depthgate.calibration.revision.compare import compare, verdict_on
from depthgate.calibration.revision.renew import with_threshold
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes.child import call_in_child
from depthgate.models.verdict import Verdict

from ..cameras.made_for import settings_for
from ..config import StationFile
from ..inspection.modes.triggered import check_mode
from ..record import audit
from ..record.marks import kept_set
from .requests import Change
from .store import Choice, RecipeBook, Revision

NAMED_ESCAPES = 5


@dataclass(frozen=True)
class Succession:
    config: StationFile
    change: Change
    old: Recipe | None
    choice: Choice

    def find(self) -> Recipe:
        book, action, asked = RecipeBook(self.config), self.change.action, self.change.arguments
        if action == "activate":
            return book.keep(Recipe.read(book.find(asked["sha"], asked["name"])))
        if action == "rollback":
            return Recipe.read(book.active(self.choice.rolled_back()))
        if action == "select":
            return book.keep(Recipe.read(book.file_for(asked["name"], self.choice)))
        assert self.old
        if asked.get("of") not in (None, self.old.sha):
            raise InputError("the recipe in use has changed meanwhile")
        return self._revised(book, self.old, asked)

    def prove(self, recipe: Recipe) -> Inspector:
        """Load and compile it, and try it on its golden crops and on the kept bad parts."""
        check_mode(self.config.trigger.mode, recipe)
        settings_for(self.config.camera, recipe)
        inspector = Inspector(recipe, self.config.runtime)
        if self.change.action in ("activate", "revise") and not self.change.arguments["allow_escapes"]:
            self._refuse_escapes(inspector)
        return inspector

    def choice_with(self, recipe: Recipe) -> Choice:
        if self.change.action == "select":
            return self.choice.picked_by_plc(recipe.name)
        if self.change.action == "rollback":
            return self.choice.rolled_back()
        return self.choice.activated(Revision.of(self.old) if self.old else None, Revision.of(recipe))

    def audit(self, recipe: Recipe | None, refusal: str = "") -> None:
        """Note that the recipe has taken over, or why none has."""
        change, asked = self.change, self.change.arguments
        told = [f"{key} {asked[key]}" for key in ("region", "ignore") if asked.get(key) is not None]
        told += [asked.get("detail", ""), "escapes allowed" * asked.get("allow_escapes", False), refusal]
        action = f"{change.action} refused" if refusal else change.action
        before, after = (one and audit.identity(one) for one in (self.old, recipe))
        audit.note(self.config.state_dir, change.who, action, before, after, "; ".join(filter(None, told)))

    def _revised(self, book: RecipeBook, recipe: Recipe, asked: dict[str, Any]) -> Recipe:
        name = recipe.name
        if asked["region"] is not None or asked["ignore"] is not None:
            from .revision import revised_file

            recipe = Recipe.read(Path(call_in_child(revised_file, self.config, book.keep(recipe).path, asked).decode()))
        if asked["threshold"] is not None:
            recipe = book.add_new(with_threshold(recipe, asked["threshold"]), name)
        return recipe

    def _refuse_escapes(self, new: Inspector) -> None:
        if self.old is None or self.old.sha == new.recipe.sha:
            return
        products = {self.old.name, new.recipe.name}  # a revision may come under another file name
        bad = [known for product in sorted(products) for known in kept_set(self.config.state_dir, product, "bad")]
        # The old recipe is loaded again only if need be: the one that serves belongs to the judge's thread.
        doubtful = [known for known in bad if verdict_on(known, known.frames[0], new) is not Verdict.REJECT]
        if escapes := doubtful and compare(Inspector(self.old, self.config.runtime), new, doubtful).escapes:
            raise InputError(refusal_of(escapes))


def refusal_of(escapes: list[str]) -> str:
    named = ", ".join(escapes[:NAMED_ESCAPES]) + ", ..." * (len(escapes) > NAMED_ESCAPES)
    parts = f"{len(escapes)} known bad part{'s' * (len(escapes) > 1)}"
    return f"it lets through {parts} that the recipe in use stops ({named}); --allow-escapes activates it anyway"
