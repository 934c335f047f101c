"""Cutting one part out of a frame: a window of fixed size in millimetres, in the template's pose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Array, Stored
from ..camera.lens import Window
from ..frame import Frame
from ..numeric import inverse
from .optics import Optics, halved
from .parts import Part
from .pose import SIDE, Template, angle_of, centred, rigid, sample

PATCH_MARGIN_PX = 2  # for interpolation
MAX_SLIP_SHARE = 0.2  # of a part's reach
MAX_SHRINK = 1.6  # image pixels to one sampled pixel, beyond which linear interpolation aliases
TO_HALVED = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]])  # from a picture's pixels


@dataclass(frozen=True)
class Colours:
    """Mean red, green and blue. None without a colour camera."""

    belt: tuple[float, ...] | None = None
    part: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False)
class Crop:
    colour: Array | None  # (H, W, 3) uint8
    shape: Array | None  # (H, W, 2) float32: height in mm with holes filled, and how much of the depth is missing
    to_frame: Array  # (3, 3), from its pixels to the frame's
    slip_mm: float = 0.0  # by which the colour was moved onto the shape
    label: str | None = None  # its frame's
    measures: dict[str, float] = field(default_factory=dict)  # of the whole part

    @property
    def turn(self) -> Array:
        """Cosine and sine of its angle in the frame. Light and depth shadows do not turn with a part."""
        angle = angle_of(self.to_frame)
        return np.array([math.cos(angle), math.sin(angle)], np.float32)

    @property
    def degrees(self) -> float:
        return math.degrees(angle_of(self.to_frame))

    def cells_to_frame(self, cell_px: int) -> Array:
        """The (2, 3) affine from a grid of squares over the crop to the frame's pixels."""
        middle = (cell_px - 1) / 2
        return np.asarray(self.to_frame[:2] @ np.array([[cell_px, 0, middle], [0, cell_px, middle], [0, 0, 1]]))


class _Pyramid:
    """A picture, and as many halvings of it as have been asked for."""

    def __init__(self, image: Array) -> None:
        self.image = image

    def sample(self, to_image: Array, size: tuple[int, int]) -> Array:
        """Without aliasing: from the halving whose pixels are about the size of the result's."""
        if math.hypot(to_image[0, 0], to_image[1, 0]) > MAX_SHRINK and min(self.image.shape[:2]) > 1:
            return self._halved.sample(TO_HALVED @ to_image, size)
        return sample(self.image, to_image, size)

    @cached_property
    def _halved(self) -> "_Pyramid":
        return _Pyramid(halved(self.image))


class _Layers(NamedTuple):
    """Of a patch. Each has one channel or three, for which OpenCV is quickest."""

    colour: _Pyramid | None
    height: _Pyramid | None  # 0 where depth is missing
    seen: _Pyramid | None  # 1 where there is depth; None if that is everywhere


@dataclass(frozen=True, eq=False)
class Patch:
    """The pixels around one part, as the frame has them. Only this much of the depth is registered."""

    colour: Array | None
    height: Array | None  # (H, W) float32 mm; NaN where depth is missing
    from_part: Array  # (3, 3), from mm around the part's centre to these pixels
    corner: tuple[int, int]
    solid: Array | None = None  # (H, W) uint8: 1 on the part's own pixels, once it is isolated
    colours: Colours = Colours()
    ground_mm: float = 0.0  # over the plane: the level that `height` counts from, once the part is isolated

    @classmethod
    def around(cls, optics: Optics, frame: Frame, part: Part, reach: float, slip_mm: Array) -> "Patch":
        """`reach` is in mm from the centre. The colour is taken from `slip_mm` farther on."""
        px_per_mm = inverse(optics.locate(part.x_px, part.y_px)[1])
        half_width, half_height = (reach * math.hypot(*row) + PATCH_MARGIN_PX for row in px_per_mm.tolist())
        region = optics.region
        left, top = int(max(part.x_px - half_width, region.x)), int(max(part.y_px - half_height, region.y))
        right = int(min(part.x_px + half_width + 1, region.x + region.width))
        bottom = int(min(part.y_px + half_height + 1, region.y + region.height))
        window = Window(left, top, right - left, bottom - top)

        if frame.colour is None or not optics.uses_colour:
            colour = None
        elif slip_mm.any():
            colour = sample(frame.colour, rigid(0, *(px_per_mm @ slip_mm + window[:2])), window[2:])
        else:
            colour = frame.colour[window.slices()]
        height = optics.height_mm(frame, window) if optics.uses_depth else None
        from_part = rigid(0, part.x_px - left, part.y_px - top)
        from_part[:2, :2] = px_per_mm
        return cls(colour, height, from_part, (left, top))

    def from_grid(self, cells: Array, optics: Optics) -> Array:
        """A picture on the coarse grid, at the pixels of the height."""
        to_region = rigid(0, *np.subtract(self.corner, optics.region[:2]))
        to_cells = np.diag([1 / optics.step, 1 / optics.step, 1]) @ to_region
        return sample(cells, to_cells, np.asarray(self.height).shape[::-1])

    def mean_height(self, mask: Array) -> tuple[float, float]:
        """Of the pixels in a mask (uint8) that have depth, and their share of the mask."""
        _, height, seen = self._layers
        assert height
        count = cv2.countNonZero(mask)
        count_seen = cv2.sumElems(cv2.copyTo(seen.image, mask))[0] if seen else count
        total_mm = cv2.sumElems(cv2.copyTo(height.image, mask))[0]
        return total_mm / max(count_seen, 1), count_seen / max(count, 1)

    def cut(self, pose: Array, size: tuple[int, int], pixel: float) -> Crop:
        """A crop with `pixel` mm to a pixel. `pose` maps its mm to mm around the part's centre."""
        to_patch = self.from_part @ pose @ centred(*size, pixel)
        colour, height, seen = (layer.sample(to_patch, size) if layer else None for layer in self._layers)
        return Crop(colour, None if height is None else _filled(height, seen), rigid(0, *self.corner) @ to_patch)

    def thumbnail(self, reach: float, top_mm: float) -> Array:
        """(SIDE, SIDE, 4) of colour and height, each about 0 to 1, as the part lies."""
        crop = self.cut(np.eye(3), (SIDE, SIDE), 2 * reach / SIDE)
        colour = np.zeros((SIDE, SIDE, 3), np.float32) if crop.colour is None else crop.colour.astype(np.float32) / 255
        height = np.zeros((SIDE, SIDE), np.float32) if crop.shape is None else crop.shape[..., 0] / np.float32(top_mm)
        return cv2.GaussianBlur(cv2.merge([colour, height]), (3, 3), 0.6)

    @cached_property
    def _layers(self) -> _Layers:
        colour = None if self.colour is None else _Pyramid(self.colour)
        if self.height is None:
            return _Layers(colour, None, None)
        missing = np.isnan(self.height)
        if not missing.any():
            return _Layers(colour, _Pyramid(self.height), None)
        return _Layers(colour, _Pyramid(cv2.patchNaNs(self.height.copy(), 0)), _Pyramid((~missing).astype(np.float32)))


