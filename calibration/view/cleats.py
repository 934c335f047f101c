"""Learning cleats and seams from the empty belt as it runs."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.optics import CoarseGrid, Optics
from depthgate.models.scenes.belt import Belt
from depthgate.models.scenes.cleats import Cleats
from depthgate.models.scenes.masks import square

SLENDER = 4  # times as long as it is thick, at least
MIN_BAR_SHARE = 1 / 6  # of the grid's shorter side
END_LINES = 7  # a bar's ends are seen from the side, so they seem to shift by half of this as they pass
THICKER = 1.3  # off the middle of the view, a cleat shows its side and its shadow too


def find_cleats(optics: Optics, belt: Belt, empty: Sequence[CoarseGrid]) -> Cleats | None:
    """None when nothing long and straight passes."""
    rises = [belt.without_flutter(belt.rise(coarse))[0] for coarse in empty]
    places = _places(optics, belt.clear.shape)
    bars = [cells for rise in rises for cells in _bars(~(rise <= belt.contrast) & belt.clear, places)]
    if not bars:
        return None
    lengths = [np.ptp(places[cells], axis=0).max() for cells in bars]
    bars = [cells for cells, length in zip(bars, lengths, strict=True) if length > max(lengths) / 2]

    normal = _normal(bars, places)
    along = places @ normal
    spanned = _spanned(bars, places @ (-normal[1], normal[0])) & belt.clear
    if not spanned.any():
        return None
    degrees = float(np.degrees(np.arctan2(normal[1], normal[0])))
    of_any_thickness = Cleats((along - along.min()).astype(np.float32), spanned, int(np.ptp(along)) + 2, degrees)
    floors = [of_any_thickness.floors(rise, belt.contrast) for rise in rises]
    thickest = max((end - start for lines in floors for start, end in runs(lines)), default=0)
    if not thickest:
        return None
    half = round(THICKER / 2 * thickest) + 2  # an even thickness gives its kernel a middle
    return replace(of_any_thickness, thickest=2 * half)


def _normal(bars: Sequence[Array], places: Array) -> Array:
    """The unit vector at right angles to the bars, whose larger component is positive."""
    scatter = sum(np.cov(places[cells].T) * cells.sum() for cells in bars)
    normal: Array = np.linalg.eigh(scatter).eigenvectors[:, 0]
    return normal if normal[np.abs(normal).argmax()] > 0 else -normal


def _spanned(bars: Sequence[Array], across: Array) -> Array:
    """The cells that bars pass over, given each cell's place across the belt."""
    lines = np.rint(across - across.min()).astype(int)
    reached = np.bincount(lines[np.any(bars, axis=0)], minlength=lines.max() + 1) > 0
    surely_reached = cv2.erode(reached.view(np.uint8), np.ones(END_LINES, np.uint8))
    return np.asarray(surely_reached.ravel().view(bool)[lines])


def runs(floors: Array) -> list[list[int]]:
    """The first line of each bar, and the one after its last."""
    return list(np.flatnonzero(np.diff(floors > 0, prepend=False, append=False)).reshape(-1, 2).tolist())


def _places(optics: Optics, shape: tuple[int, ...]) -> Array:
    """(h, w, 2) on the plane, where bars are parallel however the camera is tilted. The unit is about a cell."""
    cells = np.indices(shape)[::-1].reshape(2, -1).T.astype(float)
    if optics.plane and optics.lens:
        columns, rows = (optics.region[:2] + optics.step * cells).T
        places = np.column_stack(optics.plane.place_mm(optics.lens, columns, rows, 0))
        cells = places / (optics.step * optics.plane.distance_mm / optics.lens.fx)
    return cells.reshape(*shape, 2)


def _bars(covered: Array, places: Array) -> list[Array]:
    """A mask for each long, slender thing."""
    joined = cv2.morphologyEx(covered.view(np.uint8), cv2.MORPH_CLOSE, square(3))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
    bars = []
    for label in range(1, count):
        if stats[label, 2:4].max() > MIN_BAR_SHARE * min(covered.shape):
            cells = labels == label
            across_variance, along_variance = np.linalg.eigvalsh(np.cov(places[cells].T))
            if along_variance > SLENDER**2 * across_variance:
                bars.append(cells)
    return bars
