"""The inspection loop: a frame, its parts, and the verdicts that are owed for them."""

import logging
import time
from dataclasses import replace

from depthgate.models.frame import Frame
from depthgate.models.inspector import crash
from depthgate.models.verdict import Finding, Reason
from depthgate.models.view import Detections

from ..cameras import Camera, CameraLost, CameraStuck
from .alarms import Alarm
from .modes.triggered import MODES, Free, Mode, Unjudged
from .pipeline import Seat
from .state import Line
from .worker import Inspects, Judge

log = logging.getLogger(__name__)

TURN_S = 0.05  # the longest that a turn waits for anything
LONGEST_PAUSE_S = 1.0
TROUBLED_LOOKS = 3  # in a row, before they are an alarm; each one is a fault for its parts at once


class Loop:
    def __init__(self, line: Line, camera: Camera, inspector: Inspects) -> None:
        self._line, self._camera, self._inspector = line, camera, Seat(inspector)
        self._judge = Judge(line, self._inspector)
        self._mode = self._new_mode()
        self._period_s = 1 / (line.config.camera.fps or 30)
        self._exposed_s = 0.0  # of the last frame
        self._fresh_s = self._followed_s = time.monotonic()
        self._dropped = camera.dropped
        self._troubled, self._camera_stuck = 0, False
        self._waiting: Frame | None = None

    def turn(self) -> bool:
        """False while inspection or the camera is stuck. Raises EndOfFrames."""
        if not self._judge.measured:  # a file would start to play, and its first parts would be late
            time.sleep(TURN_S / 5)
            self._fresh_s = time.monotonic()
        elif self._camera.paced:
            self._take_newest()
        elif self._judge.idle(TURN_S):
            self._take_next()
        return not (self._judge.stuck or self._camera_stuck)

    def between_parts(self, insist: bool) -> bool:
        """Whether no part is being judged. A source that waits for its reader loses nothing by insisting."""
        return self._judge.idle(LONGEST_PAUSE_S if insist or not self._camera.paced else 0)

    def take_over(self, inspector: Inspects) -> None:
        """Between parts. Those in view keep their tracks, so that none is lost or judged twice."""
        self._inspector.holder = inspector
        if isinstance(self._mode, Free) and inspector.recipe.checks and inspector.recipe.view.belt:
            self._mode.aim(inspector.recipe.view)
        else:
            self._mode = self._new_mode()

    def finish(self) -> None:
        self._mode.finish()

    def close(self) -> None:
        self._judge.close()

    def _new_mode(self) -> Mode:
        if not self._inspector.recipe.checks:
            self._line.alarms.clear(Alarm.PICTURE)  # the last recipe's, which no look will clear now
            return Unjudged(self._line)
        return MODES[self._line.config.trigger.mode](self._line, self._inspector.recipe.view, self._look, self._judge)

    def _take_newest(self) -> None:
        try:
            frame = self._camera.read(TURN_S)
        except CameraLost as lost:
            self._camera_stuck = isinstance(lost, CameraStuck)
            self._go_blind(Finding(Reason.CAMERA_LOST, str(lost)))
            time.sleep(TURN_S)
            return
        silent_s, self._camera_stuck = time.monotonic() - self._fresh_s, False
        if frame and frame.exposed_s > self._exposed_s:
            self._can_see()
            self._see(frame)
        elif silent_s > max(self._line.config.camera.lost_after_s, 3 * self._period_s) and self._exposed_s:
            self._go_blind(Finding(Reason.STALE_FRAME, f"no new frame for {silent_s:.1f} s"))
        elif silent_s > 3 * self._period_s:
            self._coast(Finding(Reason.STALE_FRAME, f"no new frame for {silent_s:.1f} s"))

    def _take_next(self) -> None:
        """A file that waits for its reader stands for a belt that does: in `plc` mode, a frame for each trigger."""
        self._waiting = self._waiting or self._camera.read(TURN_S)
        if self._waiting:
            self._can_see()
            trigger = self._line.config.trigger
            if trigger.mode != "plc" or self._line.handshake.wants_frame(TURN_S):
                frame, self._waiting = self._waiting, None
                self._see(replace(frame, exposed_s=time.monotonic()))

    def _see(self, frame: Frame) -> None:
        dropped, self._dropped = self._camera.dropped - self._dropped, self._camera.dropped
        self._line.events.count_drop("camera", dropped)
        self._line.newest.put(frame, dropped)
        first, self._exposed_s = not self._exposed_s, frame.exposed_s
        self._fresh_s = self._followed_s = time.monotonic()
        self._mode.see(frame, 0 if first and self._camera.live else dropped)

    def _look(self, frame: Frame) -> Detections:
        began_s = time.monotonic()
        try:
            detections = self._inspector.detect(frame)
        except Exception as error:
            if not self._troubled:
                log.exception("finding parts failed")
            detections = Detections(trouble=crash(error))
        self._judge.find_ms = (time.monotonic() - began_s) * 1000
        self._troubled = self._troubled + 1 if detections.trouble else 0
        if detections.trouble is None:
            self._line.alarms.clear(Alarm.PICTURE)
        elif self._troubled >= TROUBLED_LOOKS and (self._camera.paced or self._line.config.trigger.mode == "free"):
            self._line.alarms.set(
                Alarm.PICTURE, f"{detections.trouble.reason.name.lower()}: {detections.trouble.detail}"
            )
        return detections

    def _can_see(self) -> None:
        self._line.handshake.set_unable(None)
        self._line.alarms.clear(Alarm.CAMERA)
        self._line.phase = "running"

    def _go_blind(self, fault: Finding) -> None:
        self._line.alarms.set(Alarm.CAMERA, fault.detail)
        self._line.handshake.set_unable(fault)
        self._coast(fault)

    def _coast(self, fault: Finding) -> None:
        now_s = time.monotonic()
        self._mode.blind(fault, (now_s - self._followed_s) / self._period_s)
        self._followed_s = now_s
