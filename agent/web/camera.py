"""The camera's latest frame, with where it has depth, for aiming it."""

import math
import time
from typing import Any

import numpy as np

from depthgate.calibration.report.pictures import NO_DEPTH
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.optics import every

from ..inspection.state import StationState
from .archive import Archive
from .pictures import depth_picture, jpeg

MAX_SIDE_PX = 848
STALE_S = 3.0
STATISTICS_STEP = 3  # coverage and distance are taken from every third pixel, for speed


def describe_camera(state: StationState, archive: Archive) -> dict[str, Any] | None:
    """None while no frames come."""
    frame = state.frames.latest()
    if frame is None or time.monotonic() - frame.exposed_s > STALE_S:
        return None
    view = archive.view(state.recipe.sha) if state.pipeline else None
    region = view.region if view and view.size == frame.size else Window(0, 0, *frame.size)
    return describe_frame(frame, region)


def describe_frame(frame: Frame, region: Window) -> dict[str, Any]:
    """A picture of the whole frame, and the depth's coverage and distance within the region."""
    step = math.ceil(max(frame.size) / MAX_SIDE_PX)
    picture = None if frame.colour is None else every(frame.colour, step)
    coverage = distance_mm = None
    if frame.depth is not None:
        depth_mm = frame.depth_mm(Window(0, 0, *frame.size), step)
        if picture is None:
            picture = depth_picture(depth_mm)
        picture[depth_mm == 0] = NO_DEPTH
        in_region = depth_mm[Window(*(side // step for side in region)).slices(STATISTICS_STEP)]
        measured = in_region[in_region > 0]
        coverage = round(measured.size / max(in_region.size, 1), 3)
        distance_mm = round(float(np.median(measured))) if measured.size else None
    uri = None if picture is None else jpeg(picture)
    return {"size": frame.size, "coverage": coverage, "distance_mm": distance_mm, "picture": uri}
