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

RUN_PX = 32  # pixels that are blended in one matrix product
BAND_ROWS = 8  # pixels are taken along such bands, so that those of a run lie together and share their tokens
NEAREST_CENTRES = 3  # that a point's features are interpolated from
WINDOW = np.mgrid[:3, :3].reshape(2, 9)  # the rows and columns of the 3x3 mean that follows


class Blend(NamedTuple):
    """Each pixel's feature is a weighted sum of a few tokens."""

    tokens: Array  # (pixels, k) indices
    weights: Array  # (pixels, k) float32

    def max_tokens_per_run(self) -> int:
        """How many different tokens the run that draws on most of them needs."""
        by_run = np.where(self.weights > 0, self.tokens, -1).reshape(len(self.tokens) // RUN_PX, -1)
        changes = np.diff(np.sort(by_run), prepend=-1)
        return int(np.count_nonzero(changes, axis=1).max())

    def in_runs(self, count: int, shared: int) -> tuple[Array, Array]:
        """The same sums over `count` tokens as small dense matrices: indices (runs, shared), (runs, RUN_PX, shared).

        A run that would need more tokens than `shared` loses its faintest.
        """
        pixels = len(self.tokens)
        runs = pixels // RUN_PX
        shared = min(shared, count)
        pixel = np.arange(pixels)[:, None]
        run_and_token = pixel // RUN_PX * count + self.tokens
        totals = np.bincount(run_and_token.ravel(), self.weights.ravel(), runs * count).reshape(runs, count)
        picked = np.argsort(-totals.astype(np.float32), axis=1)[:, :shared]

        slot_of = np.full((runs, count), shared)  # one spare slot takes whatever was not picked
        np.put_along_axis(slot_of, picked, np.arange(shared), 1)
        pixel_and_slot = pixel * (shared + 1) + slot_of.ravel()[run_and_token]
        weights = np.bincount(pixel_and_slot.ravel(), self.weights.ravel(), pixels * (shared + 1))
        return picked.astype(np.float32), weights.reshape(runs, RUN_PX, -1)[..., :shared].astype(np.float32)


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
        order = np.lexsort((rows, columns, rows // BAND_ROWS))
        pixels = np.column_stack([rows, columns])[order].astype(np.int16)
        nearest = np.zeros((present.shape[0] + 2, present.shape[1] + 2, NEAREST_CENTRES), np.int16)
        weights = np.zeros(nearest.shape, np.float32)
        if not len(pixels):
            groups = np.zeros((centres, neighbours, 3), np.float32)
            return cls(pixels, groups[:, 0], groups, nearest, weights)

        points = xyz[rows, columns]
        picked = points[farthest_points(points, centres)]
        _, members = KDTree(points, balanced_tree=False).query(picked, neighbours)
        distances, nearest[rows + 1, columns + 1] = KDTree(picked).query(points, NEAREST_CENTRES)
        closeness = 1 / (distances**2 + 1e-8)
        weights[rows + 1, columns + 1] = closeness / closeness.sum(1, keepdims=True)
        return cls(pixels, picked, points[members] - picked[:, None], nearest, weights)

    def blend(self, pixels: Array) -> Blend:
        """The interpolation from the nearest centres and the 3x3 mean after it, as one sum."""
        window = (pixels[:, :1] + WINDOW[0]) * self.nearest.shape[1] + pixels[:, 1:] + WINDOW[1]
        window_px = WINDOW.shape[1]

        def in_window(by_pixel: Array) -> Array:
            taken = by_pixel.reshape(-1, NEAREST_CENTRES).take(window, 0)
            return np.reshape(taken, (len(pixels), window_px * NEAREST_CENTRES))

        return Blend(in_window(self.nearest), in_window(self.weights) / window_px)


def farthest_points(points: Array, count: int) -> Array:
    """Indices of `count` points, from the first on, each the farthest from those before it."""
    axes = np.ascontiguousarray(points.T)
    offsets = np.empty_like(axes)
    squared_gaps = np.full(len(points), np.inf, axes.dtype)
    picked = [0]
    while len(picked) < count:
        np.subtract(axes, axes[:, picked[-1], None], out=offsets)
        np.minimum(squared_gaps, np.einsum("ij,ij->j", offsets, offsets), out=squared_gaps)
        picked.append(int(squared_gaps.argmax()))
    return np.array(picked)


def bilinear(pixels: Array, patch: int, grid: tuple[int, int]) -> Blend:
    """Upsampling from a `grid` of rows and columns of tokens, each `patch` pixels wide."""
    last = np.subtract(grid, 1)
    place = np.clip((pixels + 0.5) / patch - 0.5, 0, last)
    low = place.astype(int)
    ends = np.stack([low, np.minimum(low + 1, last)], 2)  # (pixels, row or column, low or high)
    shares = np.stack([1 - place + low, place - low], 2)
    tokens = ends[:, 0, :, None] * grid[1] + ends[:, 1, None]
    weights = shares[:, 0, :, None] * shares[:, 1, None]
    return Blend(tokens.reshape(-1, 4), weights.reshape(-1, 4).astype(np.float32))
