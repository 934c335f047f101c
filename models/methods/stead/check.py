"""The watch of a moving line, without its graph: its settings, its pictures, their optical flow, and its score."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import TypeAdapter

from ...arrays import Array
from ...camera.lens import Window
from ...frame import Frame
from ...geometry.crop import Crop
from ...recipe import CheckSpec
from ..check import Reading

CELL_PX = 16  # along one token of the picture
APPEARANCE_WIDTH = 32  # principal components kept of the image encoder's features
CUES = 9  # measures of how unusual a cell is, which need no example of an anomaly
CHANNELS = CUES + 2 + APPEARANCE_WIDTH  # of an image token: the cues, its velocity, and its appearance
DEPTH_WIDTH_PX = 640  # a wider depth frame is subsampled to about this, which is more than the picture needs
ASPECT_TOLERANCE = 0.02  # allows for the rounding of a scaled video's sides


@dataclass(frozen=True)
class Settings:
    features: Literal["image", "x3d", "files"]
    size: str  # fast or base
    without: tuple[str, ...]
    heads: int  # members of the ensemble; each was fitted without another fold of the clips
    steps: int  # pictures in a window
    fps: float = 30.0  # of the clips
    stride: int = 1  # their frames from one picture to the next
    hop: int = 1  # pictures from one score to the next
    frame: tuple[int, int] = (1, 1)  # the clips' width and height
    region: tuple[int, int, int, int] = (0, 0, 1, 1)  # in their pixels
    picture: tuple[int, int] = (CELL_PX, CELL_PX)  # width and height
    depth_mm: tuple[float, float] | None = None  # what shows as white and as black, where the clips had no colour
    encoder: str | None = None
    channels: int = CHANNELS
    colour_bits: int | None = 16  # as in a View

    @staticmethod
    def of(stored: dict[str, Any]) -> "Settings":
        return TypeAdapter(Settings).validate_python(stored)

    @property
    def step_s(self) -> float:
        return self.stride / self.fps

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of tokens."""
        return self.picture[1] // CELL_PX, self.picture[0] // CELL_PX

    def mismatch(self, frame: Frame) -> str | None:
        """Why this frame cannot show what the clips showed. Its size may differ, but not its shape."""
        if self.features == "files":
            return "the watch learned from feature files, and cannot look at frames"
        needed, picture = ("depth", frame.depth) if self.depth_mm else ("colour", frame.colour)
        if picture is None:
            return f"the frame has no {needed}, which the watch learned from"
        if not same_shape(frame.size, self.frame):
            return f"the frame is {other_shape_in_words(frame.size, self.frame)} that the watch learned from"
        return None

    def seen(self, frame: Frame) -> Array:
        """The whole frame as (H, W, 3) uint8: its colour, or else its depth in grey, with missing depth black."""
        if self.depth_mm is None:
            colour = frame.conformed(frame.size, self.colour_bits, keep_scale=True).colour
            assert colour is not None
            return colour
        near_mm, far_mm = self.depth_mm
        depth_mm = frame.depth_mm(Window(0, 0, *frame.size), max(frame.size[0] // DEPTH_WIDTH_PX, 1))
        grey = np.clip((far_mm - depth_mm) * (255 / (far_mm - near_mm)), 0, 255)
        grey = np.where(depth_mm > 0, grey, 0)
        return cv2.cvtColor(grey.astype(np.uint8), cv2.COLOR_GRAY2RGB)

    def picture_of(self, seen: Array) -> Array:
        """The region of what `seen` gave, at the encoder's size."""
        height, width = seen.shape[:2]
        scale_x, scale_y = width / self.frame[0], height / self.frame[1]
        scaled = np.multiply(self.region, (scale_x, scale_y, scale_x, scale_y))
        window = Window(*np.ceil(scaled - 0.5).astype(int).tolist())  # halves round down, to stay inside the frame
        region = seen[window.slices()]
        while region.shape[1] >= 2 * self.picture[0]:  # halving is several times as fast as any other shrinking
            region = cv2.resize(region, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return cv2.resize(region, self.picture, interpolation=cv2.INTER_AREA)


def same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether two sizes have one aspect ratio."""
    return math.isclose(size[0] * other[1], size[1] * other[0], rel_tol=ASPECT_TOLERANCE)


def other_shape_in_words(size: tuple[int, int], expected: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}, of another shape than the {expected[0]}x{expected[1]}"


class OpticalFlow:
    """The flow from each picture to the one before it, by cell."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self._previous: Array | None = None

    def measure(self, picture: Array, steps: float) -> Array:
        """(rows, columns, 5) in pixels a step, for a picture that came so many steps after the last.

        They are the greatest speed of the cell's quarters across, down and in all, and its mean velocity.
        """
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        previous = grey if self._previous is None else self._previous
        self._previous = grey
        flow = self._flow.calc(grey, previous, None)  # type: ignore[call-overload]
        rows, columns = grey.shape[0] // CELL_PX, grey.shape[1] // CELL_PX
        quarters = cv2.resize(flow, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA) / np.float32(steps)
        quarters = quarters.reshape(rows, 2, columns, 2, 2)
        speeds = np.concatenate([np.abs(quarters), np.linalg.norm(quarters, axis=-1, keepdims=True)], -1)
        return np.concatenate([speeds.max((1, 3)), quarters.mean((1, 3))], -1)


def score_of(log_odds: Any) -> Any:
    """About 1 while all is well, 1.69 at even odds, and from there on rising with the log-odds."""
    with np.errstate(invalid="ignore"):  # NaN stays NaN, and each caller refuses it
        return 1 + np.logaddexp(0, np.asarray(log_odds, np.float64))


class WatchCheck:
    """Serves only to check an engine's golden scores. `stream.StreamScorer` runs the graph on frames."""

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        raise TypeError("a watch looks at the stream of frames, not at parts")

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        cell = score_of(outputs[0]).reshape(1, 1)
        return Reading(cell, 1, cell, cell)


def check_of(spec: CheckSpec) -> WatchCheck:
    return WatchCheck()
