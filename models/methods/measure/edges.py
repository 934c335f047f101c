"""Finding a part's edge to a fraction of a pixel, on short rays across its rough outline."""

from typing import NamedTuple

import cv2
import numpy as np

from ...arrays import Array
from ...numeric import upper_median
from ...scenes.masks import square
from .specimen import NotMeasured, Specimen, lengths, sampled, shifted

RAY_SPACING_PX = 3
MAX_RAYS = 800
MIN_RAYS = 8
RIVAL_SHARE = 0.4  # of a ray's steepest step. The outermost step this steep is the edge, and others are on the part
FAINT_SHARE = 0.25  # of a usual edge's contrast, below which a ray shows no edge
MAX_FAINT_SHARE = 0.25  # of the rays may show none, where the part's own mask stands in for them
MIN_FAINT_RUN = 5  # such rays in a row are a stretch of edge, which the usual outline must not stand in for
SHADOW_SLOPE = 20  # grey levels over three pixels. A shadow is smoother than this, and a part's edge is not
FOOT_SHARE = 0.25  # of a usual part's height, at which it is told from the floor of its nest
MIN_NEST_FILL = 0.5  # of a usual part's area, below which a raised area is only a feature of the part
SECOND_PIECE_SHARE = 0.05  # of the largest piece's area: with a second of this size, there is no one outline


class Edges(NamedTuple):
    """Points in order around a part."""

    pixels: Array  # (N, 2) of the frame
    tops_mm: Array  # (N,): the part's height just inside each
    contrast: float  # their median: grey levels a pixel, or mm
    faint_share: float  # of them that showed no edge, and lie on the rough outline


def find_edges(specimen: Specimen) -> Edges:
    """The rough outline is that of the part's mask. Where it has none, the usual outline is taken."""
    mask, step = mask_of(specimen), specimen.view.step
    if mask is None:
        seeds, inwards_px = specimen.in_patch(specimen.gauge.outline[None])[0], step
        normals = outward_normals(seeds)
    else:
        (seeds, normals), inwards_px = rough_outline(mask), 2 * step
    offsets = np.arange(step, -inwards_px - 1, -1, dtype=np.float32)
    rays = (seeds.ravel() + np.outer(offsets, normals)).reshape(len(offsets), -1, 2)  # from the outside in

    by_colour = specimen.gauge.edges_by == "colour"
    places, contrasts = _colour_steps(specimen, rays) if by_colour else _height_steps(specimen, rays)
    faint = contrasts <= FAINT_SHARE * specimen.gauge.edge_contrast
    faint_share = np.count_nonzero(faint) / len(faint)
    if faint_share > MAX_FAINT_SHARE or (mask is None and _in_long_runs(faint).any()):
        raise NotMeasured("the part's edge is not seen all round")
    beyond_px = np.where(faint, 0, step - places).astype(np.float32)
    pixels = seeds + beyond_px[:, None] * normals
    tops_mm = _heights(specimen, pixels - step * normals)
    if not by_colour:  # the edge lies at half of just this height, which matters on a side that is wider than the ray
        tops_mm = np.where(faint, tops_mm, contrasts)
    if faint_share:
        kept = ~faint | _in_long_runs(faint) | (mask is None)  # a few faint rays are only a bump of the mask
        pixels, tops_mm = pixels[kept], tops_mm[kept]
    return Edges(
        pixels + np.array(specimen.posed.patch.corner, float), tops_mm, float(upper_median(contrasts)), faint_share
    )


def mask_of(specimen: Specimen) -> Array | None:
    """The part's pixels (uint8) in its patch. None where the camera sees no gap between it and its nest."""
    patch, gauge = specimen.posed.patch, specimen.gauge
    if patch.solid is None:
        return _standing_free(specimen) if patch.height is not None and gauge.height_mm else None
    colours = specimen.view.cutter.colours
    if not (gauge.shadow_levels and colours and colours.belt):
        return patch.solid
    belt, colour = np.array(colours.belt), np.asarray(patch.colour)
    like_belt = cv2.inRange(colour, belt - gauge.shadow_levels, belt + gauge.shadow_levels)
    is_smooth = cv2.inRange(cv2.morphologyEx(colour, cv2.MORPH_GRADIENT, square(3)), (0,) * 3, (SHADOW_SLOPE,) * 3)
    return np.asarray(patch.solid & ~np.bitwise_and(like_belt, is_smooth))


