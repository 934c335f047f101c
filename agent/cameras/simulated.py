"""The simulator as a camera."""

from ..config.camera import CameraSettings
from .camera import Camera
from .playback import Playback


def open_camera(settings: CameraSettings) -> Camera:
    from ..simulator.cells import CellFrames
    from ..simulator.conveyor import Conveyor

    frames = Conveyor(settings) if settings.simulated.cell == "belt" else CellFrames(settings)
    return Playback(frames, settings.fps, settings.loop)
