"""Organised point clouds, as depth and the lens that saw them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Lens
from depthgate.models.errors import InputError

from .images import read_cloud

FEWEST_POINTS = 50
FARTHEST_M = 20  # no belt is 20 m from its camera, or under 20 mm, so the numbers tell their unit
WORST_FIT = 0.01  # of the frame's width or height; a real lens's distortion leaves a tenth of that


def read_cloud_depth_mm(path: Path) -> Array:
    """(H, W) float32, from a cloud in metres or millimetres."""
    depth = np.abs(read_cloud(path)[..., 2])  # some tools look along -z
    in_mm = 2 * np.count_nonzero(depth > FARTHEST_M) > np.count_nonzero(depth)
    return np.asarray(depth if in_mm else depth * np.float32(1000))


def fit_lens(paths: Iterable[Path]) -> Lens | None:
    """The pinhole of the first of these clouds that has points enough."""
    return next(filter(None, map(_pinhole, paths)), None)


def _pinhole(path: Path) -> Lens | None:
    cloud = read_cloud(path)
    height, width = cloud.shape[:2]
    rows, columns = np.nonzero(cloud[..., 2])
    if len(rows) < FEWEST_POINTS or np.ptp(rows) == 0 or np.ptp(columns) == 0:
        return None
    x, y, z = cloud[rows, columns].astype(np.float64).T
    fx, cx, error_x_px = _line(x / z, columns)
    fy, cy, error_y_px = _line(y / z, rows)
    if not (error_x_px < WORST_FIT * width and error_y_px < WORST_FIT * height):
        raise InputError(f"{path}: its x, y and z are not in the camera's own axes, so no lens fits them")
    return Lens(width, height, fx, fy, cx, cy)


def _line(rays: Array, pixels: Array) -> tuple[float, float, float]:
    """Focal length, centre and RMS error of `pixels = focal * rays + centre`."""
    design = np.column_stack([rays, np.ones_like(rays)])
    focal, centre = fitted = np.linalg.lstsq(design, pixels, rcond=None)[0]
    error = np.sqrt(np.mean((design @ fitted - pixels) ** 2))
    # Rounded, so that the folders of one camera get the same lens.
    return round(abs(float(focal)), 2), round(float(centre), 2), float(error)
