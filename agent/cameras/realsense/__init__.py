"""Intel RealSense cameras and their recordings."""

from depthgate.models.errors import InputError

from ...config.camera import CameraSettings
from ..camera import Camera
from ..live import Driver, LiveCamera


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
    from .connection import Connection
    from .depth_unit import UnitSearch
    from .devices import find_device

    unit_search = UnitSearch()  # outlives each connection

    def connect(serial: str | None) -> Connection:
        return Connection(find_device(serial), settings, unit_search)

    return LiveCamera(settings, Driver("realsense", "the RealSense SDK", "colour and depth", connect))
