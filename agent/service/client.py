"""A station as its command line sees it: through the control socket if it runs, and else through its state folder."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe

from ..cameras import Camera, open_camera
from ..cameras.made_for import filled_in
from ..config import StationFile, read_station_file
from ..config.camera import CameraSettings
from ..recipes.activation import Loaded, RecipeActivation, audit_request
from ..recipes.requests import Action, ChangeRequest
from ..recipes.store import RecipeStore
from ..record import audit
from ..record.state_folder import StateFolderLock
from .control import NotRunning, ask, audit_name
from .frame_tap import FrameTap

POLL_S = 0.05


class StationClient:
    def __init__(self, config: StationFile) -> None:
        os.umask(0o007)  # the station, another user of the same group, must be able to change what is written here
        self.config = config
        self.store = RecipeStore(config)
        self.who = audit_name(os.getuid())

    @classmethod
    def of(cls, station_file: Path) -> "StationClient":
        return cls(read_station_file(station_file))

    def ask(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        return ask(self.config.state_dir, name, **arguments)

    def is_running(self) -> bool:
        try:
            self.ask("status")
        except NotRunning:
            return False
        return True

    @property
    def active_product(self) -> str:
        """Before there is any recipe, the station's name stands in for the product's."""
        return self.store.active_file().stem if self.store.has_active() else self.config.station

    def locate(self, given: Path | None) -> Path:
        """A recipe's file from its path, its product or the start of its sha; with nothing, the active one."""
        if given is None:
            return self.store.active_file()
        is_bare_name = given.name == str(given)
        if is_bare_name and not given.exists():
            with suppress(InputError):
                return self.store.file_for(given.name)
            with suppress(InputError):
                return self.store.find(given.name)
        return given

    def recipe_of(self, product: str) -> Recipe | None:
        """None for a product that has none yet."""
        try:
            path = self.store.file_for(product)
        except InputError:
            return None
        return Recipe.read(path) if path.exists() else None

    @contextmanager
    def camera(self, recipe: Recipe | None) -> Iterator[tuple[Camera, CameraSettings]]:
        """The running station's frames, or else the camera itself; and the settings that the frames are taken with."""
        settings = self.config.camera
        # An unpaced file stands still in `plc` mode, and without a recipe. It is a file, so we can open it ourselves.
        stands_still = not settings.paced and (self.config.trigger.mode == "plc" or not self.store.has_active())
        if self.is_running() and not stands_still:
            serving = self.recipe_of(self.active_product)
            yield FrameTap(self.config.state_dir, settings.live), filled_in(settings, serving) if serving else settings
            return
        if recipe:
            settings = filled_in(settings, recipe)
        every_frame_once = settings.model_copy(update={"fps": None, "loop": False})
        with closing(open_camera(settings if settings.live else every_frame_once)) as camera:
            yield camera, settings

    def activate(self, recipe: Recipe, allow_escapes: bool) -> str:
        """`recipe` is from the store. Returns what happened, in words, or raises InputError."""
        return self._change("activate", sha=recipe.sha, name=recipe.name, allow_escapes=allow_escapes)

    def activate_file(self, path: Path, product: str | None, allow_escapes: bool) -> str:
        try:
            recipe = self.store.add_file(path, product)
        except InputError as error:
            self.note_refusal(str(error))
            raise
        return self.activate(recipe, allow_escapes)

    def roll_back(self, allow_escapes: bool = False) -> str:
        return self._change("rollback", allow_escapes=allow_escapes)

    def note_refusal(self, detail: str) -> None:
        """Audit an activation that was refused before it reached the station."""
        audit.note(self.config.state_dir, self.who, "activate refused", detail=detail)

    def _change(self, action: Action, **arguments: Any) -> str:
        try:
            change = self.ask(action, **arguments)["change"]
        except NotRunning:
            loaded = self._change_while_stopped(ChangeRequest(action, self.who, arguments))
            recipe, warning = loaded.inspector.recipe, _warning(loaded.allowed_escapes)
            return f"{recipe.name} {recipe.sha[:12]} is active, and will serve when the station starts.{warning}"
        while change["state"] == "working":
            time.sleep(POLL_S)
            change = self.ask("change", id=change["id"])["change"]
        if change["state"] == "failed":
            raise InputError(f"the recipe in use stays: {change['error']}")
        warning = _warning(change.get("warning"))
        return f"{change['recipe']} {change['recipe_sha'][:12]} is active.{warning}"

    def _change_while_stopped(self, request: ChangeRequest) -> Loaded:
        with closing(StateFolderLock(self.config.state_dir)):
            old = None
            with suppress(InputError):  # a damaged recipe is a good reason for a change
                old = self.store.add_file(self.store.active_file())
            activation = RecipeActivation(self.config, request, self.store.choice(), old)
            try:
                loaded = activation.load()
            except InputError as error:
                audit_request(self.config.state_dir, request, old, refusal=str(error))
                raise InputError(f"the recipe in use stays: {error}") from None
            activation.record(loaded)
            return loaded


def _warning(text: str | None) -> str:
    return f" Warning: {text}" if text else ""
