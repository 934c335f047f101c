"""The camera that a recipe was made for, and how it looks at the belt."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..arrays import Array
from ..camera.lens import Lens, Window
from ..frame import Frame
from ..numeric import area_scale
from .layout import Layout
from .plane import Plane


@dataclass(frozen=True, eq=False)
class CoarseGrid:
    """The region of one frame on a coarse grid: enough to find parts and to see that the picture is sound."""

    colour: Array | None  # (h, w, 3) uint8
    height_mm: Array | None  # (h, w) float32; NaN where depth is missing
    pixels: Array | None = None  # (H, W, 3): all of the region's, of which `colour` takes one a cell

    def mean_colour(self, step: int) -> Array:
        """Each cell's mean, in which a thin scratch or a speck of dust counts by its area."""
        pixels, (columns, rows) = self._whole_cells(step)
        # OpenCV takes twice as long over both directions as numpy over the rows and OpenCV over what is left.
        totals = pixels.reshape(rows, step, -1, 3).sum(1, dtype=np.uint16)
        totals = cv2.resize(totals, (columns, rows), interpolation=cv2.INTER_AREA)
        return self._padded(cv2.convertScaleAbs(totals, alpha=1 / step))

    def quick_mean_colour(self, step: int) -> Array:
        """The mean of more than half of each cell's width and height, which is quicker."""
        pixels, size = self._whole_cells(step)
        while pixels.shape[1] >= 4 * size[0]:
            pixels = halved(pixels)
        return self._padded(cv2.resize(pixels, size))

    def _whole_cells(self, step: int) -> tuple[Array, tuple[int, int]]:
        """The pixels that fill whole cells, and the columns and rows of those cells."""
        pixels = np.asarray(self.pixels)
        rows, columns = pixels.shape[0] // step, pixels.shape[1] // step
        return pixels[: rows * step, : columns * step], (columns, rows)

    def _padded(self, cells: Array) -> Array:
        rows, columns, _ = np.asarray(self.colour).shape
        return cv2.copyMakeBorder(cells, 0, rows - len(cells), 0, columns - cells.shape[1], cv2.BORDER_REPLICATE)


@dataclass(frozen=True, eq=False)
class Optics:
    size: tuple[int, int]  # width and height
    region: Window
    step: int  # pixels between the cells of the coarse grid
    uses_colour: bool
    lens: Lens | None = None
    plane: Plane | None = None  # with depth
    layout: Layout = Layout()  # noqa: RUF009

    @property
    def uses_depth(self) -> bool:
        return self.plane is not None

    @property
    def unit(self) -> str:
        return "mm" if self.uses_depth else "pixels"

    @cached_property
    def pixel_size(self) -> float:
        """The mm of belt that a pixel covers in the middle of the region; 1 where the camera gives no scale."""
        _, mm_per_px = self.locate(*self.region.middle)
        return math.sqrt(area_scale(mm_per_px))

    def mismatch(self, frame: Frame) -> str | None:
        """Why this frame cannot be from the recipe's camera."""
        if frame.size != self.size:
            return "the frame is {}x{}, but the recipe was made for {}x{}".format(*frame.size, *self.size)
        if self.uses_colour and frame.colour is None:
            return "the frame has no colour, which the recipe was made with"
        if self.uses_depth and frame.depth is None:
            return "the frame has no depth, which the recipe was made with"
        if self.uses_depth and self.lens and frame.lens and not math.isclose(frame.lens.fx, self.lens.fx, rel_tol=0.05):
            return f"the focal length is {frame.lens.fx:.0f} pixels, but the recipe was made for {self.lens.fx:.0f}"
        return None

    def coarse_grid(self, frame: Frame) -> CoarseGrid:
        height_mm = self.height_mm(frame, self.region, self.step) if self.uses_depth else None
        if not self.uses_colour or frame.colour is None:
            return CoarseGrid(None, height_mm)
        pixels = frame.colour[self.region.slices()]
        return CoarseGrid(every(pixels, self.step), height_mm, pixels)

    def height_mm(self, frame: Frame, window: Window, step: int = 1) -> Array:
        """Height above the belt; NaN where depth is missing."""
        if self.plane is None or self.lens is None:
            raise ValueError("the recipe was made without depth")
        return self.plane.height_mm(self.lens, frame.depth_mm(window, step), window, step)

    def degrees_on_plane(self, direction_px: Array) -> float:
        """The angle of a direction in the middle of the picture: 0 is to the right, and 90 is down."""
        _, mm_per_px = self.locate(*self.region.middle)
        x, y = mm_per_px @ direction_px
        return math.degrees(math.atan2(y, x))

    def locate(self, x_px: float, y_px: float, height_mm: float = 0.0) -> tuple[Array | None, Array]:
        """A pixel's place in the layout, and the (2, 2) matrix from pixels there to mm on the plane.

        Without depth there is no scale, so they are None and the identity.
        """
        if self.plane is None or self.lens is None:
            return None, np.eye(2)
        x_px, y_px, height_mm = float(x_px), float(y_px), float(height_mm)  # float32 is too coarse for a slope
        x, y = self.plane.place_mm(self.lens, x_px, y_px, height_mm)
        right_x, right_y = self.plane.place_mm(self.lens, x_px + 1, y_px, height_mm)
        below_x, below_y = self.plane.place_mm(self.lens, x_px, y_px + 1, height_mm)
        return self.layout.place((x, y)), np.array([[right_x - x, below_x - x], [right_y - y, below_y - y]])


def halved(image: Array) -> Array:
    """The mean of each 2 by 2 pixels."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    return cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def every(image: Array, step: int) -> Array:
    """`image[::step, ::step]`, several times as fast as numpy copies it."""
    size = math.ceil(image.shape[1] / step), math.ceil(image.shape[0] / step)
    spread = np.array([[step, 0, 0], [0, step, 0]], np.float32)
    return cv2.warpAffine(image, spread, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
