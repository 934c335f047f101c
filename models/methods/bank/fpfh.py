"""Fast point feature histograms (Rusu et al., 2009), with the bins and weights that Open3D gives them."""

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from ...arrays import Array

BINS = 11  # for each of three angles
AT_ONCE = 16_384  # pairs of points, so that each step stays in the processor's cache


def fpfh(points: Array, for_normal: int, for_histogram: int) -> Array:
    """(N, 3) distinct points, z towards the camera -> (N, 33). Each count of neighbours includes the point itself."""
    tree = KDTree(points, 32, balanced_tree=False)
    apart, near = tree.query(points, min(for_histogram, len(points)), workers=cv2.getNumberOfCPUs())
    places = np.ascontiguousarray(points.T, np.float32)
    normals = normals_of(places, near[:, :for_normal])
    apart, near, step = apart[:, 1:].astype(np.float32), near[:, 1:], AT_ONCE // for_histogram
    runs = (slice(start, start + step) for start in range(0, len(points), step))
    own = np.concatenate([_histograms(_angles(places, normals, run, near[run], apart[run])) for run in runs])
    weights = apart**-2
    weights /= weights.sum(1, keepdims=True)
    mean_around = csr_array((weights.ravel(), near.ravel(), np.arange(len(near) + 1) * near.shape[1]), (len(own),) * 2)
    return np.asarray(own + mean_around @ own)


def normals_of(places: Array, near: Array) -> Array:
    """(3, N) unit vectors along which each point's neighbours spread least, turned to the camera."""
    around = places.take(near, 1)
    around -= around.mean(2, keepdims=True)
    normals = np.linalg.eigh(np.einsum("ink,jnk->nij", around, around))[1][..., 0].T
    return np.ascontiguousarray(normals * np.copysign(1, normals[2]))


def _angles(places: Array, normals: Array, run: slice, near: Array, apart: Array) -> Array:
    """(3, points, neighbours) from -1 to 1: how a pair's normals stand to each other and to the line between them."""
    line = (places.take(near, 1) - places[:, run, None]) / apart
    here, there = normals[:, run, None], normals.take(near, 1)
    leaving, arriving, agreeing = (here * line).sum(0), (there * line).sum(0), (here * there).sum(0)
    twist = sum(line[i] * (here[i - 2] * there[i - 1] - here[i - 1] * there[i - 2]) for i in range(3))
    # A pair is seen from the end whose normal lies nearer to the line.
    swapped = np.abs(leaving) < np.abs(arriving)
    source, target = np.where(swapped, -arriving, leaving), np.where(swapped, -leaving, arriving)
    sine = np.sqrt(np.maximum(1 - source * source, 1e-12))
    return np.stack([np.arctan2((target - source * agreeing) / sine, agreeing) / np.pi, twist / sine, source])


def _histograms(angles: Array) -> Array:
    """(points, 33), in which each angle's bins sum to 100."""
    _, points, neighbours = angles.shape
    bins = np.clip((angles + 1) * (BINS / 2), 0, BINS - 1).astype(np.intp)
    bins += BINS * np.arange(3 * points).reshape(points, 3).T[..., None]
    counts = np.bincount(bins.ravel(), minlength=3 * BINS * points).reshape(points, -1)
    return np.asarray(counts * (100 / neighbours), np.float32)
