"""CFM's geometry: centres, their groups of points, and how each pixel blends the encoders' tokens."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...errors import InputError

try:
    from scipy.spatial import KDTree
except ImportError:
    raise InputError("cfm needs its extra; in the checkout, run: pip install '.[cfm]'") from None

RUN = 32  # pixels that are blended in one matrix product
BAND = 8  # rows; pixels are taken along such bands, so that those of a run lie together and share their tokens
AROUND = np.mgrid[:3, :3].reshape(2, 9)


class Blend(NamedTuple):
    """Each pixel's feature is a weighted sum of a few tokens."""

    tokens: Array  # (pixels, k) indices
    weights: Array  # (pixels, k) float32

    def most_shared(self) -> int:
        """How many tokens the run that draws on most of them needs."""
        used = np.sort(np.where(self.weights > 0, self.tokens, -1).reshape(len(self.tokens) // RUN, -1))
        return int(np.count_nonzero(np.diff(used, prepend=-1), axis=1).max())

    def in_runs(self, count: int, shared: int) -> tuple[Array, Array]:
        """The same sums over `count` tokens as small dense matrices: indices (runs, shared), (runs, RUN, shared).

        A run that would need more tokens than that loses its faintest.
        """
        pixel = np.arange(len(self.tokens))[:, None]
        runs, cell = len(pixel) // RUN, pixel // RUN * count + self.tokens
        mass = np.bincount(cell.ravel(), self.weights.ravel(), runs * count).reshape(runs, count)
        shared = min(shared, count)
        picked = np.argsort(-mass.astype(np.float32), axis=1)[:, :shared]
        slots = np.full((runs, count), shared)  # one spare slot takes whatever was not picked
        np.put_along_axis(slots, picked, np.arange(shared), 1)
        slot = pixel * (shared + 1) + slots.ravel()[cell]
        weights = np.bincount(slot.ravel(), self.weights.ravel(), len(pixel) * (shared + 1))
        return picked.astype(np.float32), weights.reshape(runs, RUN, -1)[..., :shared].astype(np.float32)


@dataclass(frozen=True, eq=False)
class Cloud:
    """An organised cloud as Point-MAE takes it. Lengths are in metres, as in the paper's data."""

    pixels: Array  # (points, 2) rows and columns of those with a point, band by band
    centres: Array  # (G, 3) float32
    groups: Array  # (G, M, 3) float32: each centre's nearest points, relative to it
    nearest: Array  # (H + 2, W + 2, 3): each pixel's three nearest centres, inside a border
    weights: Array  # and their weights, which are 0 where there is no point

    @classmethod
    def of(cls, xyz: Array, present: Array, centres: int, neighbours: int) -> "Cloud":
        """`xyz` is (H, W, 3). `present` marks at least `neighbours` pixels, or none."""
        rows, columns = np.nonzero(present)
        nearest = np.zeros((present.shape[0] + 2, present.shape[1] + 2, 3), np.int16)
        weights, groups = np.zeros(nearest.shape, np.float32), np.zeros((centres, neighbours, 3), np.float32)
        picked = groups[:, 0]
        if len(rows):
            points = xyz[rows, columns]
            picked = points[farthest_points(points, centres)]
            groups = points[KDTree(points, balanced_tree=False).query(picked, neighbours)[1]] - picked[:, None]
            apart, nearest[rows + 1, columns + 1] = KDTree(picked).query(points, 3)
            closeness = 1 / (apart**2 + 1e-8)
            weights[rows + 1, columns + 1] = closeness / closeness.sum(1, keepdims=True)
        order = np.lexsort((rows, columns, rows // BAND))
        return cls(np.column_stack([rows, columns])[order].astype(np.int16), picked, groups, nearest, weights)

    def blend(self, pixels: Array) -> Blend:
        """Three-centre interpolation and the 3x3 mean after it, as one sum."""
        around = (pixels[:, :1] + AROUND[0]) * self.nearest.shape[1] + pixels[:, 1:] + AROUND[1]
        nearest, weights = (
            one.reshape(-1, 3).take(around, 0).reshape(len(pixels), 27) for one in (self.nearest, self.weights)
        )
        return Blend(nearest, weights / 9)


def farthest_points(points: Array, count: int) -> Array:
    """Indices of `count` points, from the first on, each the farthest from those before it."""
    axes = np.ascontiguousarray(points.T)
    offsets, nearest, picked = np.empty_like(axes), np.full(len(points), np.inf, axes.dtype), [0]
    while len(picked) < count:
        np.subtract(axes, axes[:, picked[-1], None], out=offsets)
        np.minimum(nearest, np.einsum("ij,ij->j", offsets, offsets), out=nearest)
        picked.append(int(nearest.argmax()))
    return np.array(picked)


def bilinear(pixels: Array, patch: int, grid: tuple[int, int]) -> Blend:
    """Upsampling from a `grid` of rows and columns of tokens, each `patch` pixels wide."""
    last = np.subtract(grid, 1)
    place = np.clip((pixels + 0.5) / patch - 0.5, 0, last)
    low = place.astype(int)
    ends, shares = np.stack([low, np.minimum(low + 1, last)], 2), np.stack([1 - place + low, place - low], 2)
    tokens = ends[:, 0, :, None] * grid[1] + ends[:, 1, None]
    weights = shares[:, 0, :, None] * shares[:, 1, None]
    return Blend(tokens.reshape(-1, 4), weights.reshape(-1, 4).astype(np.float32))
