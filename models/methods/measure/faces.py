"""The tools that read a face of the part: its height, its flatness and its colour."""

import math

import cv2
import numpy as np

from ...arrays import Array
from ...measurement import MeasurementSpec
from .specimen import NotMeasured, Specimen, lengths

MIN_SEEN_SHARE = 0.5  # of a face must have depth
MIN_SEEN_CELLS = 0.9  # of a face's cells must have depth, for its flatness


def height(spec: MeasurementSpec, specimen: Specimen) -> float:
    _, heights = _seen(specimen, spec.tables["face"], "region")
    return float(heights.sum()) / len(heights)


def step(spec: MeasurementSpec, specimen: Specimen) -> float:
    """A reference that lies around the region gives a plane, so that a tilt of the part does not count."""
    seen, heights = _seen(specimen, spec.tables["reference_face"], "reference")
    if "plane_terms" not in spec.tables:
        return height(spec, specimen) - float(heights.sum()) / len(heights)
    under_region, _, _ = _plane(spec.tables["plane_terms"][seen], heights)
    return height(spec, specimen) - float(under_region)


def flatness(spec: MeasurementSpec, specimen: Specimen) -> float:
    """From the lowest to the highest cell, around the plane that fits them best. A cell's mean quiets the noise."""
    seen, heights = _seen(specimen, spec.tables["face"], "region")
    cells, terms, sizes = spec.tables["cells"][seen], spec.tables["plane_terms"][seen], spec.tables["cell_sizes"]
    counts = np.bincount(cells, minlength=len(sizes))
    is_seen = counts >= MIN_SEEN_SHARE * sizes
    if np.count_nonzero(is_seen) < MIN_SEEN_CELLS * len(sizes):
        raise NotMeasured("part of its region has no depth")
    off_plane = heights - terms @ _plane(terms, heights)
    means = np.bincount(cells, off_plane, len(sizes))[is_seen] / counts[is_seen]
    return float(means.max() - means.min())


def lightness(spec: MeasurementSpec, specimen: Specimen) -> float:
    return float(mean_lab(specimen, spec.tables["face"])[0])


def colour(spec: MeasurementSpec, specimen: Specimen) -> float:
    """CIE76: the distance in CIELAB from the mean of the good parts."""
    return float(lengths(mean_lab(specimen, spec.tables["face"]) - spec.tables["usual_lab"]))


def mean_lab(specimen: Specimen, face: Array) -> Array:
    """L*, a* and b* of the face's mean colour, which is taken to be sRGB."""
    mean = np.array([[cv2.mean(specimen.colours(face[None]))[:3]]], np.float32) / 255
    return np.asarray(cv2.cvtColor(mean, cv2.COLOR_RGB2Lab)[0, 0])


def _seen(specimen: Specimen, face: Array, what: str) -> tuple[Array | slice, Array]:
    """Which points of a face (N, 3) have depth, and their heights."""
    heights = specimen.heights(face[None])[0]
    if math.isfinite(heights.sum()):  # as usual, all of them
        return slice(None), heights
    seen = ~np.isnan(heights)
    if (share := np.count_nonzero(seen) / len(seen)) < MIN_SEEN_SHARE:
        raise NotMeasured(f"only {share:.0%} of its {what} has depth")
    return seen, heights[seen]


def _plane(terms: Array, heights: Array) -> Array:
    """The least-squares factors of terms (N, 3): 1, x and y."""
    is_solved, factors = cv2.solve(terms.T @ terms, (heights @ terms)[:, None])
    if not is_solved:
        raise NotMeasured("too little of its face has depth to fit a plane")
    return np.asarray(factors).ravel()
