"""Following a belt that lifts and sags from frame to frame."""

from functools import lru_cache

import numpy as np
from numpy.polynomial.legendre import legvander

from ..arrays import Array
from ..numeric import solved

DEGREE = 4  # follows a wave as long as the view, and nothing as small as a part
DOWN, ACROSS = np.array([(i, j) for i in range(DEGREE + 1) for j in range(DEGREE + 1 - i)]).T  # each term's degrees
SPARSE = np.s_[::4, ::4]
RIDGE = 0.02 * np.eye(len(DOWN))  # keeps the surface level where parts hide the belt
MAX_SAG = 1.5  # times the flutter that calibration saw, so that a moved camera still shows


def sag_of(rise_mm: Array, clear: Array, flutter_mm: float, contrast_mm: float) -> Array:
    """The smooth surface through the cells that show belt. Each of three fits takes cells nearer to the last."""
    down, across, sparse_terms = _terms(rise_mm.shape)
    heights = np.where(clear[SPARSE], rise_mm[SPARSE], np.nan).ravel()
    weights = np.zeros(len(DOWN), np.float32)
    for within_mm in (flutter_mm + contrast_mm, flutter_mm / 2 + contrast_mm, contrast_mm):
        bare = np.abs(heights - sparse_terms @ weights) < within_mm
        known = sparse_terms.compress(bare, axis=0)
        weights = solved(known.T @ known + RIDGE, heights[bare] @ known).astype(np.float32)
    by_degrees = np.zeros((DEGREE + 1, DEGREE + 1), np.float32)
    by_degrees[DOWN, ACROSS] = weights
    sag_mm: Array = down @ by_degrees @ across.T
    return sag_mm.clip(-MAX_SAG * flutter_mm, MAX_SAG * flutter_mm, out=sag_mm)


@lru_cache(maxsize=4)
def _terms(shape: tuple[int, int]) -> tuple[Array, Array, Array]:
    """The Legendre polynomials, as (rows, degrees) and (columns, degrees), and the terms as (sparse cells, terms)."""
    down, across = (legvander(np.linspace(-1, 1, side), DEGREE).astype(np.float32) for side in shape)
    terms = down[:, None, DOWN] * across[:, ACROSS]
    return down, across, terms[SPARSE].reshape(-1, len(DOWN))
