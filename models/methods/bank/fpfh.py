"""Fast point feature histograms (Rusu et al., 2009), with the bins and weights that Open3D gives them."""

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from ...arrays import Array

BINS = 11  # for each of three angles
PAIRS_AT_ONCE = 16_384  # so that each step stays in the processor's cache
LEAF_SIZE = 32  # of the k-d tree


def fpfh(points: Array, normal_neighbours: int, histogram_neighbours: int) -> Array:
    """(N, 3) distinct points, z towards the camera -> (N, 33). Each count of neighbours includes the point itself."""
    tree = KDTree(points, LEAF_SIZE, balanced_tree=False)
    distances, neighbours = tree.query(points, min(histogram_neighbours, len(points)), workers=cv2.getNumberOfCPUs())
    xyz = np.ascontiguousarray(points.T, np.float32)
    normals = _normals(xyz, neighbours[:, :normal_neighbours])
    distances, neighbours = distances[:, 1:].astype(np.float32), neighbours[:, 1:]

    step = PAIRS_AT_ONCE // histogram_neighbours
    pieces = []
    for start in range(0, len(points), step):
        chunk = slice(start, start + step)
        pieces.append(_histograms(_angles(xyz, normals, chunk, neighbours[chunk], distances[chunk])))
    simple = np.concatenate(pieces)
    return np.asarray(simple + _neighbour_weights(neighbours, distances) @ simple)


def _neighbour_weights(neighbours: Array, distances: Array) -> csr_array:
    """(N, N), whose rows take the mean of a point's neighbours, weighted by inverse square distance."""
    count, each = neighbours.shape
    weights = distances**-2
    weights /= weights.sum(1, keepdims=True)
    return csr_array((weights.ravel(), neighbours.ravel(), np.arange(count + 1) * each), (count, count))


def _normals(xyz: Array, neighbours: Array) -> Array:
    """(3, N) unit vectors along which each point's neighbours spread least, turned to the camera."""
    around = xyz.take(neighbours, 1)
    around -= around.mean(2, keepdims=True)
    _, axes = np.linalg.eigh(np.einsum("ink,jnk->nij", around, around))
    normals = axes[..., 0].T
    return np.ascontiguousarray(normals * np.copysign(1, normals[2]))


def _angles(xyz: Array, normals: Array, chunk: slice, neighbours: Array, distances: Array) -> Array:
    """(3, points, neighbours) from -1 to 1: how a pair's normals stand to each other and to the line between them."""
    line = (xyz.take(neighbours, 1) - xyz[:, chunk, None]) / distances
    here, there = normals[:, chunk, None], normals.take(neighbours, 1)
    here_on_line = (here * line).sum(0)
    there_on_line = (there * line).sum(0)
    here_on_there = (here * there).sum(0)
    triple_product = sum(line[i] * (here[i - 2] * there[i - 1] - here[i - 1] * there[i - 2]) for i in range(3))
    # A pair is seen from the end whose normal lies nearer to the line.
    swapped = np.abs(here_on_line) < np.abs(there_on_line)
    source = np.where(swapped, -there_on_line, here_on_line)
    target = np.where(swapped, -here_on_line, there_on_line)
    sine = np.sqrt(np.maximum(1 - source * source, 1e-12))
    theta = np.arctan2((target - source * here_on_there) / sine, here_on_there)
    return np.stack([theta / np.pi, triple_product / sine, source])


def _histograms(angles: Array) -> Array:
    """(points, 33), in which each angle's bins sum to 100."""
    _, points, neighbours = angles.shape
    bins = np.clip((angles + 1) * (BINS / 2), 0, BINS - 1).astype(np.intp)
    bins += BINS * np.arange(3 * points).reshape(points, 3).T[..., None]  # each point and angle has its own bins
    counts = np.bincount(bins.ravel(), minlength=3 * BINS * points).reshape(points, -1)
    return np.asarray(counts * (100 / neighbours), np.float32)
