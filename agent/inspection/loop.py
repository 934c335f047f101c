"""The inspection loop: read a frame, and hand it to the trigger mode."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.inspector import crash
from depthgate.models.verdict import Finding, Reason
from depthgate.models.view import Detections

from ..cameras import Camera, CameraLost, CameraStuck
from .alarms import Alarm
from .frame_gaps import FrameGaps
from .modes import Mode, ModeContext, mode_for
from .pipeline import Pipeline
from .state import StationState
from .ticket import Ticket
from .worker import Combine, InferenceWorker, Job

log = logging.getLogger(__name__)

TURN_S = 0.05  # the longest that a turn waits for anything
LATE_PERIODS = 3  # a frame that has not come after this many frame periods is late
UNFIT_PICTURES = 3  # in a row, before they raise an alarm; each is a fault for its own parts at once


class Loop:
    """For one camera and one trigger mode. It goes on through a change of pipeline."""

    def __init__(self, state: StationState, worker: InferenceWorker, camera: Camera, pipeline: Pipeline) -> None:
        self._state = state
        self._worker = worker
        self._camera = camera
        self._last_exposure_s: float | None = None
        self._last_frame_s = time.monotonic()
        self._mode_updated_s = time.monotonic()  # when the mode last got a frame, or was told that there is none
        self._gaps = FrameGaps(
            camera, state.config.camera.frame_period_s, in_motion=state.config.trigger.mode == "free"
        )
        self._frames_waited = 0.0  # frame periods since the last frame, which the mode has already counted
        self._camera_stuck = False
        self._unfit_pictures = 0
        self._detect_ms = 0.0
        self._next_frame: Frame | None = None  # read from an unpaced source, and waiting for a trigger
        self._recipe = pipeline.recipe
        self._mode = self._mode_for(pipeline, None)

    def use(self, pipeline: Pipeline) -> None:
        self._recipe = pipeline.recipe
        self._mode = self._mode_for(pipeline, self._mode)

    def turn(self) -> bool:
        """Handle at most one frame. Returns False while the worker or the camera is stuck. Raises EndOfFrames."""
        try:
            if self._camera.paced:
                self._read_paced()
            elif self._worker.wait_until_idle(TURN_S):
                self._read_unpaced()
        except CameraLost as lost:
            self._camera_stuck = isinstance(lost, CameraStuck)
            self._lose_camera(Finding(Reason.CAMERA_LOST, str(lost)))
            time.sleep(TURN_S)
        return not (self._worker.stuck or self._camera_stuck)

    def finish(self) -> None:
        """There are no more frames: inspect what is still in view."""
        self._mode.finish()

    def _read_paced(self) -> None:
        """A camera, or a file with a frame rate: take the newest frame, and notice when none comes."""
        frame = self._camera.read(TURN_S)
        self._camera_stuck = False
        if frame and (self._last_exposure_s is None or frame.exposed_s > self._last_exposure_s):
            self._note_camera_works()
            self._handle(frame)
            return

        settings = self._state.config.camera
        silent_s = time.monotonic() - self._last_frame_s
        if silent_s <= LATE_PERIODS * settings.frame_period_s:
            return
        stale = Finding(Reason.STALE_FRAME, f"no new frame for {silent_s:.1f} s")
        if silent_s > settings.lost_after_s and self._last_exposure_s is not None:
            self._lose_camera(stale)
        else:
            self._pass_time_without_frame(stale)

    def _read_unpaced(self) -> None:
        """A file without a frame rate: take each frame in turn. In `plc` mode, hand over one for each trigger."""
        frame = self._next_frame or self._camera.read(TURN_S)
        if frame is None:
            return
        self._note_camera_works()
        if self._state.config.trigger.mode == "plc" and not self._state.handshake.wait_for_trigger(TURN_S):
            self._next_frame = frame
            return
        self._next_frame = None
        self._handle(replace(frame, exposed_s=time.monotonic()))

    def _handle(self, frame: Frame) -> None:
        frame = self._recipe.conformed(frame)  # so that the page and the record get what is judged
        dropped = self._gaps.missing_before(frame, self._frames_waited)
        self._frames_waited = 0.0
        self._state.events.count_drop("camera", dropped)
        self._state.frames.put(frame, dropped)
        is_first_frame = self._last_exposure_s is None
        if is_first_frame and self._camera.live:  # what it streamed while the recipe loaded needs no verdicts
            dropped = 0
        self._last_exposure_s = frame.exposed_s
        self._last_frame_s = self._mode_updated_s = time.monotonic()
        self._mode.on_frame(frame, dropped)

    def _note_camera_works(self) -> None:
        self._state.handshake.set_station_fault(None)
        self._state.alarms.clear(Alarm.CAMERA)
        self._state.phase = "running"

    def _lose_camera(self, fault: Finding) -> None:
        self._state.alarms.set(Alarm.CAMERA, fault.detail)
        self._state.handshake.set_station_fault(fault)
        self._pass_time_without_frame(fault)

    def _pass_time_without_frame(self, fault: Finding) -> None:
        now_s = time.monotonic()
        frames = (now_s - self._mode_updated_s) / self._state.config.camera.frame_period_s
        self._mode_updated_s = now_s
        self._frames_waited += frames
        self._mode.on_no_frame(fault, frames)

    # What the mode calls

    def _mode_for(self, pipeline: Pipeline, previous: Mode | None) -> Mode:
        if not pipeline.recipe.checks:  # nothing will be detected, so nothing else would clear the old recipe's alarm
            self._state.alarms.clear(Alarm.PICTURE)
        for alarm in (Alarm.TRAVEL, Alarm.PARTS_TOUCHING):  # the new mode raises them again if they still hold
            self._state.alarms.clear(alarm)
        detect = partial(self._detect, pipeline)
        context = ModeContext(self._state.handshake, self._state.alarms, pipeline.recipe, detect, self._submit)
        return mode_for(context, previous)

    def _detect(self, pipeline: Pipeline, frame: Frame) -> Detections:
        began_s = time.monotonic()
        try:
            detections = pipeline.detect(frame)
        except Exception as error:
            if self._unfit_pictures == 0:
                log.exception("finding parts failed")
            detections = Detections(trouble=crash(error))
        self._detect_ms = (time.monotonic() - began_s) * 1000
        self._update_picture_alarm(detections.trouble)
        return detections

    def _update_picture_alarm(self, trouble: Finding | None) -> None:
        if trouble is None:
            self._unfit_pictures = 0
            self._state.alarms.clear(Alarm.PICTURE)
            return
        self._unfit_pictures += 1
        # Outside `free` mode, the frames of an unpaced file are separate pictures, and not one view over time.
        is_stream = self._camera.paced or self._state.config.trigger.mode == "free"
        if is_stream and self._unfit_pictures >= UNFIT_PICTURES:
            self._state.alarms.set(Alarm.PICTURE, f"{trouble.reason.name.lower()}: {trouble.detail}")

    def _submit(self, frame: Frame, parts: Sequence[Part], tickets: Sequence[Ticket], combine: Combine) -> None:
        self._worker.submit(Job(frame, parts, tickets, combine, self._detect_ms))
