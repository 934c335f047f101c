"""A station from start to stop."""

import logging
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timezone
from pathlib import Path

import cv2

from depthgate.models.frame import Frame
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding, Reason

from ..cameras import Camera, EndOfFrames, open_camera
from ..cameras.made_for import settings_for
from ..config import StationFile
from ..config.camera import CameraSettings
from ..inspection.alarms import Alarm
from ..inspection.camera_only import CameraOnlyLoop
from ..inspection.loop import TURN_S, Loop
from ..inspection.pipeline import Inspects, Pipeline
from ..inspection.shift_counts import LONGEST_SHIFT
from ..inspection.state import StationState
from ..inspection.threads import running
from ..inspection.worker import MIN_STUCK_S, InferenceWorker
from ..monitors.drift import DriftMonitor
from ..monitors.process import process_monitor
from ..recipes.checks import check_station_file
from ..recipes.requests import ChangeRequests
from ..recipes.store import RecipeStore
from ..record import FOLDER
from ..record.kinds import marked_examples
from ..record.recorder import Recorder, open_ids
from ..record.state_folder import StateFolderLock
from ..record.tallies.sums import verdicts_by_minute
from ..service.commands import Commands
from ..service.systemd import Systemd
from .changeover import Changeover
from .heap import share_one_heap
from .links import Links, check_protocols

log = logging.getLogger(__name__)

MAX_DRAIN_S = 5.0  # for the parts that are being judged at a stop or a reload
SWITCH_S = 0.0005  # between threads; with Python's own 5 ms, a busy one could keep a verdict from the network


