"""Carries out every change of pipeline: the start, a reload, a person's activation, and the PLC's choice of product.

Each is prepared on a background thread while the line runs on, and then handed to the station's one `swap`.
"""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from depthgate.models.errors import InputError, first_line
from depthgate.models.recipe import Recipe

from ..cameras import check_camera
from ..config import StationFile, read_station_file
from ..inspection.alarms import Alarm
from ..inspection.pipeline import Inspects, Pipeline
from ..inspection.port import ChangeOutcome
from ..inspection.state import StationState
from ..inspection.threads import in_background
from ..recipes.activation import Loaded, RecipeActivation, Running, audit_request
from ..recipes.checks import check_station_file
from ..recipes.choice import Choice
from ..recipes.file_edits import FileEdits
from ..recipes.requests import STATION_FILE, ChangeRequest, ChangeRequests
from ..recipes.store import RecipeStore
from .heap import trim_heap
from .links import check_protocols

log = logging.getLogger(__name__)

MAX_LOAD_S = 1800.0  # a TensorRT build or a fit beside a busy line takes minutes
MAX_ABANDONED = 2  # loads that nobody waits for any more; each holds a recipe's memory until it ends
LAST_JOB_S = 1.0  # for the old pipeline to finish the parts that it was given
NEEDS_RESTART = ("station", "state_dir", "record")


class _Prepared(NamedTuple):
    activation: RecipeActivation
    loaded: Loaded
    pipeline: Pipeline


@dataclass
class _Loading:
    request: ChangeRequest
    prepared: Future[_Prepared | StationFile]  # only the file, for a reload before there is any recipe
    began_s: float = field(default_factory=time.monotonic)


