"""Fitting the belt's plane by RANSAC."""

from collections.abc import Iterator, Sequence

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.plane import Plane

POINTS = 6000
TRIALS = 200


def planes(frames: Sequence[Frame], region: Window, step: int) -> Iterator[Plane]:
    """The largest planes in view, largest first. The belt is not always the largest: the floor or a part may be."""
    rng = np.random.default_rng(0)
    clouds = [frame.lens.cloud(frame.depth_mm(region, step), region, step) for frame in frames if frame.lens]
    points = np.concatenate([cloud[cloud[..., 2] > 0] for cloud in clouds]).astype(np.float64)
    points = rng.permutation(points)[:POINTS]
    least = max(len(points) // 10, 10)
    for _ in range(3):
        if len(points) < least:
            return
        plane, on_it = ransac(points, rng)
        yield plane
        points = points[~on_it]


def ransac(points: Array, rng: np.random.Generator) -> tuple[Plane, Array]:
    """The plane that the nearest third of the points fits best, which needs no guess at the noise, and its points."""
    corners = points[rng.integers(len(points), size=(TRIALS, 3))]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    normals /= np.maximum(lengths, 1e-9)
    apart = np.abs(normals @ points.T - np.sum(normals * corners[:, 0], axis=1, keepdims=True))
    # A plane that the camera sees edge on holds a row of pixels at any depth, and is no belt.
    fits = np.where(np.abs(normals[:, 2]) > 0.3, np.quantile(apart, 1 / 3, axis=1), np.inf)
    least_band = float(np.median(points[:, 2])) / 1000
    on_it = apart[fits.argmin()] <= 6 * fits.min() + least_band
    for _ in range(3):
        middle = points[on_it].mean(0)
        normal = np.linalg.eigh(np.cov(points[on_it].T))[1][:, 0]
        normal *= np.sign(normal @ middle)
        off = np.abs((points - middle) @ normal)
        on_it = off <= 5 * np.median(off[on_it]) + least_band
    return Plane(tuple(normal.tolist()), float(normal @ middle)), on_it
