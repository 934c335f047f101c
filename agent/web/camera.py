"""The camera's newest frame, with where it has depth, for aiming it."""

import time
from typing import Any

import numpy as np

from depthgate.calibration.report.pictures import NO_DEPTH, height_picture
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.optics import every

from ..inspection.state import Line
from .archive import Archive
from .pictures import jpeg

WIDEST_PX = 848
STALE_S = 3.0


def describe_camera(line: Line, archive: Archive) -> dict[str, Any] | None:
    """None while no frames come."""
    frame = line.newest.get()
    if frame is None or time.monotonic() - frame.exposed_s > STALE_S:
        return None
    view = archive.view(line.serving.sha)
    return describe_frame(frame, view.region if view and view.size == frame.size else Window(0, 0, *frame.size))


def describe_frame(frame: Frame, region: Window) -> dict[str, Any]:
    """Coverage and distance are the region's."""
    step = -(-max(frame.size) // WIDEST_PX)
    facts: dict[str, Any] = {"size": frame.size, "coverage": None, "distance_mm": None}
    picture = None if frame.colour is None else every(frame.colour, step)
    if frame.depth is not None:
        depth_mm = frame.depth_mm(Window(0, 0, *frame.size), step)
        if picture is None:
            picture = height_picture(np.where(depth_mm > 0, -depth_mm, np.nan))
        picture[depth_mm == 0] = NO_DEPTH
        within = depth_mm[Window(*(side // step for side in region)).slices(3)]
        seen = within[within > 0]
        facts |= {"coverage": round(seen.size / max(within.size, 1), 3)}
        facts |= {"distance_mm": round(float(np.median(seen))) if seen.size else None}
    return facts | {"picture": None if picture is None else jpeg(picture)}
