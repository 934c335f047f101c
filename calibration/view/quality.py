"""What is wrong with a picture of a good part, in words for the person at the belt."""

import statistics
from collections import deque

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part

GLARE_SHARE = 0.03  # of the part, at the sensor's top level
DARK_LEVEL = 35  # that even the lightest of the part and the belt around it stays under
WIDEST_EDGE_PX = 9.0
SOFTER = 1.6  # than the parts before it
MIN_DEPTH_SHARE = 0.8
BURNT_OUT = 250  # the grey level of glare
MARGIN_PX = 8  # of belt around the part, so that its outline counts as an edge


class PictureCheck:
    """It remembers the last parts, since how sharp a part looks depends on the part."""

    def __init__(self) -> None:
        self._edges_px: deque[float] = deque(maxlen=20)

    def complaints(self, frame: Frame, part: Part) -> list[str]:
        found = []
        if frame.depth is not None:
            share = min(float(np.mean(frame.depth_mm(part.box, 2) > 0)), part.depth_share)
            if share < MIN_DEPTH_SHARE:
                found.append(f"missing depth: only {share:.0%} of the part has any; it is too near, dark or shiny")
        if frame.colour is None:
            return found
        x, y, width, height = part.box
        around = Window(x - MARGIN_PX, y - MARGIN_PX, width + 2 * MARGIN_PX, height + 2 * MARGIN_PX)
        picture = frame.colour[around.inside(*frame.size).slices()]
        burnt = float(np.mean(frame.colour[part.box.slices()].min(2) >= BURNT_OUT))
        if burnt > GLARE_SHARE:
            found.append(f"glare: {burnt:.0%} of the part is burnt out; diffuse the light or shorten the exposure")
        lightest = float(np.quantile(picture.max(2), 0.95))
        if lightest < DARK_LEVEL:
            return [*found, f"darkness: the part reaches only {lightest:.0f} of 255; add light or exposure"]
        edge_px = edge_width_px(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY))
        usual_px = statistics.median(self._edges_px) if len(self._edges_px) >= 3 else WIDEST_EDGE_PX
        self._edges_px.append(edge_px)
        if edge_px > min(WIDEST_EDGE_PX, SOFTER * usual_px):
            found.append(f"blur: edges are {edge_px:.0f} pixels wide; shorten the exposure, or clean the lens")
        return found


def edge_width_px(grey: Array) -> float:
    """Contrast over the steepest slope, in the direction where that is widest: motion blurs only along the belt."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (3, 3), 0.7)
    low, high = np.quantile(smooth, [0.05, 0.95])
    across, down = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    slopes = (np.abs(across * np.cos(turn) + down * np.sin(turn)) for turn in np.arange(4) * np.pi / 4)
    steepest = min(np.quantile(slope, 0.995) for slope in slopes)
    return float((high - low) / (steepest + 1e-3))
