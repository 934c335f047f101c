"""The loop of a station that has no recipe yet. It inspects nothing, and holds the camera's frames for the set-up."""

import time
from dataclasses import replace

from depthgate.models.verdict import Finding, Reason

from ..cameras import Camera, CameraLost, CameraStuck, EndOfFrames
from .alarms import Alarm
from .frame_gaps import FrameGaps
from .loop import TURN_S
from .state import StationState

NO_RECIPE = Finding(Reason.NOT_READY, "the station has no recipe yet")


class CameraOnlyLoop:
    """From its start until a pipeline takes over, the station is not ready and every trigger gets a fault."""

    def __init__(self, state: StationState, camera: Camera) -> None:
        self._state = state
        self._camera = camera
        self._gaps = FrameGaps(camera, state.config.camera.frame_period_s, in_motion=True)
        self._has_frame = False
        state.handshake.set_station_fault(NO_RECIPE)
        state.alarms.set(Alarm.NO_RECIPE, "set one up on the station's page")

    def turn(self) -> bool:
        """Take at most one frame. Returns False while the camera is stuck."""
        frames, alarms = self._state.frames, self._state.alarms
        if self._has_frame and not self._camera.paced and (first := frames.latest()):
            time.sleep(TURN_S)  # a source that waits for its reader stays at its first frame
            frames.put(replace(first, exposed_s=time.monotonic()))
            return True
        try:
            frame = self._camera.read(TURN_S)
        except (CameraLost, EndOfFrames) as lost:
            alarms.set(Alarm.CAMERA, str(lost) or "the source has given its last frame")
            time.sleep(TURN_S)
            return not isinstance(lost, CameraStuck)
        if frame:
            self._has_frame = True
            alarms.clear(Alarm.CAMERA)
            frames.put(frame, self._gaps.missing_before(frame))
        return True
