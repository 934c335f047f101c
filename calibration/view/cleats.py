"""Learning cleats and seams from the empty belt as it runs."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.optics import CoarseGrid, Optics
from depthgate.models.scenes.belt import Belt
from depthgate.models.scenes.cleats import Cleats

SLENDER = 4  # times as long as it is thick, at least


def find_cleats(optics: Optics, belt: Belt, empty: Sequence[CoarseGrid]) -> Cleats | None:
    """None when nothing long and straight passes."""
    rises = [belt.steadied(belt.rise(coarse))[0] for coarse in empty]
    places = _places(optics, belt.clear.shape)
    bars = [cells for rise in rises for cells in _bars(~(rise <= belt.contrast) & belt.clear, places)]
    if not bars:
        return None
    longest = max(np.ptp(places[cells], axis=0).max() for cells in bars)
    bars = [cells for cells in bars if np.ptp(places[cells], axis=0).max() > longest / 2]
    normal = np.linalg.eigh(sum(np.cov(places[cells].T) * cells.sum() for cells in bars))[1][:, 0]
    normal *= np.sign(normal[np.abs(normal).argmax()])
    along, across = places @ normal, places @ (-normal[1], normal[0])
    lines = np.rint(across - across.min()).astype(int)
    reached = np.bincount(lines[np.any(bars, axis=0)], minlength=lines.max() + 1) > 0
    # Their ends are seen from the side, so they seem to shift as they pass.
    spanned = cv2.erode(reached.view(np.uint8), np.ones(7, np.uint8)).ravel().view(bool)[lines] & belt.clear
    if not spanned.any():
        return None
    degrees = float(np.degrees(np.arctan2(normal[1], normal[0])))
    cleats = Cleats((along - along.min()).astype(np.float32), spanned, int(np.ptp(along)) + 2, degrees)
    thickest = max(
        (end - start for rise in rises for start, end in runs(cleats.floors(rise, belt.contrast))), default=0
    )
    # Off the middle of the view a cleat shows its side and its shadow too.
    return replace(cleats, thickest=2 * (round(0.65 * thickest) + 2)) if thickest else None


def runs(floors: Array) -> list[list[int]]:
    """The first line of each bar, and the one after its last."""
    return list(np.flatnonzero(np.diff(floors > 0, prepend=False, append=False)).reshape(-1, 2).tolist())


def _places(optics: Optics, shape: tuple[int, ...]) -> Array:
    """(h, w, 2) on the plane, where bars are parallel however the camera is tilted. The unit is about a cell."""
    cells = np.indices(shape)[::-1].reshape(2, -1).T.astype(float)
    if optics.plane and optics.lens:
        places = optics.plane.place_mm(optics.lens, optics.region[:2] + optics.step * cells, 0)
        cells = places / (optics.step * optics.plane.distance_mm / optics.lens.fx)
    return cells.reshape(*shape, 2)


def _bars(covered: Array, places: Array) -> list[Array]:
    joined = cv2.morphologyEx(covered.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
    long = [labels == label for label in range(1, count) if stats[label, 2:4].max() > min(covered.shape) / 6]
    sizes = (np.linalg.eigvalsh(np.cov(places[cells].T)) for cells in long)
    return [cells for cells, (thick, length) in zip(long, sizes, strict=True) if length > SLENDER**2 * thick]
