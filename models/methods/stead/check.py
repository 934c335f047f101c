"""The watch of a moving line, without its graph: what it sees of a frame, and what its output means."""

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

CELL = 16  # picture pixels along one token
MOTIONS = 5  # a cell's greatest speed across, down and in all; then its mean velocity across and down
LOOKS = 32  # directions kept of the image encoder's features
CUES = 9  # how unusual a cell is, in ways that need no example of an anomaly
CHANNELS = CUES + 2 + LOOKS  # of an image token: the cues, its velocity, and its looks


@dataclass(frozen=True)
class Settings:
    features: Literal["image", "x3d", "files"]
    size: str  # fast or base
    without: tuple[str, ...]
    heads: int  # each was fitted without another share of the clips
    steps: int  # pictures in a window
    fps: float = 30.0  # of the clips
    stride: int = 1  # their frames from one picture to the next
    hop: int = 1  # pictures from one score to the next
    frame: tuple[int, int] = (1, 1)  # the clips' width and height
    region: tuple[int, int, int, int] = (0, 0, 1, 1)  # in their pixels
    picture: tuple[int, int] = (CELL, CELL)  # width and height
    depth_mm: tuple[float, float] | None = None  # what shows as white and as black, where the clips had no colour
    encoder: str | None = None
    channels: int = CHANNELS

    @staticmethod
    def of(stored: dict[str, Any]) -> "Settings":
        return TypeAdapter(Settings).validate_python(stored)

    @property
    def step_s(self) -> float:
        return self.stride / self.fps

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of tokens."""
        return self.picture[1] // CELL, self.picture[0] // CELL

    def mismatch(self, frame: Frame) -> str | None:
        """Why this frame cannot show what the clips showed. Its size may differ, but not its shape."""
        if self.features == "files":
            return "the watch learned from feature files, and cannot look at frames"
        if (frame.depth if self.depth_mm else frame.colour) is None:
            return f"the frame has no {'depth' if self.depth_mm else 'colour'}, which the watch learned from"
        if not same_shape(frame.size, self.frame):
            return "the frame is {}x{}, of another shape than the {}x{} that the watch learned from".format(
                *frame.size, *self.frame
            )
        return None

    def seen(self, frame: Frame) -> Array:
        """The whole frame as (H, W, 3) uint8: its colour, or else its depth in grey."""
        if self.depth_mm is None:
            assert frame.colour is not None
            return frame.colour
        near, far = self.depth_mm
        depth = frame.depth_mm(Window(0, 0, *frame.size), max(frame.size[0] // 640, 1))
        grey = np.clip((far - depth) * (255 / (far - near)), 0, 255) * (depth > 0)
        return cv2.cvtColor(grey.astype(np.uint8), cv2.COLOR_GRAY2RGB)

    def picture_of(self, seen: Array) -> Array:
        """The region, at the encoder's size."""
        scale = np.tile(np.divide(seen.shape[1::-1], self.frame), 2)
        region = seen[Window(*np.ceil(np.multiply(self.region, scale) - 0.5).astype(int).tolist()).slices()]
        while region.shape[1] >= 2 * self.picture[0]:  # halving is several times as fast as any other shrinking
            region = cv2.resize(region, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return cv2.resize(region, self.picture, interpolation=cv2.INTER_AREA)


def same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    return math.isclose(size[0] * other[1], size[1] * other[0], rel_tol=0.02)


class Motion:
    """Optical flow from each picture to the one before it, by cell."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self._before: Array | None = None

    def to(self, picture: Array, steps: float) -> Array:
        """(rows, columns, MOTIONS) in pixels a step, for a picture that came so many steps after the last."""
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        before, self._before = grey if self._before is None else self._before, grey
        rows, columns = grey.shape[0] // CELL, grey.shape[1] // CELL
        flow = self._flow.calc(grey, before, None)  # type: ignore[call-overload]
        quarters = cv2.resize(flow, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA) / np.float32(steps)
        quarters = quarters.reshape(rows, 2, columns, 2, 2)
        speeds = np.concatenate([np.abs(quarters), np.linalg.norm(quarters, axis=-1, keepdims=True)], -1)
        return np.concatenate([speeds.max((1, 3)), quarters.mean((1, 3))], -1)


def score_of(log_odds: Any) -> Any:
    """About 1 while all is well, 1.69 at even odds, and from there on rising with the log-odds."""
    with np.errstate(invalid="ignore"):  # NaN stays NaN, and each caller refuses it
        return 1 + np.logaddexp(0, np.asarray(log_odds, np.float64))


class Stead:
    """For the golden check. `stead_stream.Slide` runs the graph on frames."""

    def prepare(self, crop: Crop) -> tuple[Array, ...]:
        raise TypeError("a watch looks at the stream of frames, not at parts")

    def finish(self, outputs: tuple[Array, ...]) -> Reading:
        cell = score_of(outputs[0]).reshape(1, 1)
        return Reading(cell, 1, cell, cell)


def check_of(spec: CheckSpec) -> Stead:
    return Stead()
