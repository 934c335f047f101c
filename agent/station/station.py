"""A station from start to stop."""

import logging
import sys
import threading
import time
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import cv2

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding, Reason

from ..cameras import Camera, EndOfFrames, open_camera
from ..cameras.made_for import settings_for
from ..config import StationFile, read_station_file
from ..config.camera import CameraSettings
from ..inspection.alarms import Alarm
from ..inspection.loop import TURN_S, Loop
from ..inspection.modes.triggered import check_mode
from ..inspection.state import Line, Serving
from ..inspection.threads import alongside, in_background
from ..inspection.worker import MIN_STUCK_S, Inspects
from ..monitors.drift import DriftWatch
from ..monitors.process import watching
from ..recipes.store import RecipeBook
from ..record.recorder import Recorder, open_ids
from ..service.systemd import Systemd
from .changeover import Changeover
from .heap import share_one_heap
from .links import Links, check_broker, sole_use

log = logging.getLogger(__name__)

LONGEST_FINISH_S = 5.0
SWITCH_S = 0.0005  # Python's own 5 ms is how long a busy thread could keep a verdict from the network
NEEDS_RESTART = ("station", "state_dir", "record")


class Station:
    """`Station(config).run()`. A caller that already has an inspector, or has its own camera, may pass them."""

    line: Line  # from when `started` is set

    def __init__(self, config: StationFile, inspector: Inspects | None = None, camera: Camera | None = None) -> None:
        check_broker(config)
        self._config, self._given = config, inspector
        self._choice = RecipeBook(config).choice()
        self._recipe = inspector.recipe if inspector else Recipe.read(RecipeBook(config).active(self._choice))
        check_mode(config.trigger.mode, self._recipe)
        self._camera_settings = settings_for(config.camera, self._recipe)
        self._camera = camera or open_camera(self._camera_settings)
        self._systemd = Systemd()
        self.started = threading.Event()
        # Plain values, since a signal handler that took a lock could wait for its own thread.
        self._stopping = False
        self._reload_from: Path | None = None
        self._reloading: Future[tuple[StationFile, Inspects]] | None = None
        self._reload_notice = ExitStack()

    def stop(self) -> None:
        """From any thread or a signal handler. Verdicts that are owed still go out."""
        self._stopping = True

    def reload(self, path: Path) -> None:
        """From any thread or a signal handler. The line runs on while the file is read, and if it is refused."""
        self._reload_from = path

    def run(self) -> None:
        """Returns after `stop`, or at the end of a file source."""
        sys.setswitchinterval(SWITCH_S)
        share_one_heap()
        cv2.setNumThreads(1)  # on pictures this small its other threads gain nothing, and spin after every call
        with ExitStack() as stack:
            stack.callback(lambda: self._camera.close())
            with self._systemd.starting():
                self._open(stack)
                loading = in_background(lambda: self._given or Inspector(self._recipe, self._config.runtime))
                while not wait([loading], TURN_S).done:
                    self._changeover.remember()
                    if self._stopping:
                        return
                self._serve(loading.result())
            stack.callback(lambda: self._loop.close())
            stack.enter_context(alongside("deadlines", partial(_keep_time, self.line)))
            stack.callback(self._pay_what_is_owed)
            stack.enter_context(self._reload_notice)
            self._systemd.ready()
            self._turn_until_stopped()

    def _open(self, stack: ExitStack) -> None:
        stack.enter_context(sole_use(self._config.state_dir))
        ids = open_ids(self._config.state_dir)
        self.line = Line(self._config, ids.take)
        self.line.serving = Serving(self._recipe.name, self._config.number_of(self._recipe.name))
        self._changeover = Changeover(self.line, self._choice, self._swap)
        self._drift = stack.enter_context(closing(DriftWatch(self.line)))
        recorder = stack.enter_context(closing(Recorder(self.line, ids, self._count_parts)))
        self._links = stack.enter_context(closing(Links(self.line, recorder.backlog)))
        self._watch = stack.enter_context(watching(self.line))
        stack.callback(setattr, self.line, "phase", "stopped")
        stack.callback(self._changeover.close)
        self._links.match_config()
        if not self._given:
            self._changeover.note_serving(self._recipe)
        self.started.set()

    def _serve(self, inspector: Inspects) -> None:
        self._announce(inspector)
        self._loop = Loop(self.line, self._camera, inspector)

    def _swap(self, inspector: Inspects) -> None:
        """Between two parts. Only a recipe that needs other camera settings stops the frames."""
        if (settings := settings_for(self.line.config.camera, inspector.recipe)) == self._camera_settings:
            self._announce(inspector)
            return self._loop.take_over(inspector)
        self.line.handshake.fail_all(Finding(Reason.NOT_READY, "the camera is taking the new recipe's settings"))
        self._camera.close()  # first, as a camera has one user at a time
        return self._restart(inspector, open_camera(settings), settings)

    def _restart(self, inspector: Inspects, camera: Camera, settings: CameraSettings) -> None:
        self.line.phase = "starting"
        self._loop.close()
        if camera is not self._camera:
            self._camera.close()
        self._camera, self._camera_settings = camera, settings
        self._serve(inspector)

    def _announce(self, inspector: Inspects) -> None:
        config, self._inspector, self._recipe = self.line.config, inspector, inspector.recipe
        name = self._recipe.name
        if isinstance(self._recipe, Recipe):  # a stand-in inspector has nothing to drift from
            self._drift.watch(self._recipe)
        self._watch.serve(inspector)
        # A caller's own inspector stands for the station file's recipe, whatever its name.
        number = config.number_of(config.recipe.stem if inspector is self._given else name)
        self.line.serving = Serving(name, number, self._recipe.sha, inspector.runtime, self._recipe.needs_label)
        log.info("%s: %s on %s, in %s mode", config.station, self._recipe.name, inspector.runtime, config.trigger.mode)

    def _turn_until_stopped(self) -> None:
        state = None
        try:
            while not self._stopping:
                # A source that waits for its reader waits for the watch too, before any deadline has begun.
                behind = not (self._camera.paced or self._watch.has_room(TURN_S))
                if behind or self._loop.turn():
                    self.line.handshake.beat()
                    self._systemd.feed()
                self._tend_reload()
                self._changeover.tend(self._loop, self._inspector, may_begin=self._reloading is None)
                if state != (state := self.line.state):
                    log.info("state: %s", state)
                    self._systemd.status(state)
        except EndOfFrames:
            self._loop.finish()

    def _pay_what_is_owed(self) -> None:
        self._systemd.stopping()
        self.line.phase = "stopped"
        self._settle(Finding(Reason.NOT_READY, "the station is stopping"))
        log.info("stopped after %(pass)d pass, %(reject)d reject, %(fault)d fault", self.line.handshake.counts())

    def _settle(self, fault: Finding) -> None:
        self.line.handshake.set_unable(fault)
        self.line.handshake.settled(LONGEST_FINISH_S)
        self.line.handshake.fail_all(fault)

    def _count_parts(self, frame: Frame) -> int:
        return sum(part.whole for part in self._inspector.detect(frame).parts)

    def _tend_reload(self) -> None:
        if self._reloading is None and not self._changeover.busy and (path := self._reload_from):
            self._reload_from = None
            self._reload_notice.enter_context(self._systemd.reloading())
            self._reloading = in_background(lambda: self._prepare(path))
        elif self._reloading and self._reloading.done():
            try:
                self._take_over(*self._reloading.result())
                self.line.alarms.clear(Alarm.CONFIG)
                log.info("reloaded")
            except (InputError, OSError) as error:
                self.line.alarms.clear(Alarm.CONFIG)  # so that each refusal is logged
                self.line.alarms.set(Alarm.CONFIG, f"{error}; the old settings stay in use")
            self._reloading = None
            self._reload_notice.close()

    def _prepare(self, path: Path) -> tuple[StationFile, Inspects]:
        old, new = self.line.config, read_station_file(path)
        if fixed := [key for key in NEEDS_RESTART if getattr(old, key) != getattr(new, key)]:
            raise InputError(f"{path}: a change of {' and '.join(fixed)} needs a restart")
        check_broker(new)
        recipe = self._recipe if self._given else Recipe.read(RecipeBook(new).active(self._changeover.choice))
        settings_for(new.camera, recipe)
        check_mode(new.trigger.mode, recipe)
        same = (recipe.sha, recipe.name, new.runtime) == (self._recipe.sha, self._recipe.name, old.runtime)
        return new, self._inspector if same or self._given else Inspector(recipe, new.runtime)

    def _take_over(self, new: StationFile, inspector: Inspects) -> None:
        """Only what changed starts again, so parts in view keep their tracks through a new deadline or broker."""
        old = self.line.config
        if new == old and inspector is self._inspector:
            return
        self._settle(Finding(Reason.NOT_READY, "the station is reloading"))
        settings = settings_for(new.camera, inspector.recipe)
        camera = self._camera if settings == self._camera_settings else open_camera(settings)
        try:
            self.line.reconfigure(new)
            self._links.match_config()
        except InputError:
            if camera is not self._camera:
                camera.close()
            self.line.reconfigure(old)
            self._links.match_config()
            raise
        if (camera, inspector, new.trigger.mode) != (self._camera, self._inspector, old.trigger.mode):
            if inspector is not self._inspector:
                self._changeover.note_serving(inspector.recipe)
            if (camera, new.trigger.mode) == (self._camera, old.trigger.mode):
                self._swap(inspector)
            else:
                self._restart(inspector, camera, settings)


def _keep_time(line: Line, done: threading.Event) -> None:
    """Deadlines have a thread of their own, so they hold while the camera or the inspector hangs."""
    beat, beat_s = -1, time.monotonic()
    while not done.is_set():
        line.handshake.enforce_deadlines(2 * TURN_S)
        if beat != (beat := line.handshake.signals().heartbeat):
            beat_s = time.monotonic()
            line.alarms.clear(Alarm.INSPECTOR_STUCK)
        elif time.monotonic() - beat_s > MIN_STUCK_S and line.phase != "stopped":
            line.alarms.set(Alarm.INSPECTOR_STUCK, "the camera or the inspector does not return")