@dataclass(frozen=True, eq=False)
class Ignored:
    """The areas that were taken out of a cutter, and what it takes to put them back."""

    areas: Stored  # (N, 4, 2): the corners of each, in the crop's pixels
    all_round: bool  # each stands for the ring that it sweeps as the part turns
    outline: Stored  # the cutter's, and the template's weight, without any area taken out
    weight: Stored | None


@dataclass(frozen=True, eq=False)
class Cutter:
    """How a recipe crops its parts. Lengths are mm, or frame pixels where the camera gives no scale."""

    size: tuple[int, int]  # width and height
    pixel: float
    reach: float  # from a part's centre to the farthest place that is looked at
    top_mm: float  # a usual part's height
    noise_mm: float
    outline: Stored  # (H, W) bool: where a part is expected and inspected. Valid depth has no say in it
    template: Template | None = None
    usual_colour: Stored | None = None  # the mean crop, which stands in for everything off the outline
    usual_shape: Stored | None = None
    slip_mm: tuple[float, float] = (0.0, 0.0)  # from shape to colour on a usual part, along the plane's axes
    steady_mm: float = 0.0  # a part's own slip is measured from here on; 0 where it cannot be measured
    colours: Colours | None = None  # that parts are brought to as they are isolated; None leaves the belt as it is
    taught_degrees: tuple[float, float] | None = None  # the least and the most angle, if the parts all lay alike
    ignored: Ignored | None = None  # a recipe of format 1 does not list its areas

    @property
    def is_round(self) -> bool:
        """Whether its parts show no angle, so that a mark on them may come anywhere around the crop's middle."""
        return self.template is not None and not self.template.turns

    @property
    def max_slip_mm(self) -> float:
        """Past this the two exposures see a part from different sides, which no shift mends."""
        return MAX_SLIP_SHARE * self.reach + float(np.hypot(*self.slip_mm)) / 2

    def pose_and_slip(self, patch: Patch, ways: Sequence[float] = ()) -> tuple[Array, Array]:
        """The part's pose, and how far its colour still lies from its shape."""
        if self.template is None:
            return np.eye(3), np.zeros(2)
        thumbnail = patch.thumbnail(self.reach, self.top_mm)
        mm_per_px = 2 * self.reach / SIDE
        pose = self.template.pose_of(thumbnail, ways)
        slip = self.template.slip_of(thumbnail, pose) * mm_per_px if self.steady_mm else np.zeros(2)
        pose[:2, 2] *= mm_per_px
        return pose, slip

    def degrees_off(self, crop: Crop) -> float:
        """By how much a part is turned from any that was taught."""
        if self.taught_degrees is None:
            return 0.0
        return max(self.taught_degrees[0] - crop.degrees, crop.degrees - self.taught_degrees[1], 0.0)

    def cut(self, patch: Patch, pose: Array) -> Crop:
        return self.framed(patch.cut(pose, self.size, self.pixel))

    def framed(self, crop: Crop) -> Crop:
        """Overwrite what lies off the outline."""
        for picture, usual in ((crop.colour, self.usual_colour), (crop.shape, self.usual_shape)):
            if picture is not None and usual is not None:
                cv2.copyTo(usual, self._outside, picture)
        return crop

    @cached_property
    def _outside(self) -> Array:
        return (~self.outline).view(np.uint8)


def _filled(height: Array, seen: Array | None) -> Array:
    """(H, W, 2) of height and how much is missing. A hole takes the height of what lies around it."""
    if seen is None:
        return cv2.merge([height, np.zeros(height.shape, np.float32)])
    total, weight = (cv2.GaussianBlur(cv2.pyrDown(cv2.pyrDown(layer)), (5, 5), 1) for layer in (height, seen))
    around = cv2.resize(total / (weight + 1e-4), height.shape[::-1])
    missing = 1 - seen
    return cv2.merge([height + missing * around, missing])