class Station:
    """`Station(config).run()`. A caller that already has an inspector, or has its own camera, may pass them."""

    # From when `started` is set:
    state: StationState
    requests: ChangeRequests
    commands: Commands

    def __init__(self, config: StationFile, inspector: Inspects | None = None, camera: Camera | None = None) -> None:
        check_protocols(config)
        store = RecipeStore(config)
        self._choice = store.choice()
        recipe = inspector.recipe if inspector else None
        if recipe is None and store.has_active(self._choice):
            recipe = Recipe.read(store.active_file(self._choice))
        if recipe:
            check_station_file(config, recipe)
        self._first_config = config
        self._first_recipe: Recipe | None = recipe  # until the changeover has it
        self._own_inspector = inspector
        self._camera_settings = settings_for(config.camera, recipe)
        self._camera = camera or open_camera(self._camera_settings)
        self._loop: Loop | CameraOnlyLoop | None = None  # None while the first recipe loads
        self._systemd = Systemd()
        self._reload_notice = ExitStack()
        self.started = threading.Event()
        # Plain values, since a signal handler that took a lock could wait for its own thread.
        self._stopping = False
        self._reload_from: Path | None = None

    def stop(self) -> None:
        """From any thread or a signal handler. Parts that are being judged still get their verdicts."""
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
                while self._loop is None:
                    if self._stopping:
                        return
                    self._changeover.poll(TURN_S)
            stack.enter_context(running("deadlines", self._enforce_deadlines))
            stack.callback(self._send_last_verdicts)
            stack.enter_context(self._reload_notice)
            self._systemd.ready()
            self._run_loop()

    def _open(self, stack: ExitStack) -> None:
        """Start everything but the loop. It is all closed in the reverse order."""
        config, recipe, self._first_recipe = self._first_config, self._first_recipe, None
        assert not self.started.is_set(), "a station runs only once"
        lock = stack.enter_context(closing(StateFolderLock(config.state_dir)))
        ids = open_ids(config.state_dir)
        self.state = state = StationState(config, recipe.name if recipe else "", ids.take)
        stack.callback(state.batch_label.close)
        state.shift_counts.add(
            verdicts_by_minute(config.state_dir / FOLDER, datetime.now(timezone.utc) - LONGEST_SHIFT)
        )
        with suppress(OSError):  # the recorder raises the alarm for a disk that fails
            state.kinds.examples = marked_examples(config.state_dir)
        self.requests = ChangeRequests(state.handshake, state.alarms)
        self.commands = Commands(state, self.requests)
        self._changeover = Changeover(state, self.requests, self._choice, self._swap, self._own_inspector)

        self._drift = stack.enter_context(closing(DriftMonitor(state)))
        recorder = Recorder(config, state.events, state.alarms, ids, self._count_parts, lock, state.readiness)
        stack.callback(recorder.close)
        self._links = stack.enter_context(closing(Links(state, self.requests, self.commands, recorder.backlog)))
        self._process = stack.enter_context(process_monitor(state))
        stack.callback(setattr, state, "phase", "stopped")
        stack.callback(self._changeover.close)
        self._worker = stack.enter_context(closing(InferenceWorker(state.handshake, state.latency, state.kinds)))

        self._links.match_config()
        if recipe:
            self._changeover.start(recipe)
        else:
            self._loop = CameraOnlyLoop(state, self._camera)
        self.started.set()

    def _run_loop(self) -> None:
        logged_state = None
        try:
            while not self._stopping:
                if self._turn():
                    self.state.handshake.heartbeat += 1
                    self._systemd.feed_watchdog()
                self._begin_reload_if_asked()
                self._changeover.poll()
                if (current := self.state.current) != logged_state:
                    log.info("state: %s", current)
                    self._systemd.status(current)
                    logged_state = current
        except EndOfFrames:
            assert isinstance(self._loop, Loop)
            self._loop.finish()

    def _turn(self) -> bool:
        """Returns False while the camera or the inspector is stuck."""
        assert self._loop
        # A source that waits for its reader waits for the process monitor too, before any deadline has begun.
        if not self._camera.paced and not self._process.wait_for_room(TURN_S):
            return True
        return self._loop.turn()

    def _begin_reload_if_asked(self) -> None:
        if self._changeover.busy:
            return
        self._reload_notice.close()  # tells systemd that the last reload has ended, if there was one
        if path := self._reload_from:
            self._reload_from = None
            self._reload_notice.enter_context(self._systemd.reloading())
            self._changeover.reload(path)

    def _swap(self, config: StationFile, pipeline: Pipeline | None) -> None:
        """The one place where the config and the pipeline change. It runs between two frames.

        Only what changed starts again, so parts in view keep their tracks through a new recipe, deadline or broker.
        """
        if pipeline is None:
            self._reload_without_recipe(config)
            return
        state, old_config = self.state, self.state.config
        camera_settings = settings_for(config.camera, pipeline.recipe)
        new_camera = camera_settings != self._camera_settings
        new_loop = state.pipeline is None or new_camera or config.trigger.mode != old_config.trigger.mode
        new_pipeline = pipeline is not state.pipeline

        if config != old_config:
            self._drain(Finding(Reason.NOT_READY, "the station is reloading"))
        if new_loop:
            state.phase = "starting"
        if new_camera:
            self._reopen_camera(camera_settings)
        # The timing first, so that a pipeline which is too slow is never reported as ready.
        new_source = new_loop or config.trigger != old_config.trigger
        state.latency.restart(config, pipeline if new_pipeline else None, new_source)
        state.handshake.use(config, pipeline)
        state.alarms.clear(Alarm.NO_RECIPE)
        if config != old_config:
            self._links.match_config()

        if new_loop:
            self._loop = Loop(state, self._worker, self._camera, pipeline)
        elif new_pipeline and isinstance(self._loop, Loop):
            self._loop.use(pipeline)
        if new_loop or new_pipeline:
            self._drift.restart(pipeline.recipe)
            self._process.restart(pipeline)
            recipe = state.recipe
            log.info("%s: %s on %s, in %s mode", config.station, recipe.name, recipe.runtime, config.trigger.mode)

    def _reload_without_recipe(self, config: StationFile) -> None:
        if config.camera != self._camera_settings:
            self._reopen_camera(config.camera)
        self.state.handshake.config = config
        self._links.match_config()
        self._loop = CameraOnlyLoop(self.state, self._camera)

    def _reopen_camera(self, settings: CameraSettings) -> None:
        self.state.handshake.set_station_fault(Finding(Reason.NOT_READY, "the camera is taking new settings"))
        self._camera.close()  # first, as a camera has one user at a time
        self._camera = open_camera(settings)
        self._camera_settings = settings

    def _drain(self, fault: Finding) -> None:
        """Let the parts that are being judged get their verdicts. All others get `fault`, until the next frame."""
        self.state.handshake.set_station_fault(fault)
        self.state.handshake.wait_until_idle(MAX_DRAIN_S)
        self.state.handshake.fail_all(fault)

    def _send_last_verdicts(self) -> None:
        self._systemd.stopping()
        self.state.phase = "stopped"
        self._drain(Finding(Reason.NOT_READY, "the station is stopping"))
        log.info("stopped after %(pass)d pass, %(reject)d reject, %(fault)d fault", self.state.handshake.counts())

    def _count_parts(self, frame: Frame) -> int:
        pipeline = self.state.pipeline
        return sum(part.whole for part in pipeline.detect(frame).parts) if pipeline else 0

    def _enforce_deadlines(self, done: threading.Event) -> None:
        """On a thread of its own, so that deadlines hold, and an alarm is raised, while the loop or worker hangs."""
        handshake, alarms = self.state.handshake, self.state.alarms
        last_heartbeat, last_heartbeat_s = -1, time.monotonic()
        while not done.is_set():
            handshake.enforce_deadlines(2 * TURN_S)
            if handshake.heartbeat != last_heartbeat:
                last_heartbeat, last_heartbeat_s = handshake.heartbeat, time.monotonic()
                alarms.clear(Alarm.INSPECTOR_STUCK)
            elif time.monotonic() - last_heartbeat_s > MIN_STUCK_S and self.state.phase != "stopped":
                alarms.set(Alarm.INSPECTOR_STUCK, "the camera or the inspector does not return")
