"""Live colour cameras through OpenCV: USB cameras, and streams over RTSP or HTTP."""

from ...config.camera import CameraSettings
from ..camera import Camera
from ..live import Driver, LiveCamera


def open_camera(settings: CameraSettings) -> Camera:
    from .connection import Connection

    return LiveCamera(settings, Driver("camera", "OpenCV", "picture", lambda _: Connection(settings)))
