"""Intel RealSense cameras and their recordings."""

from depthgate.models.errors import InputError

from ...config.camera import CameraSettings
from ..camera import Camera


def load_sdk() -> None:
    """Call this before importing any other module of this folder."""
    try:
        import pyrealsense2  # noqa: F401
    except ImportError as error:
        raise InputError(f"the RealSense SDK does not load; it needs the package libusb-1.0-0: {error}") from None


def check(settings: CameraSettings) -> None:
    load_sdk()


def open_camera(settings: CameraSettings) -> Camera:
    load_sdk()
    from .camera import RealSense

    return RealSense(settings)
