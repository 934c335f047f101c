"""Changes to a station from its command line: through the station if it runs, and else in its state folder."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe

from ..config import StationFile
from ..recipes.activation import Succession
from ..recipes.requests import Action, Change
from ..recipes.store import RecipeBook
from ..record import audit, marks
from ..station.links import sole_use
from .control import NotRunning, ask, user_name

POLL_S = 0.05


class Desk:
    def __init__(self, config: StationFile) -> None:
        os.umask(0o007)  # the station, another user of the same group, must be able to change what is written here
        self.config, self.book = config, RecipeBook(config)
        self.who = f"{user_name(os.getuid())} (control)"

    def ask(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        return ask(self.config.state_dir, name, **arguments)

    def status(self) -> dict[str, Any] | None:
        """None when the station is not running."""
        try:
            return dict(self.ask("status")["status"])
        except NotRunning:
            return None

    def locate(self, given: Path | None) -> Path:
        """A recipe's file from its path, its product or the start of its sha; with nothing, the active one."""
        if given is None:
            return self.book.active()
        if not given.exists() and given.name == str(given):
            for look_up in (self.book.file_for, self.book.find):
                with suppress(InputError):
                    return look_up(given.name)
        return given

    def recipe_of(self, product: str) -> Recipe | None:
        """None for a product that has none yet."""
        try:
            path = self.book.file_for(product)
        except InputError:
            return None
        return Recipe.read(path) if path.exists() else None

    def activate(self, recipe: Recipe, allow_escapes: bool, detail: str = "") -> str:
        """`recipe` is from the book. Returns what happened, in words, or raises InputError."""
        return self._change("activate", sha=recipe.sha, name=recipe.name, allow_escapes=allow_escapes, detail=detail)

    def activate_file(self, path: Path, product: str | None, allow_escapes: bool) -> str:
        try:
            recipe = self.book.add(path, product)
        except InputError as error:
            self.note("activate refused", detail=str(error))
            raise
        return self.activate(recipe, allow_escapes)

    def roll_back(self) -> str:
        return self._change("rollback")

    def mark(self, result_id: int, truth: marks.Truth | None) -> bool:
        return marks.mark(self.config.state_dir, result_id, truth, self.who)

    def note(self, action: str, before: Any = None, after: Any = None, detail: str = "") -> None:
        audit.note(self.config.state_dir, self.who, action, before, after, detail)

    def _change(self, action: Action, **arguments: Any) -> str:
        try:
            change = self.ask(action, **arguments)["change"]
        except NotRunning:
            recipe = self._change_at_rest(Change(0, action, self.who, arguments))
            return f"{recipe.name} {recipe.sha[:12]} is active, and will serve when the station starts."
        while change["state"] == "working":
            time.sleep(POLL_S)
            change = self.ask("change", id=change["id"])["change"]
        if change["state"] == "failed":
            raise InputError(f"the recipe in use stays: {change['error']}")
        warning = f" Warning: {change['warning']}" if "warning" in change else ""
        return f"{change['recipe']} {change['recipe_sha'][:12]} is active.{warning}"

    def _change_at_rest(self, change: Change) -> Recipe:
        with sole_use(self.config.state_dir):
            old = None
            with suppress(InputError):  # a damaged recipe is a good reason for a change
                old = self.book.add(self.book.active())
            succession = Succession(self.config, change, old, self.book.choice())
            try:
                recipe = succession.prove(succession.find()).recipe
            except InputError as error:
                succession.audit(None, str(error))
                raise InputError(f"the recipe in use stays: {error}") from None
            self.book.choose(succession.choice_with(recipe))
            succession.audit(recipe)
            return recipe