def rough_outline(mask: Array, with_corners: bool = True) -> tuple[Array, Array]:
    """Pixels (N, 2) float32 around a mask (uint8), and the outward normal at each."""
    pieces, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if len(pieces) > 1:
        pieces = sorted(pieces, key=cv2.contourArea, reverse=True)
        if cv2.contourArea(pieces[1]) > SECOND_PIECE_SHARE * cv2.contourArea(pieces[0]):
            raise NotMeasured("the part is seen in several pieces")
    if not pieces or len(pieces[0]) < MIN_RAYS * RAY_SPACING_PX:
        raise NotMeasured("the part has no outline")
    contour = pieces[0]
    if _reaches_the_border(contour, mask):
        raise NotMeasured("the part reaches beyond what is looked at")
    is_seed = np.zeros(len(contour), bool)
    is_seed[:: max(RAY_SPACING_PX, len(contour) // MAX_RAYS)] = True
    if with_corners:
        is_seed[cv2.convexHull(contour, returnPoints=False).astype(int)] = True
    pixels = contour[:, 0].astype(np.float32)
    return pixels.compress(is_seed, axis=0), outward_normals(pixels, RAY_SPACING_PX).compress(is_seed, axis=0)


def outward_normals(points: Array, reach: int = 1) -> Array:
    """(N, 2) unit vectors. The points run anticlockwise in the picture, as OpenCV's outer contours do."""
    around = np.concatenate([points[-reach:], points, points[:reach]]).astype(np.float32).view(np.complex64)
    tangents = around[2 * reach :] - around[: -2 * reach]
    return np.asarray(tangents * np.complex64(1j) / (np.abs(tangents) + np.float32(1e-6))).view(np.float32)


def _standing_free(specimen: Specimen) -> Array | None:
    """What rises from a nest's floor around the part's centre, if a gap parts it from the nest's wall all round."""
    patch = specimen.posed.patch
    raised = (np.asarray(patch.height) > FOOT_SHARE * specimen.gauge.height_mm).view(np.uint8)
    pieces, _ = cv2.findContours(raised, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    centre, usual_px = tuple(patch.from_part[:2, 2].tolist()), specimen.posed.part.area_px
    for piece in pieces:
        is_outer = cv2.contourArea(piece, oriented=True) < -MIN_NEST_FILL * usual_px
        if is_outer and cv2.pointPolygonTest(piece, centre, False) > 0 and not _reaches_the_border(piece, raised):
            return cv2.drawContours(np.zeros_like(raised), [piece], 0, (1,), cv2.FILLED)
    return None


def _reaches_the_border(contour: Array, mask: Array) -> bool:
    x, y, width, height = cv2.boundingRect(contour)
    return bool(min(x, y) == 0 or x + width == mask.shape[1] or y + height == mask.shape[0])


def _colour_steps(specimen: Specimen, rays: Array) -> tuple[Array, Array]:
    """On each ray, the place in samples where the colour leaves the ground's, and how steeply. 0 if it does not."""
    posed = specimen.posed
    to_frame = posed.patch.corner + posed.patch.from_part[:2, :2] @ posed.slip_mm
    colours = sampled(np.asarray(posed.frame.colour), shifted(rays, *to_frame.tolist())).astype(np.float32)
    ground = upper_median(colours[specimen.view.step // 2, ::4])
    unlike = lengths(colours - np.tile(ground, (rays.shape[1], 1)))
    slopes = unlike[1:] - unlike[:-1]
    inner = slopes[1:-1]
    is_peak = (inner >= slopes[:-2]) & (inner > slopes[2:]) & (inner >= RIVAL_SHARE * slopes.max(0))
    first, ray = is_peak.argmax(0), np.arange(rays.shape[1])
    before, peak, after = slopes[first + np.arange(3)[:, None], ray]
    vertex = (after - before) / (2 * np.maximum(2 * peak - before - after, 1e-3))  # of the parabola through the three
    return first + 1.5 + vertex, np.where(is_peak[first, ray], peak, 0)


def _height_steps(specimen: Specimen, rays: Array) -> tuple[Array, Array]:
    """On each ray, the place in samples where the height is halfway up, and that whole height. 0 if it is not seen."""
    heights = sampled(np.asarray(specimen.posed.patch.height), rays, np.nan)
    tops = np.fmax.reduce(heights[specimen.view.step :])
    below = heights < tops / 2
    rises = below[:-1] & (heights[1:] >= tops / 2)
    first, ray = rises.argmax(0), np.arange(rays.shape[1])
    low, high = heights[first, ray], heights[first + 1, ray]
    return first + (tops / 2 - low) / np.maximum(high - low, 1e-3), np.where(rises[first, ray], tops, 0)


def _heights(specimen: Specimen, pixels: Array) -> Array:
    """(N,) at these pixels of the patch. Where depth is missing, the usual part's height stands in."""
    height = specimen.posed.patch.height
    if height is None:
        return np.zeros(len(pixels), np.float32)
    heights = sampled(height, pixels[None], np.nan)[0]
    return np.where(np.isnan(heights), np.float32(specimen.gauge.height_mm), heights)


def _in_long_runs(flags: Array) -> Array:
    """Which of the flags around a ring are among MIN_FAINT_RUN or more in a row."""
    ring = np.tile(flags, 3).view(np.uint8)[None]
    opened = cv2.morphologyEx(ring, cv2.MORPH_OPEN, np.ones((1, MIN_FAINT_RUN), np.uint8))
    return np.asarray(opened[0, len(flags) : -len(flags)] > 0)
