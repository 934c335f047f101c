"""Fitting the belt's plane by RANSAC."""

from collections.abc import Iterator, Sequence

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.plane import Plane

POINTS = 6000
TRIALS = 200
MAX_PLANES = 3  # the floor, the belt and the top of a part
MIN_FACING = 0.3  # of a normal along the optical axis: seen edge on, a plane holds a row of pixels at any depth
MIN_BAND_SHARE = 1 / 1000  # of the distance, within which a point is on a plane however quiet the camera is


def planes(frames: Sequence[Frame], region: Window, step: int) -> Iterator[Plane]:
    """The largest planes in view, largest first. The belt is not always the largest: the floor or a part may be."""
    rng = np.random.default_rng(0)
    clouds = [frame.lens.cloud(frame.depth_mm(region, step), region, step) for frame in frames if frame.lens]
    points = np.concatenate([cloud[cloud[..., 2] > 0] for cloud in clouds]).astype(np.float64)
    points = rng.permutation(points)[:POINTS]
    min_points = max(len(points) // 10, 10)
    for _ in range(MAX_PLANES):
        if len(points) < min_points:
            return
        plane, on_it = ransac(points, rng)
        yield plane
        points = points[~on_it]


def ransac(points: Array, rng: np.random.Generator) -> tuple[Plane, Array]:
    """The plane that lies nearest to a third of the points, and a mask of the points on it.

    Judging by a share of the points needs no guess at the noise.
    """
    corners = points[rng.integers(len(points), size=(TRIALS, 3))]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    normals /= np.maximum(lengths, 1e-9)
    apart = np.abs(normals @ points.T - np.sum(normals * corners[:, 0], axis=1, keepdims=True))
    fits = np.where(np.abs(normals[:, 2]) > MIN_FACING, np.quantile(apart, 1 / 3, axis=1), np.inf)
    min_band = MIN_BAND_SHARE * float(np.median(points[:, 2]))
    on_it = apart[fits.argmin()] <= 6 * fits.min() + min_band
    for _ in range(3):  # least squares on its points, which then change
        middle = points[on_it].mean(0)
        normal = np.linalg.eigh(np.cov(points[on_it].T)).eigenvectors[:, 0]
        normal *= np.sign(normal @ middle)
        off = np.abs((points - middle) @ normal)
        on_it = off <= 5 * np.median(off[on_it]) + min_band
    return Plane(tuple(normal.tolist()), float(normal @ middle)), on_it
