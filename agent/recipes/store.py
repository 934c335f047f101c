"""The recipes that a station holds, and which of them it has been told to use."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from depthgate.models.errors import InputError, causes
from depthgate.models.recipe import Recipe, write_whole

from ..config import StationFile

FOLDER = "recipes"  # in the state_dir: <sha>/<product>.recipe, and the choice
MAX_STEPS_BACK = 10
MAX_SPARE = 10  # files that no rollback leads to, kept so that recorded parts can still be explained


class Revision(NamedTuple):
    name: str  # the product's
    sha: str

    @classmethod
    def of(cls, recipe: Recipe) -> "Revision":
        return cls(recipe.name, recipe.sha)


@dataclass(frozen=True)
class Choice:
    product: str | None = None  # None until anything has been activated or selected
    wanted: str | None = None  # by the PLC, and not yet served
    # By product: its revision last, and before it those that rollbacks go back through.
    trails: dict[str, list[Revision]] = field(default_factory=dict)

    def activated(self, old: Revision | None, new: Revision) -> "Choice":
        trail = self.trails.get(new.name, [])
        trail = [*trail, old] if old and trail[-1:] != [old] else trail
        trail = trail if trail[-1:] == [new] else [*trail[-MAX_STEPS_BACK:], new]
        return replace(self.selected(new.name), trails=self.trails | {new.name: trail})

    def selected(self, name: str) -> "Choice":
        return replace(self, product=name, wanted=None if self.wanted == name else self.wanted)

    def picked_by_plc(self, name: str) -> "Choice":
        """The line runs several products, so no rollback may lead from one to another."""
        own = {product: [step for step in trail if step.name == product] for product, trail in self.trails.items()}
        return replace(self.selected(name), trails=own)

    def rolled_back(self) -> "Choice":
        if len(trail := self.trails.get(self.product or "", [])) < 2:
            raise InputError("there is no earlier recipe to go back to")
        *kept, left = trail
        trails = {name: steps for name, steps in self.trails.items() if name != left.name}
        # If that was another product's revision, the product keeps the one that it had before.
        while_left = [index for index, step in enumerate(kept) if step.name == left.name]
        trails |= {left.name: kept[: while_left[-1] + 1]} if while_left else {}
        return replace(self.selected(kept[-1].name), trails={kept[-1].name: kept[-1:]} | trails)


CHOICE = TypeAdapter(Choice)


class RecipeBook:
    """Anyone may read it and add to it. Only the holder of the state folder's lock may `choose`."""

    def __init__(self, config: StationFile) -> None:
        self._config, self._folder = config, config.state_dir / FOLDER

    def add(self, path: Path, name: str | None = None) -> Recipe:
        """The station's own copy of a recipe, which outlives whatever happens to the original."""
        recipe = Recipe.read(path)
        copy = self.file(Revision(name or recipe.name, recipe.sha))
        if copy.exists():
            with suppress(InputError):
                return recipe if copy == path else Recipe.read(copy)
        write_whole(copy, path.read_bytes())
        return Recipe.read(copy)

    def keep(self, recipe: Recipe) -> Recipe:
        """Hold a copy of a recipe that is about to serve. A full disk is no reason for it not to."""
        copy = self.file(Revision.of(recipe))
        with suppress(OSError, InputError):
            if copy.exists() or self.add(recipe.path).sha == recipe.sha:
                return replace(recipe, path=copy)
        return recipe

    def add_new(self, recipe: Recipe, name: str) -> Recipe:
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder, prefix=".") as draft:
            return self.add(recipe.write(Path(draft, "new.recipe")).path, name)

    def file(self, revision: Revision) -> Path:
        return self._folder / revision.sha / f"{revision.name}.recipe"

    def find(self, sha_start: str, name: str | None = None) -> Path:
        files = {one: self.file(one) for one in self.revisions()}
        for row in self.listing():  # which adds the station file's products that have not served yet
            files.setdefault(Revision(row["name"], row["sha"]), Path(row["file"]))
        found = [one for one in files if one.sha.startswith(sha_start) and name in (None, one.name)]
        if len({one.sha for one in found}) != 1:
            raise InputError(f"{sha_start}: {'several' if found else 'none'} of the station's recipes have such a sha")
        return files[found[0]]

    def revisions(self) -> list[Revision]:
        """Newest first."""
        files = sorted(self._folder.glob("[!.]*/*.recipe"), key=lambda file: -file.stat().st_mtime_ns)
        return [Revision(file.stem, file.parent.name) for file in files]

    def choice(self) -> Choice:
        path = self._folder / "choice.json"
        try:
            return CHOICE.validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return Choice()
        except ValidationError as error:
            raise InputError(f"{path}: {causes(error)}; delete it to use the station file's recipe") from None

    def choose(self, choice: Choice) -> None:
        write_whole(self._folder / "choice.json", CHOICE.dump_json(choice))
        needed = {step.sha for trail in choice.trails.values() for step in trail}
        spares = [one for one in self.revisions() if one.sha not in needed and one.name in choice.trails]
        for spare in spares[MAX_SPARE:]:
            shutil.rmtree(self.file(spare).parent, ignore_errors=True)

    def file_for(self, product: str, choice: Choice | None = None) -> Path:
        """A product's revision: the last one activated, or else the one that the station file names."""
        if trail := (choice or self.choice()).trails.get(product):
            return self.file(trail[-1])
        for path in self._config.products().values():
            if path.stem == product:
                return path
        raise InputError(f"the station holds no recipe named {product}")

    def active(self, choice: Choice | None = None) -> Path:
        choice = choice or self.choice()
        return self.file_for(choice.product, choice) if choice.product else self._config.recipe

    def listing(self) -> list[dict[str, Any]]:
        """Every revision, newest first, and the products in the station file that have not served yet."""
        choice, active = self.choice(), self.active()
        rows: list[dict[str, Any]] = []
        held = [self.file(one) for one in self.revisions()]
        for path in [*held, *self._config.products().values()]:
            facts: dict[str, Any] = {"name": path.stem, "number": self._config.number_of(path.stem), "file": str(path)}
            try:
                facts |= Recipe.peek(path)
            except (InputError, OSError) as error:
                facts |= {"sha": "", "made_at": "", "thresholds": [], "error": str(error)}
            same = next((row for row in rows if (row["name"], row["sha"]) == (path.stem, facts["sha"])), None)
            if same is None:
                rows.append(same := facts | {"active": False, "current": False})
            same["active"] |= path == active
            with suppress(InputError):
                same["current"] |= path == self.file_for(path.stem, choice)
        return rows
