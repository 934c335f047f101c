"""The station's own copies of its recipes, and the stored choice among them."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from depthgate.calibration.revision.compare import Comparison
from depthgate.models.errors import InputError, causes
from depthgate.models.recipe import Recipe, write_whole

from ..config import StationFile
from .choice import Choice, Revision

FOLDER = "recipes"  # in the state folder: <sha>/<product>.recipe, and the choice
CHOICE_FILE = "choice.json"
CHOICE = TypeAdapter(Choice)
MAX_SPARE = 10  # files that no rollback leads to, kept so that recorded parts can still be explained


class RecipeStore:
    """Anyone may read it and add to it. Only the holder of the state folder's lock may call `save_choice`."""

    def __init__(self, config: StationFile) -> None:
        self._config = config
        self._folder = config.state_dir / FOLDER

    def file(self, revision: Revision) -> Path:
        """Where the copy of a revision is, or would be."""
        return self._folder / revision.sha / f"{revision.name}.recipe"

    def add_file(self, path: Path, product: str | None = None) -> Recipe:
        """Copy a recipe into the store, where it outlives whatever happens to the original. Returns the copy."""
        recipe = Recipe.read(path)
        copy = self.file(Revision(product or recipe.name, recipe.sha))
        if copy == path:
            return recipe
        with suppress(InputError):  # unless the copy is missing or damaged, it needs no writing
            return Recipe.read(copy)
        write_whole(copy, path.read_bytes())
        return Recipe.read(copy)

    def add_new(self, recipe: Recipe, product: str) -> Recipe:
        """Store a recipe that has no file yet."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder, prefix=".") as draft:
            stored = self.add_file(recipe.write(Path(draft, "new.recipe")).path, product)
        self._delete_spares(self.choice(), product)
        return stored

    def keep_copy(self, recipe: Recipe) -> Path | None:
        """Make sure of a copy of a recipe that is about to serve. None if there is no room, which must not stop it."""
        copy = self.file(Revision.of(recipe))
        with suppress(OSError, InputError):
            if copy.exists() or self.add_file(recipe.path).sha == recipe.sha:
                return copy
        return None

    def save_trial(self, old: Recipe, new: Recipe, comparison: Comparison) -> None:
        """Note what `new` lets through, for its activation. Leave out the kept set, as marks may change till then."""
        if comparison.marks:
            with suppress(OSError):
                write_whole(self._trial_file(old, new), (comparison.why_blinder() or "").encode())

    def trial(self, old: Recipe, new: Recipe) -> str | None:
        """What `new` no longer stops, in words. None if the two have not been tried."""
        try:
            return self._trial_file(old, new).read_text("utf-8")
        except OSError:
            return None

    def revisions(self) -> list[Revision]:
        """Newest first."""
        files = sorted(self._folder.glob("[!.]*/*.recipe"), key=lambda file: -file.stat().st_mtime_ns)
        return [Revision(file.stem, file.parent.name) for file in files]

    def find(self, sha_start: str, product: str | None = None) -> Path:
        files = {revision: self.file(revision) for revision in self.revisions()}
        for row in self.listing():  # which adds the station file's products that have not served yet
            files.setdefault(Revision(row["name"], row["sha"]), Path(row["file"]))
        found = [rev for rev in files if rev.sha.startswith(sha_start) and product in (None, rev.name)]
        if len({revision.sha for revision in found}) != 1:
            raise InputError(f"{sha_start}: {'several' if found else 'none'} of the station's recipes have such a sha")
        return files[found[0]]

    def choice(self) -> Choice:
        path = self._folder / CHOICE_FILE
        try:
            return CHOICE.validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return Choice()
        except ValidationError as error:
            raise InputError(f"{path}: {causes(error)}; delete it to use the station file's recipe") from None

    def save_choice(self, choice: Choice) -> None:
        """Also deletes the oldest copies that no rollback leads to."""
        write_whole(self._folder / CHOICE_FILE, CHOICE.dump_json(choice))
        self._delete_spares(choice)

    def file_for(self, product: str, choice: Choice | None = None) -> Path:
        """A product's revision in force: the last one activated, or else the one that the station file names."""
        if trail := (choice or self.choice()).trails.get(product):
            return self.file(trail[-1])
        if path := self._config.recipe_files().get(product):
            return path
        raise InputError(f"the station holds no recipe named {product}")

    def active_file(self, choice: Choice | None = None) -> Path:
        choice = choice or self.choice()
        if choice.product:
            return self.file_for(choice.product, choice)
        if self._config.recipe is None:
            raise InputError("the station has no recipe yet; set one up on its page")
        return self._config.recipe

    def has_active(self, choice: Choice | None = None) -> bool:
        """False until a station whose file names no recipe has been set up."""
        return bool(self._config.recipe or (choice or self.choice()).product)

    def listing(self) -> list[dict[str, Any]]:
        """Every revision, newest first, and then the station file's recipes that have no copy here.

        A row is `current` if it is its product's revision in force, and `active` if that product is the station's.
        """
        choice = self.choice()
        active = self.active_file(choice) if self.has_active(choice) else None
        rows: dict[Revision, dict[str, Any]] = {}
        for path in [*map(self.file, self.revisions()), *self._config.recipe_files().values()]:
            row = self._describe(path)
            row = rows.setdefault(Revision(row["name"], row["sha"]), row)
            row["active"] |= path == active
            with suppress(InputError):
                row["current"] |= path == self.file_for(path.stem, choice)
        return list(rows.values())

    def _trial_file(self, old: Recipe, new: Recipe) -> Path:
        return self._folder / new.sha / f"tried-against-{old.sha}.txt"

    def _delete_spares(self, choice: Choice, also_of: str | None = None) -> None:
        """Of the products that have been activated, and of `also_of`."""
        needed = {revision.sha for trail in choice.trails.values() for revision in trail}
        needed |= set(choice.files.shas.values()) if choice.files else set()
        spares = [rev for rev in self.revisions() if rev.name in (*choice.trails, also_of) and rev.sha not in needed]
        for spare in spares[MAX_SPARE:]:
            shutil.rmtree(self.file(spare).parent, ignore_errors=True)

    def _describe(self, path: Path) -> dict[str, Any]:
        row: dict[str, Any] = {"name": path.stem, "number": self._config.number_of(path.stem), "file": str(path)}
        try:
            row |= Recipe.peek(path)
        except (InputError, OSError) as error:
            row |= {"sha": "", "made_at": "", "thresholds": [], "origin": "", "error": str(error)}
        return row | {"active": False, "current": False}
