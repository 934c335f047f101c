"""New marks on a ground that may itself be the material, such as a scratch beside a logo."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..arrays import Array
from ..geometry.optics import CoarseGrid, Optics
from ..geometry.parts import Flaw, Part
from ..verdict import Defect, Reason
from .masks import FLAT_MARGIN_CELLS, cells_beside

MARK_SCALES = ((1, 9), (5, 25))  # cells across a mark and across its surroundings: for scratches, and for stains


def new_mark(optics: Optics, coarse: CoarseGrid, parts: Sequence[Part], empty: Array, limits: Array) -> Flaw | None:
    """The strongest mark beside the parts, if it is over its cell's limit."""
    if not any(part.whole for part in parts):
        return None
    excess = mark_contrast(optics, coarse, parts, empty) / limits
    _, worst, _, cell = cv2.minMaxLoc(excess)
    if worst <= 1:
        return None
    x_px, y_px = np.add(optics.region[:2], np.multiply(cell, optics.step)).tolist()
    place, _ = optics.locate(x_px, y_px)
    x_mm, y_mm = (None, None) if place is None else place.tolist()
    area_px = float(np.count_nonzero(excess > max(1, worst / 2)) * optics.step**2)
    defect = Defect(x_px, y_px, area_px, x_mm, y_mm, None, worst, "colour")
    return Flaw(Reason.FOREIGN_OBJECT, f"a mark lies beside the part, at pixel {x_px},{y_px}", worst, defect)


def mark_contrast(optics: Optics, coarse: CoarseGrid, parts: Sequence[Part], empty: Array) -> Array:
    """The `local_contrast` of the ground beside the parts."""
    colour = coarse.mean_colour(optics.step)
    bare = cells_beside(optics, _likely_parts(optics, colour, parts, empty), colour.shape, FLAT_MARGIN_CELLS)
    return local_contrast(colour, bare)


def local_contrast(colour: Array, bare: Array) -> Array:
    """(h, w) grey levels by which each bare cell stands out from the bare cells around it. 0 elsewhere."""
    weights = bare.view(np.uint8)
    channels = cv2.split(cv2.copyTo(colour, weights))

    def means_over(cells: int) -> list[Array]:
        if cells == 1:
            return [channel.astype(np.float32) for channel in channels]
        scale = 1 / (cv2.boxFilter(weights, cv2.CV_32F, (cells, cells)) + 1e-6)
        return [cv2.boxFilter(channel, cv2.CV_32F, (cells, cells)) * scale for channel in channels]

    contrast = np.zeros(bare.shape, np.float32)
    for mark, around in MARK_SCALES:
        for in_mark, in_surroundings in zip(means_over(mark), means_over(around), strict=True):
            np.maximum(contrast, cv2.absdiff(in_mark, in_surroundings), out=contrast)
    return cv2.copyTo(contrast, weights)


def _likely_parts(optics: Optics, colour: Array, parts: Sequence[Part], empty: Array) -> list[Part]:
    """The whole parts, and whatever is cut off by the edge and has their colour: it may be the next one."""
    whole = [part for part in parts if part.whole]
    if len(whole) == len(parts):
        return whole

    def colour_of(part: Part) -> Array:
        return np.asarray(np.median(colour[~cells_beside(optics, [part], colour.shape, 0)], axis=0))

    usual = colour_of(whole[0])
    from_ground = np.abs(usual - np.median(empty, axis=(0, 1))).max()
    return [part for part in parts if part.whole or np.abs(colour_of(part) - usual).max() < from_ground / 2]