class Changeover:
    """For the loop's thread. A thread of its own writes to the disk, in order."""

    def __init__(
        self,
        state: StationState,
        requests: ChangeRequests,
        choice: Choice,
        swap: Callable[[StationFile, Pipeline | None], None],
        own_inspector: Inspects | None,  # a caller's, which stands in for the station file's recipe
    ) -> None:
        self._state = state
        self._requests = requests
        self._choice = choice  # what holds, even if the disk would not take it
        self._swap = swap
        self._own_inspector = own_inspector
        self._loading: _Loading | None = None
        self._abandoned: list[Future[_Prepared | StationFile]] = []
        self._writer = ThreadPoolExecutor(1, "changeover")
        if choice.wanted and (source := state.config.changeover.source):  # the PLC asked before the last stop
            requests.select(choice.wanted, source)

    @property
    def busy(self) -> bool:
        return self._loading is not None

    def start(self, already_read: Recipe) -> None:
        """Begin to prepare the first pipeline. If that fails, `poll` raises its error."""
        self._begin(ChangeRequest("start", STATION_FILE), already_read=already_read)

    def reload(self, path: Path) -> None:
        """Begin to read the station file again. Not while `busy`."""
        self._begin(ChangeRequest("reload", STATION_FILE, {"path": path}))

    def poll(self, wait_s: float = 0.0) -> None:
        """Take one step: begin the pending request, or finish the change that has been prepared."""
        self._save_plc_product()
        self._abandoned = [future for future in self._abandoned if not future.done()]
        loading, pending = self._loading, self._requests.pending
        if loading is None:
            if pending and len(self._abandoned) <= MAX_ABANDONED:
                self._begin(pending)
        elif self._is_cancelled(loading.request):
            self._abandon(loading)
        elif wait([loading.prepared], wait_s).done:
            self._finish(loading)
        elif loading.request.action != "start" and time.monotonic() - loading.began_s > MAX_LOAD_S:
            self._abandon(loading)
            self._refuse(loading.request, f"it did not load within {MAX_LOAD_S:g} s")

    def close(self) -> None:
        if pending := self._requests.pending:
            self._requests.fail(pending, "the station is stopping")
            pending.job.cancel()
        self._save_plc_product()
        self._writer.shutdown()

    def _begin(self, request: ChangeRequest, already_read: Recipe | None = None) -> None:
        with self._requests.lock:
            self._save_plc_product()
            self._requests.confirmed = None
        prepare = partial(self._prepare, request, self._choice, already_read)
        self._loading = _Loading(request, in_background("loading", prepare))

    def _is_cancelled(self, request: ChangeRequest) -> bool:
        """The PLC's request for a product cancels any other, but not a start or a reload."""
        return not request.by_station_file and request is not self._requests.pending

    def _abandon(self, loading: _Loading) -> None:
        loading.request.job.cancel()
        self._abandoned.append(loading.prepared)
        self._loading = None

    def _finish(self, loading: _Loading) -> None:
        self._loading = None
        if error := loading.prepared.exception():
            if loading.request.action == "start":
                raise error
            self._refuse(loading.request, str(error) if isinstance(error, InputError) else first_line(error))
        elif loading.request.by_station_file:
            self._take_over(loading.prepared.result())
        else:
            with self._requests.lock:  # so that no request of the PLC's comes between the check and the swap
                if not self._is_cancelled(loading.request):
                    self._take_over(loading.prepared.result())
                    self._requests.pending = None
        self._return_to_confirmed_product()

    def _return_to_confirmed_product(self) -> None:
        """The PLC may have asked for the product in use while a rollback or a reload was bringing in another."""
        with self._requests.lock:
            product, source = self._requests.confirmed, self._state.config.changeover.source
            if product and source and not self._state.handshake.awaited_product:
                self._requests.select(product, source)

    def _take_over(self, prepared: _Prepared | StationFile) -> None:
        if isinstance(prepared, StationFile):
            self._swap(prepared, None)
            self._state.alarms.clear(Alarm.CONFIG)
            return
        self._swap(prepared.activation.config, prepared.pipeline)
        self._choice = replace(prepared.loaded.choice, wanted=self._state.handshake.awaited_product)
        if prepared.activation.request.action == "reload":
            self._state.alarms.clear(Alarm.CONFIG)
            log.info("reloaded")
        if refusal := prepared.loaded.refused_edit:
            self._state.alarms.set_again(Alarm.CONFIG, f"{refusal}; the last revision stays in use")
        loaded = prepared.loaded._replace(choice=self._choice)
        self._writer.submit(self._record, prepared.activation, loaded, self._state.latency.too_slow)
        self._writer.submit(trim_heap)

    def _refuse(self, request: ChangeRequest, why: str) -> None:
        state = self._state
        old = state.pipeline.recipe if state.pipeline else None
        self._writer.submit(audit_request, state.config.state_dir, request, old, refusal=why)
        if request.action == "reload":
            state.alarms.set_again(Alarm.CONFIG, f"{why}; the old settings stay in use")
        else:
            log.warning("%s refused: %s", request.action, why)
            self._requests.fail(request, why)

    def _save_plc_product(self) -> None:
        """Put what the PLC asked for on the disk, so that neither a restart nor a rollback serves another product."""
        choice = replace(self._choice, wanted=self._state.handshake.awaited_product)
        pipeline = self._state.pipeline
        if pipeline and pipeline.recipe.name == self._requests.confirmed:
            choice = choice.selected_by_plc(pipeline.recipe.name)
        if choice != self._choice:
            self._choice = choice
            self._writer.submit(self._write_choice, choice)

    # On a loading thread

    def _prepare(self, request: ChangeRequest, choice: Choice, already_read: Recipe | None) -> _Prepared | StationFile:
        """Check, load and warm up what the request asks for."""
        state = self._state
        config, serving = state.config, state.pipeline
        running = Running(config, serving.inspector, state.frames.latest()) if serving else None
        if request.action == "reload":
            config = _read_for_reload(request.arguments["path"], config)
            if not RecipeStore(config).has_active(choice):
                if serving:
                    raise InputError(f"{request.arguments['path']}: taking the recipe out needs a restart")
                return config
        old = serving.recipe if serving else None
        activation = RecipeActivation(config, request, choice, old, running, already_read)
        if self._own_inspector and request.by_station_file:
            loaded = Loaded(serving.inspector if serving else self._own_inspector, choice)
            check_station_file(config, loaded.inspector.recipe)
        else:
            loaded = activation.load()
        if serving and loaded.inspector is serving.inspector:
            return _Prepared(activation, loaded, serving)
        return _Prepared(activation, loaded, Pipeline.warmed_up(loaded.inspector, config.trigger.deadline_s))

    # On the writer's thread

    def _record(self, activation: RecipeActivation, loaded: Loaded, too_slow: str | None) -> None:
        recipe, request = loaded.inspector.recipe, activation.request
        not_ready = too_slow and f"the station is not ready, because {too_slow}"
        warnings = [loaded.refused_edit, loaded.allowed_escapes, not_ready]
        if not (self._own_inspector and request.by_station_file):
            try:
                activation.record(loaded)
            except OSError as error:
                warnings.append(f"it serves, but a restart may forget that: {error}")
                log.error("%s: %s", recipe.name, warnings[-1])
        request.outcome.set_result(ChangeOutcome(recipe.name, recipe.sha, "; ".join(filter(None, warnings))))
        if request.by_station_file and not self._own_inspector:
            with suppress(OSError):
                for sentence in FileEdits(activation.config, loaded.choice).unused(running=True):
                    log.warning("%s", sentence)
        # `activation` holds the old engines. Once their last job is done they are freed here, and delay no verdict.
        self._state.handshake.wait_until_idle(LAST_JOB_S)

    def _write_choice(self, choice: Choice) -> None:
        try:
            RecipeStore(self._state.config).save_choice(choice)
        except OSError as error:
            log.error("a restart would forget which product the PLC asked for: %s", error)


def _read_for_reload(path: Path, old: StationFile) -> StationFile:
    """Everything that could fail in the swap is refused here."""
    new = read_station_file(path)
    if changed := [key for key in NEEDS_RESTART if getattr(old, key) != getattr(new, key)]:
        raise InputError(f"{path}: a change of {' and '.join(changed)} needs a restart")
    check_protocols(new)
    if new.camera != old.camera:
        check_camera(new.camera)
    return new
