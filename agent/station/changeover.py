"""Changing the recipe of a running station: the new one is proven beside the old, and takes over between two parts."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from depthgate.models.errors import InputError, first_line
from depthgate.models.recipe import Recipe

from ..cameras.made_for import other_camera, settings_for
from ..inspection.loop import Loop
from ..inspection.state import Line
from ..inspection.threads import in_background
from ..inspection.worker import Inspects
from ..recipes.activation import Succession
from ..recipes.requests import Change
from ..recipes.store import Choice, RecipeBook
from ..record import audit
from .heap import trim_heap

log = logging.getLogger(__name__)

LONGEST_LOAD_S = 1800.0  # a TensorRT build or a fit beside a busy line takes minutes
MAX_ABANDONED = 2  # loads that nobody waits for any more; each holds a recipe's memory until it ends
PATIENCE_S = 2.0  # for a gap between two parts, before the loop waits for the judge to make one


@dataclass
class _Loading:
    succession: Succession
    loaded: Future[Inspects]
    began_s: float = field(default_factory=time.monotonic)
    ready_s: float | None = None


class Changeover:
    """For the loop's thread. The disk is written by a thread of its own, in order."""

    def __init__(self, line: Line, choice: Choice, serve: Callable[[Inspects], None]) -> None:
        self.choice = choice  # what holds, even if the disk would not take it
        self._line, self._serve = line, serve
        self._loading: _Loading | None = None
        self._abandoned: list[Future[Inspects]] = []
        self._clerk = ThreadPoolExecutor(1, "changeover")
        if choice.wanted and line.config.changeover.source:
            line.changes.select(choice.wanted, line.config.changeover.source, "", "")

    @property
    def busy(self) -> bool:
        return self._loading is not None

    def note_serving(self, recipe: Recipe) -> None:
        """Keep a copy of a recipe that came by the station file, and give it its place in the audit trail."""
        self._clerk.submit(self._write_serving, recipe)

    def remember(self) -> None:
        """Put what the PLC asked for on the disk, so that a restart cannot serve the old product."""
        if (wanted := self._line.changes.wanted) != self.choice.wanted:
            self.choice = replace(self.choice, wanted=wanted)
            self._clerk.submit(self._write_choice, self.choice)

    def tend(self, loop: Loop, serving: Inspects, may_begin: bool) -> None:
        change = self._line.changes.pending
        self.remember()
        if self._loading and self._loading.succession.change is not change:
            self._abandon(self._loading)
        self._abandoned = [loading for loading in self._abandoned if not loading.done()]
        if self._loading:
            self._watch(self._loading, loop, serving)
        elif change and may_begin and len(self._abandoned) <= MAX_ABANDONED:
            succession = Succession(self._line.config, change, serving.recipe, self.choice)
            self._loading = _Loading(succession, in_background(lambda: self._load(succession, serving)))

    def close(self) -> None:
        if change := self._line.changes.pending:
            self._line.changes.fail(change, "the station is stopping")
        self.remember()
        self._clerk.shutdown()

    def _load(self, succession: Succession, serving: Inspects) -> Inspects:
        if succession.change.action == "select" and succession.change.arguments["name"] == serving.recipe.name:
            return serving
        recipe, camera, frame = succession.find(), succession.config.camera, self._line.newest.get()
        stays = settings_for(camera, recipe) == settings_for(camera, serving.recipe)
        if why := frame and (other_camera(recipe, frame) or (stays and recipe.mismatch(frame))):
            raise InputError(f"{recipe.name}: {why}")
        return succession.prove(recipe)

    def _watch(self, loading: _Loading, loop: Loop, serving: Inspects) -> None:
        now_s = time.monotonic()
        if not loading.loaded.done():
            if now_s - loading.began_s > LONGEST_LOAD_S:
                self._refuse(loading, f"it did not load within {LONGEST_LOAD_S:g} s")
        elif error := loading.loaded.exception():
            self._refuse(loading, first_line(error))
        else:
            loading.ready_s = loading.ready_s or now_s
            if loop.between_parts(insist=now_s - loading.ready_s > PATIENCE_S):
                self._swap(loading.succession, loading.loaded.result(), serving)

    def _swap(self, succession: Succession, new: Inspects, old: Inspects) -> None:
        changes = self._line.changes
        with changes.lock:  # so that no request of the PLC's comes between the check and the swap
            if changes.pending is not succession.change:
                return
            self._serve(new)
            changes.pending, self._loading = None, None
            changes.served(new.recipe.name)
            self.choice = replace(succession.choice_with(new.recipe), wanted=changes.wanted)
        self._clerk.submit(self._write_swap, succession, new.recipe, self.choice, [old])

    def _refuse(self, loading: _Loading, why: str) -> None:
        log.warning("%s refused: %s", loading.succession.change.action, why)
        self._clerk.submit(loading.succession.audit, None, why)
        self._line.changes.fail(loading.succession.change, why)
        self._abandon(loading)

    def _abandon(self, loading: _Loading) -> None:
        self._abandoned.append(loading.loaded)
        self._loading = None

    def _write_swap(self, succession: Succession, recipe: Recipe, choice: Choice, old: list[Inspects]) -> None:
        """The old inspector comes along so that it is freed here, and not on the loop's thread."""
        change: Change = succession.change
        outcome = {"state": "done", "recipe": recipe.name, "recipe_sha": recipe.sha}
        try:
            try:
                RecipeBook(succession.config).choose(choice)
            finally:
                succession.audit(recipe)
        except OSError as error:
            outcome["warning"] = f"it serves, but a restart may forget that: {error}"
            log.error("%s: %s", recipe.name, outcome["warning"])
        change.outcome.set_result(outcome)
        old.clear()
        trim_heap()

    def _write_choice(self, choice: Choice) -> None:
        try:
            RecipeBook(self._line.config).choose(choice)
        except OSError as error:
            log.error("a restart would forget which product the PLC asked for: %s", error)

    def _write_serving(self, recipe: Recipe) -> None:
        state_dir, now = self._line.config.state_dir, audit.identity(recipe)
        with suppress(OSError):  # the record raises the alarm
            RecipeBook(self._line.config).keep(recipe)
            if (before := audit.last_recipe(state_dir)) != now:
                audit.note(state_dir, "the station file", "start", before, now)
