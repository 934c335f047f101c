"""Live colour cameras through OpenCV: USB cameras, and streams over RTSP or HTTP."""

from ...config.address import CameraAddress
from ...config.camera import CameraSettings
from ..camera import Camera
from ..live import Driver, LiveCamera


def open_camera(settings: CameraSettings) -> Camera:
    from .connection import Connection

    is_stream = isinstance(settings.source, CameraAddress) and not settings.source.is_device
    if is_stream and "warm_up_frames" not in settings.model_fields_set:  # its sensor is running already
        settings = settings.model_copy(update={"warm_up_frames": 0})
    return LiveCamera(settings, Driver("camera", "OpenCV", "picture", lambda _: Connection(settings)))
