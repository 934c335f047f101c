"""Following a belt that lifts and sags from frame to frame."""

from functools import lru_cache

import numpy as np

from ..arrays import Array

DEGREE = 4  # follows a wave as long as the view, and nothing as small as a part
SPARSE = np.s_[::4, ::4]
RIDGE = 0.02  # keeps the surface level where parts hide the belt
MAX_SAG = 1.5  # times the flutter that calibration saw, so that a moved camera still shows


def sag_of(rise_mm: Array, clear: Array, flutter_mm: float, contrast_mm: float) -> Array:
    """The smooth surface through the cells that show belt. Each of three fits takes cells nearer to the last."""
    terms, sparse_terms = _terms(rise_mm.shape)
    heights = np.where(clear[SPARSE], rise_mm[SPARSE], np.nan).ravel()
    weights = np.zeros(terms.shape[1], np.float32)
    for within_mm in (flutter_mm + contrast_mm, flutter_mm / 2 + contrast_mm, contrast_mm):
        bare = np.abs(heights - sparse_terms @ weights) < within_mm
        known = sparse_terms[bare]
        normal_matrix = known.T @ known + RIDGE * np.eye(len(weights))
        weights = np.linalg.solve(normal_matrix, known.T @ heights[bare]).astype(np.float32)
    sag_mm: Array = (terms @ weights).reshape(rise_mm.shape)
    return np.clip(sag_mm, -MAX_SAG * flutter_mm, MAX_SAG * flutter_mm)


@lru_cache(maxsize=4)
def _terms(shape: tuple[int, int]) -> tuple[Array, Array]:
    """The Legendre polynomials, as (cells, terms): for every cell, and for the sparse ones."""
    down, across = (np.polynomial.legendre.legvander(np.linspace(-1, 1, side), DEGREE) for side in shape)
    degrees = ((i, j) for i in range(DEGREE + 1) for j in range(DEGREE + 1 - i))
    terms = np.dstack([np.outer(down[:, i], across[:, j]) for i, j in degrees]).astype(np.float32)
    return terms.reshape(-1, terms.shape[2]), terms[SPARSE].reshape(-1, terms.shape[2])
