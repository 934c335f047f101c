"""One change of recipe, whoever asked and whether or not a station runs: find it, check it, load it, and record it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe

from ..cameras.made_for import settings_for
from ..config import StationFile
from ..inspection.pipeline import Inspects
from ..record import audit
from .checks import check_frame, check_station_file, refusal_for, why_blinder
from .choice import Choice, Revision
from .file_edits import Candidate, FileEdits
from .requests import ChangeRequest
from .store import RecipeStore


class Running(NamedTuple):
    """What a running station has in use."""

    config: StationFile
    inspector: Inspects
    frame: Frame | None  # the camera's latest


class Loaded(NamedTuple):
    inspector: Inspects
    choice: Choice  # which holds once it has taken over
    refused_edit: str = ""  # why this is the last revision, and not the file that was put in its place
    allowed_escapes: str = ""  # what it lets through that the last one stopped, as a person has allowed


@dataclass(frozen=True)
class RecipeActivation:
    config: StationFile
    request: ChangeRequest
    choice: Choice
    old: Recipe | None  # None at a start, and if the active recipe is damaged
    running: Running | None = None
    already_read: Recipe | None = None  # need not be read a second time

    def load(self) -> Loaded:
        """Slow, and changes nothing that the station uses. Raises InputError if the recipe may not serve."""
        edits = FileEdits(self.config, self.choice)
        if self.request.by_station_file:
            return self._load_file(edits, edits.for_station())
        if self.request.action == "select":
            loaded = self._load_selected(edits, self.request.arguments["name"])
            return loaded._replace(choice=loaded.choice.selected_by_plc(self.request.arguments["name"]))
        return self._load_requested(edits)

    def record(self, loaded: Loaded) -> None:
        """Write down that the recipe has taken over. Raises OSError."""
        try:
            if loaded.choice != self.choice or not self.request.by_station_file:
                RecipeStore(self.config).save_choice(loaded.choice)
        finally:
            self._audit(loaded)

    # A recipe that a person asked for

    def _load_requested(self, edits: FileEdits) -> Loaded:
        store, arguments = RecipeStore(self.config), self.request.arguments
        if arguments.get("of") not in (None, self.old and self.old.sha):
            raise InputError("the recipe in use has changed meanwhile")
        if self.request.action == "rollback":
            choice = self.choice.rolled_back()
            recipe = Recipe.read(store.active_file(choice))
            baseline = self.old
        else:
            is_stored = self.request.action == "activate"
            recipe = Recipe.read(store.find(arguments["sha"], arguments["name"]) if is_stored else self._revised(store))
            store.keep_copy(recipe)
            choice = self.choice.activated(Revision.of(self.old) if self.old else None, Revision.of(recipe))
            baseline = self._baseline(edits, recipe, self.old)
        self.request.candidate = Revision.of(recipe)
        inspector = self._checked_inspector(recipe)
        allowed = self._guard(baseline, recipe)
        return Loaded(inspector, edits.recorded_in(choice, recipe.name, by_request=True), allowed_escapes=allowed)

    def _revised(self, store: RecipeStore) -> Path:
        from .revision import revised_file, taught_file

        old, request = self.old, self.request
        if old is None:
            raise InputError("the station has no recipe to revise yet")
        copy = store.keep_copy(old)
        if copy is None:
            raise InputError(f"{self.config.state_dir} has no copy of the recipe in use, and none can be made")
        revise = taught_file if request.action == "teach" else revised_file
        return Path(os.fsdecode(request.job.run(revise, self.config, copy, request.arguments, request.who)))

    # A recipe that the station file or the PLC asks for

    def _load_selected(self, edits: FileEdits, product: str) -> Loaded:
        if self.running and self.running.inspector.recipe.name == product:
            return Loaded(self.running.inspector, self.choice)
        return self._load_file(edits, edits.for_product(product))

    def _load_file(self, edits: FileEdits, candidate: Candidate) -> Loaded:
        """If an edit is refused, the revision that it would have replaced stays in force."""
        try:
            return self._load_candidate(edits, candidate)
        except InputError as error:
            if not candidate.is_edit:
                raise
            refusal = str(error) if str(candidate.path) in str(error) else f"{candidate.path}: {error}"
        previous = candidate.replaces
        if previous is None or self.request.action == "reload":
            raise InputError(refusal)
        if previous.name != candidate.path.stem and self.choice.product is None:  # nobody chose that other product
            raise InputError(refusal)
        inspector = self._checked_inspector(self._read(RecipeStore(self.config).file(previous)))
        return Loaded(inspector, self.choice.activated(None, previous), refusal)

    def _load_candidate(self, edits: FileEdits, candidate: Candidate) -> Loaded:
        store, recipe = RecipeStore(self.config), self._read(candidate.path)
        if inspector := self._serving_inspector_of(recipe):
            check_station_file(self.config, recipe)
        else:
            inspector = self._checked_inspector(recipe)
            self._guard(self._baseline(edits, recipe, self._replaced_by(candidate)), recipe)
        has_copy = store.keep_copy(recipe) is not None
        choice = self.choice
        if candidate.is_edit and choice.product:  # the edit takes the place of an activation, so it becomes one
            if not has_copy:  # for a restart to load; that will find the edit again
                return Loaded(inspector, choice)
            choice = choice.activated(candidate.replaces, Revision.of(recipe))
        return Loaded(inspector, edits.recorded_in(choice, recipe.name, by_request=not self.request.by_station_file))

    def _serving_inspector_of(self, recipe: Recipe) -> Inspects | None:
        running = self.running
        if running is None or running.config.runtime != self.config.runtime:
            return None
        return running.inspector if Revision.of(running.inspector.recipe) == Revision.of(recipe) else None

    def _replaced_by(self, candidate: Candidate) -> Recipe | None:
        return self.old if self.request.action == "reload" else self._stored(candidate.replaces)

    # For all of them

    def _read(self, path: Path) -> Recipe:
        return self.already_read if self.already_read and self.already_read.path == path else Recipe.read(path)

    def _stored(self, revision: Revision | None) -> Recipe | None:
        with suppress(InputError):  # a damaged recipe is a good reason for a new one
            return self._read(RecipeStore(self.config).file(revision)) if revision else None
        return None

    def _checked_inspector(self, recipe: Recipe) -> Inspector:
        """The quick checks come first, as loading may have to build an engine."""
        check_station_file(self.config, recipe)
        if self.running and self.running.frame:
            frame_settings = settings_for(self.running.config.camera, self.running.inspector.recipe)
            check_frame(recipe, settings_for(self.config.camera, recipe), self.running.frame, frame_settings)
        return Inspector(recipe, self.config.runtime)  # checks the golden scores

    def _baseline(self, edits: FileEdits, recipe: Recipe, replaced: Recipe | None) -> Recipe | None:
        """What this recipe must be no blinder than: its own product's last revision, or else the one it replaces."""
        if replaced is None or replaced.name == recipe.name:
            return replaced
        return self._stored(edits.last_served(recipe.name)) or replaced

    def _guard(self, baseline: Recipe | None, recipe: Recipe) -> str:
        """Refuses a recipe that is blinder than the baseline. If a person allows that, returns what now passes."""
        if baseline is None:
            return ""
        frame = self.running.frame if self.running else None
        # A rollback leads to a revision that has served here, so only the marks made since can speak against it.
        blinder = why_blinder(self.config, baseline, recipe, frame, with_made_marks=self.request.action != "rollback")
        if blinder and not self.request.arguments.get("allow_escapes"):
            raise InputError(refusal_for(blinder))
        return blinder or ""

    def _audit(self, loaded: Loaded) -> None:
        state_dir, recipe = self.config.state_dir, loaded.inspector.recipe
        if loaded.refused_edit:
            audit.note(state_dir, self.request.who, "replacement refused", detail=loaded.refused_edit)
        if not self.request.by_station_file:
            audit_request(state_dir, self.request, self.old, loaded)
            return
        before, after = audit.last_recipe(state_dir), audit.identity(recipe)
        if before != after:
            audit.note(state_dir, self.request.who, "start", before, after)


def audit_request(
    state_dir: Path, request: ChangeRequest, old: Recipe | None, loaded: Loaded | None = None, refusal: str = ""
) -> None:
    """Note that a recipe has taken over, or why no recipe has."""
    new = loaded.inspector.recipe if loaded else None
    details: list[str] = []
    if new and request.action in ("activate", "revise", "teach"):
        details += new.made.summary[:1]  # what was changed, and by whom
    if loaded and loaded.allowed_escapes:
        details.append(f"escapes allowed: {loaded.allowed_escapes}")
    details.append(refusal)
    action = f"{request.action} refused" if refusal else request.action
    before = audit.identity(old) if old else None
    after = audit.identity(new) if new else None
    audit.note(state_dir, request.who, action, before, after, " ".join(filter(None, details)))
