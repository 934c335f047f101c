"""The size of one step of a RealSense's depth. Depth has 16 bits, so finer steps reach less far."""

import math

import numpy as np
import pyrealsense2 as rs

from depthgate.models.frame import Frame

from ...config.camera import FACTORY, CameraSettings
from ..camera import CameraLost
from .devices import Stream
from .sdk import depth_unit_mm

FINE_MM, COARSE_MM = 0.1, 1.0
MAX_STEPS = 65535
FINE_REACH_MM = 6000  # a little short of where fine steps end
MIN_MEASURED_SHARE = 0.5  # of the pixels; with fewer, the scene may be out of reach


def can_set_depth_unit(depth: Stream) -> bool:
    """A D400 allows it in advanced mode."""
    return not depth.sensor.is_option_read_only(rs.option.depth_units)


def set_depth_unit(colour: Stream, depth: Stream, settings: CameraSettings) -> None:
    wanted = settings.depth_unit_mm
    if can_set_depth_unit(depth):
        # The option's range names 1 mm as the default of every camera, although a D405 starts with 0.1 mm.
        factory_mm = FINE_MM if colour.on_depth_sensor else COARSE_MM
        unit_mm = factory_mm if wanted == FACTORY else wanted or FINE_MM
        depth.sensor.set_option(rs.option.depth_units, float(unit_mm) / 1000)
    actual_mm = depth_unit_mm(depth.sensor)
    if isinstance(wanted, float) and not math.isclose(actual_mm, wanted, rel_tol=0.02):
        remedy = "turn on advanced mode in RealSense Viewer"
        raise CameraLost(f"camera.depth_unit_mm: the camera keeps {actual_mm:g}, not {wanted:g}; {remedy}")


class UnitSearch:
    """Chooses the unit where the settings name none: fine steps, unless most of the scene is beyond their reach."""

    def __init__(self) -> None:
        self.unit_mm: float | None = None  # to connect with; None until fine steps have been tried
        self._settled = False

    def accepts(self, frame: Frame) -> bool:
        """False if the camera has to be opened again, with the new `unit_mm`."""
        if self._settled or frame.depth is None:
            return True
        measured = frame.depth[(frame.depth > 0) & (frame.depth < MAX_STEPS)]
        if self.unit_mm is None:
            self._settled = measured.size >= MIN_MEASURED_SHARE * frame.depth.size
            self.unit_mm = FINE_MM if self._settled else COARSE_MM
            return self._settled
        # Coarse steps show whether the scene is far, or only gives little depth.
        self._settled = True
        is_far = measured.size > 0 and float(np.median(measured)) * frame.depth_unit_mm > FINE_REACH_MM
        self.unit_mm = COARSE_MM if is_far else FINE_MM
        return is_far
