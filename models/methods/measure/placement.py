"""Where one part lies in one frame: from its own coordinates to pixels, and back."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...arrays import Array
from ...camera.lens import Lens
from ...geometry.pose import rigid
from ...measurement import Gauge
from ...view import Posed, View


@dataclass(frozen=True, eq=False)
class Placement:
    """A point of the part is x, y and its height over the ground, which is the belt or the floor of its nest."""

    to_pixels: Array  # (3, 3), from the ground to the pixels of a lens without distortion
    nadir: Array  # (2,): the place on the ground that is right under the camera
    nearness: float  # 1 over the camera's height; 0 without perspective
    distorting_lens: Lens | None = None

    @classmethod
    def of(cls, view: View, gauge: Gauge, posed: Posed) -> "Placement":
        camera = cls._of_camera(view, gauge, posed.patch.ground_mm)
        reach = view.cutter.reach / 2
        in_template = np.array([[0, reach, 0], [0, 0, reach], [1, 1, 1]])
        pixels = (posed.patch.from_part @ posed.pose @ in_template)[:2].T + posed.patch.corner
        centre, along, across = camera.at_height(pixels, gauge.height_mm)
        along, across = along - centre, across - centre
        angle = math.atan2(
            along[1] - across[0], along[0] + across[1]
        )  # the nearest turn to a pose that may be stretched
        to_camera = rigid(angle, *centre) @ rigid(*gauge.to_template)
        nadir = -to_camera[:2, 2] @ to_camera[:2, :2]
        return cls(camera.to_pixels @ to_camera, nadir, camera.nearness, camera.distorting_lens)

    @classmethod
    def _of_camera(cls, view: View, gauge: Gauge, ground_mm: float) -> "Placement":
        """With the coordinates of the belt's plane, from the nadir. `ground_mm` is the ground's height over it."""
        plane, lens = view.plane, view.lens
        if plane is None or lens is None or not gauge.has_perspective:
            pixels_per_mm = 1 / pixel_size(view, gauge)
            return cls(np.diag([pixels_per_mm, pixels_per_mm, 1]), np.zeros(2), 0.0)
        distance_mm = plane.distance_mm - ground_mm
        intrinsics = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
        to_camera = np.array([*plane.axes, np.multiply(plane.normal, distance_mm)]).T
        return cls(intrinsics @ to_camera, np.zeros(2), 1 / distance_mm, lens if lens.distortion else None)

    def pixels(self, points: Array) -> Array:
        """(H, W, 2) float32: where the frame shows points (H, W, 3)."""
        pixels = cv2.perspectiveTransform(points, self._projection)
        if lens := self.distorting_lens:
            return np.dstack(lens.project((pixels[..., 0] - lens.cx) / lens.fx, (pixels[..., 1] - lens.cy) / lens.fy))
        return pixels

    def on_ground(self, pixels: Array) -> Array:
        """(N, 2): where the rays of these pixels (N, 2) meet the ground."""
        if lens := self.distorting_lens:
            x, y = lens.rays(*pixels.T)
            pixels = np.column_stack([x * lens.fx + lens.cx, y * lens.fy + lens.cy])
        places: Array = cv2.perspectiveTransform(pixels[None], cv2.invert(self.to_pixels)[1])[0]
        return places

    def at_height(self, pixels: Array, height_mm: Array | float) -> Array:
        """(N, 2): the x and y of the points, of this height or these heights (N, 1), that these pixels show."""
        return np.asarray(self.nadir + (self.on_ground(pixels) - self.nadir) * (1 - height_mm * self.nearness))

    @cached_property
    def _projection(self) -> Array:
        """(3, 4): a point is moved along its ray onto the ground, and from there into the picture."""
        x, y = (self.nadir * self.nearness).tolist()
        return np.asarray(self.to_pixels @ np.array([[1, 0, -x, 0], [0, 1, -y, 0], [0, 0, -self.nearness, 1]]))


def pixel_size(view: View, gauge: Gauge) -> float:
    """What a pixel covers on a usual part in the middle of the region, in the gauge's unit of length."""
    if view.plane is None:
        return gauge.mm_per_pixel or 1.0
    return view.pixel_size * (1 - gauge.height_mm / view.plane.distance_mm)
