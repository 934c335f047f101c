"""The usual good part, seen from straight above in its own coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.methods.measure.edges import mask_of
from depthgate.models.methods.measure.outline import inside
from depthgate.models.methods.measure.placement import pixel_size
from depthgate.models.methods.measure.specimen import Specimen, sampled
from depthgate.models.scenes.masks import outside_hull, square

MAX_SIDE = 257  # points along the grid
NEARLY_ALL = 0.9  # of the good parts must cover a point, for it to be on the part
MIN_SEEN_SHARE = 0.5  # of the good parts must have depth at a point, for it to have a usual height


@dataclass(frozen=True, eq=False)
class UsualPart:
    points: Array  # (H, W, 3) float32: x, y and the usual height, or the gauge's where there is none
    heights: Array | None  # (H, W); NaN where most parts have no depth
    colours: Array | None  # (H, W, 3)
    cover: Array  # (H, W): the share of the good parts that have material here
    spacing: float  # between points
    noise_mm: float  # of a single frame's depth

    @classmethod
    def of(cls, specimens: Sequence[Specimen]) -> "UsualPart":
        view = specimens[0].view
        points, spacing = level_grid(specimens[0])
        cover = usual_cover(specimens, points)
        heights = colours = None
        if view.uses_depth:
            for _ in range(2):  # a point is seen in the right pixel only once its height is about right
                heights = _usual_heights(specimens, points)
                points = np.dstack([points[..., :2], np.where(np.isnan(heights), points[..., 2], heights)])
        if view.uses_colour:
            colours = np.mean([specimen.colours(points) for specimen in specimens], axis=0)
        return cls(points, heights, colours, cover, spacing, view.cutter.noise_mm)

    @property
    def material(self) -> Array:
        """(H, W) bool: on nearly every part, and clear of its edge."""
        return eroded(self.cover >= NEARLY_ALL, 2)

    @property
    def footprint(self) -> Array:
        """(H, W) bool: the same, with the holes filled."""
        return filled(self.material)

    def within(self, region: Array) -> Array:
        """(H, W) bool."""
        return inside(region, self.points[..., :2])


def level_grid(specimen: Specimen) -> tuple[Array, float]:
    """Points (H, W, 3) all over and around a part, at the gauge's height; and their spacing."""
    view, pixel = specimen.view, pixel_size(specimen.view, specimen.gauge)
    reach = view.cutter.reach / view.pixel_size * pixel
    side = min(round(2 * reach / pixel) | 1, MAX_SIDE)
    x, y = np.meshgrid(*[np.linspace(-reach, reach, side)] * 2)
    return np.dstack([x, y, np.full_like(x, specimen.gauge.height_mm)]).astype(np.float32), 2 * reach / (side - 1)


def usual_cover(specimens: Sequence[Specimen], points: Array) -> Array:
    covers = [sampled(_mask_of(specimen).astype(np.float32), specimen.in_patch(points), 0) for specimen in specimens]
    return np.asarray(np.mean(covers, axis=0))


def eroded(mask: Array, by_points: int) -> Array:
    return cv2.erode(mask.view(np.uint8), square(2 * by_points + 1)).view(bool)


def filled(mask: Array) -> Array:
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), outlines, -1, (1,), cv2.FILLED).view(bool)


def _usual_heights(specimens: Sequence[Specimen], points: Array) -> Array:
    """The mean of the middle half at each point, so that a dented part among the good ones leaves no trace."""
    heights = np.sort([specimen.heights(points) for specimen in specimens], axis=0)  # NaN sorts last
    seen = np.count_nonzero(~np.isnan(heights), axis=0)
    ranks = np.arange(len(heights))[:, None, None]
    middle = (ranks >= seen // 4) & (ranks < seen - seen // 4)
    means = np.where(middle, heights, 0).sum(0) / np.maximum(middle.sum(0), 1)
    return np.asarray(np.where(seen >= MIN_SEEN_SHARE * len(heights), means, np.nan), np.float32)


def _mask_of(specimen: Specimen) -> Array:
    """The part's pixels in its patch. Where it merges with its nest, they are what stands up within the nest's hull."""
    patch, part, step = specimen.posed.patch, specimen.posed.part, specimen.view.step
    if (mask := mask_of(specimen)) is not None:
        return mask > 0
    hull = (part.outline_px - patch.corner).astype(np.int32)
    if patch.height is None or not specimen.gauge.height_mm:
        return np.asarray(outside_hull(hull, np.asarray(patch.colour).shape, 0) == 0)
    near = outside_hull(hull, patch.height.shape, step) == 0
    raised = near & ~(patch.height < specimen.gauge.height_mm / 2)
    opened = cv2.morphologyEx(raised.view(np.uint8), cv2.MORPH_OPEN, square(2 * step + 1))  # drops the nest's wall
    return np.asarray(opened > 0)
