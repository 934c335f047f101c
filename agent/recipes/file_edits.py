"""Noticing that a recipe file was replaced, or that the station file's `recipe` key names another.

A recipe reaches a station by an activation or by such an edit, and the later of the two holds. To know which was
later, the choice records the files' shas whenever a recipe takes over.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe

from ..config import StationFile
from ..record import audit
from .choice import Choice, Revision, SeenFiles
from .store import RecipeStore

# In place of a file's sha
MISSING = "missing"
UNREADABLE = "unreadable"


class Candidate(NamedTuple):
    """The recipe to load."""

    path: Path
    is_edit: bool = False
    replaces: Revision | None = None  # for an edit: what served before, if the store has it


class FileEdits:
    """The station file's recipes as they are now, beside what the choice has recorded of them."""

    def __init__(self, config: StationFile, choice: Choice) -> None:
        self._config = config
        self._choice = choice
        self._store = RecipeStore(config)
        self._files = config.recipe_files()
        self._default = config.recipe.stem if config.recipe else ""
        self._shas = {product: _sha_of(path) for product, path in self._files.items()}
        self._seen = choice.files or SeenFiles(self._default, self._shas)

    def for_product(self, product: str) -> Candidate:
        if self._is_replaced(product):
            return Candidate(self._files[product], True, self.last_served(product))
        return Candidate(self._store.file_for(product, self._choice))

    def for_station(self) -> Candidate:
        """What to serve after a start or a reload."""
        chosen = self._choice.product
        key_changed = self._seen.recipe != self._default
        file_replaced = self._is_replaced(self._default)
        if chosen is None:
            picks_default = key_changed or file_replaced
        else:  # an edit never overrules the PLC, and a new revision of one product does not end another's run
            picks_default = self._has_one_product and file_replaced
            picks_default |= key_changed and self._config.changeover.source is None
        if picks_default and self._config.recipe:
            return Candidate(self._config.recipe, True, self.last_served(chosen or self._seen.recipe))
        return self.for_product(chosen) if chosen else Candidate(self._store.active_file(self._choice))

    def recorded_in(self, choice: Choice, product: str, by_request: bool) -> Choice:
        """The choice once `product` has taken over. A person's or the PLC's request outdates earlier edits."""
        dealt_with = {product}
        if by_request and self._has_one_product:
            dealt_with.add(self._default)
        shas = {}
        for name, sha in self._shas.items():
            shas[name] = sha if name in dealt_with and sha != MISSING else self._seen.shas.get(name, sha)
        recipe_key = self._default if by_request or product == self._default else self._seen.recipe
        return replace(choice, files=SeenFiles(recipe_key, shas))

    def unused(self, running: bool) -> Iterator[str]:
        """A sentence for each recipe that the station file names, and that a reader would wrongly think is in use."""
        chosen = self._choice.product
        if self._default and chosen not in (None, self._default) and self._seen.recipe != self._default:
            yield f"the station file now names {self._config.recipe}, but {chosen} is the active product"
        for product, path in self._files.items():
            overruled = product in self._choice.trails or (self._has_one_product and chosen not in (None, product))
            if self._is_replaced(product) and (overruled or running):
                yield f"{path} was replaced, and the station has not taken the new file"
            elif overruled and self._has_never_served(product):
                yield f"{path} has never served here, because an activated recipe takes its place"

    @property
    def _has_one_product(self) -> bool:
        return list(self._files) == [self._default] and self._config.changeover.source is None

    def _is_replaced(self, product: str) -> bool:
        if product not in self._shas or product not in self._seen.shas:
            return False
        return self._shas[product] not in (MISSING, self._seen.shas[product])

    def _has_never_served(self, product: str) -> bool:
        sha = self._shas[product]
        return sha != MISSING and sha not in audit.shas_ever_active(self._config.state_dir)

    def last_served(self, product: str) -> Revision | None:
        if trail := self._choice.trails.get(product):
            return trail[-1]
        revision = Revision(product, self._seen.shas.get(product, MISSING))
        return revision if self._store.file(revision).exists() else None


def _sha_of(path: Path) -> str:
    try:
        return str(Recipe.peek(path)["sha"]) if path.exists() else MISSING
    except (InputError, OSError):
        return UNREADABLE
