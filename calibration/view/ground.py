"""Learning to find parts by colour: the ground that they lie on, and the contrast that tells them from it."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.optics import CoarseGrid, Optics
from depthgate.models.scenes.belt import Belt
from depthgate.models.scenes.ground import PALETTE_BINS, Ground, largest_channel, palette_bins
from depthgate.models.scenes.marks import local_contrast, mark_contrast
from depthgate.models.scenes.masks import FLAT_MARGIN_CELLS, cells_beside, square

from .belt import SIGMAS, find_parts
from .cleats import find_cleats
from .scene_fit import SceneFit, spread

MIN_CONTRAST = 14.0  # grey levels; video compression and flicker reach this on any ground
CONTRASTS_TRIED = 6
BORDER = 0.06  # of the picture's side: the frame of cells that is taken to show the ground
PALETTE_ODDS = 4  # a colour is the ground's when it is this many times as often beside parts as on them
GRAZE = 0.5  # of the root of its area: along this much of the edge, about 1% of a disc is out of sight
MIN_MARK = 8.0  # grey levels that a mark on the ground needs, however clean the teaching frames were
MARK_MARGIN = 1.6  # over the strongest mark that good frames showed
USUALLY_BARE = 0.4  # of the cells, those that differ least from the ground, in which the light is measured
OVER_OTSU = 1.4  # the highest contrast that is tried, as a multiple of Otsu's
AS_GOOD = 0.03  # a contrast whose share of faults is this near to the best will do
LAID_IN_SHARE = 0.9  # of the frames show a whole part, if parts are laid in and do not travel through
TIGHT_SHARE = 0.03  # of the region's side: a part that comes this near to its edge may graze it


def by_colour(optics: Optics, good: Sequence[CoarseGrid], empty: Sequence[CoarseGrid]) -> SceneFit:
    """Parts are first found by contrast alone. What then lies beside them teaches the ground's other colours."""
    pictures = _smoothed(empty or good)
    level = np.median(pictures, axis=0) if empty else _smooth_ground(np.median(pictures, axis=0))
    apart = np.quantile([largest_channel(np.abs(picture - level)) for picture in pictures], 0.8, axis=0)
    ground = Ground(apart <= np.quantile(apart, USUALLY_BARE), np.zeros((PALETTE_BINS,) * 3, bool))
    belt = Belt("colour", level.astype(np.float32), np.ones(level.shape[:2], bool), 0, 0, ground=ground)
    # The median of a largest-of-three is about 1.3 standard deviations.
    noise = np.median([belt.rise(coarse)[ground.usually_bare] for coarse in empty or good]) / 1.3
    belt = replace(belt, contrast=max(SIGMAS * float(noise), MIN_CONTRAST))
    belt = replace(belt, cleats=find_cleats(optics, belt, empty))
    first = _at_best_contrast(optics, belt, good)
    if belt.cleats or not first.largest:
        return first
    palette = _palette(first, good, _smoothed(empty))
    second = _at_best_contrast(optics, replace(belt, ground=replace(ground, palette=palette)), good)
    return _grazing(second, good)


def with_mark_limits(optics: Optics, belt: Belt, good: Sequence[CoarseGrid]) -> Belt:
    """For a ground that may itself be the material: each cell's limit is well over what good frames showed."""
    found = ((coarse, belt.survey(optics, coarse).parts) for coarse in good)
    with_whole = ((coarse, parts) for coarse, parts in found if any(part.whole for part in parts))
    marks = np.array([mark_contrast(optics, coarse, parts, belt.empty) for coarse, parts in with_whole])
    # A rail or a glint is in its place in many frames, while crumbs and dust may come anywhere.
    usual = cv2.dilate(np.quantile(marks, 0.85, axis=0).astype(np.float32), square(9))
    scale = np.maximum(usual, np.median(usual) + 1)
    peaks = np.sort((marks / scale).max((1, 2)))
    strongest = peaks[-1 - len(peaks) // 50]  # one frame in fifty may be a bad one
    return replace(belt, mark_limits=np.maximum(MARK_MARGIN * strongest * scale, MIN_MARK).astype(np.float32))


def detail_share(scene_fit: SceneFit, good: Sequence[CoarseGrid]) -> float:
    """How much of a usual frame's fine detail lies on its parts. A mark on patterned material has little of it."""
    shares = []
    for picture, parts in zip(_smoothed(good), scene_fit.parts, strict=True):
        if parts:
            detail = np.square(picture - cv2.GaussianBlur(picture, (0, 0), 2)).sum(2)
            on_parts = ~cells_beside(scene_fit.optics, parts, detail.shape, FLAT_MARGIN_CELLS)
            shares.append(detail[on_parts].sum() / (detail.sum() + 1e-6))
    return float(np.median(shares))


def ground_grain(scene_fit: SceneFit, good: Sequence[CoarseGrid]) -> float:
    """The grey levels by which a usual cell of the ground stands out from those around it."""
    grains = []
    for picture, parts in zip(_smoothed(good), scene_fit.parts, strict=True):
        bare = cells_beside(scene_fit.optics, parts, picture.shape, FLAT_MARGIN_CELLS)
        grains.append(np.median(local_contrast(picture, bare)[bare]) if bare.any() else 0)
    return float(np.median(grains))


def _smoothed(coarse_grids: Sequence[CoarseGrid]) -> Array:
    return np.array([cv2.blur(np.asarray(coarse.colour), (3, 3)) for coarse in coarse_grids], np.float32)


def _smooth_ground(picture: Array) -> Array:
    """The ground's colour under the parts: a quadratic surface, which follows uneven light and nothing smaller."""
    y, x = (np.indices(picture.shape[:2]) / (np.array(picture.shape[:2]) - 1)[:, None, None]).reshape(2, -1)
    terms = np.column_stack([np.ones_like(x), x, y, x * y, x * x, y * y])
    cells = picture.reshape(-1, 3)
    bare = border = np.minimum(np.minimum(x, 1 - x), np.minimum(y, 1 - y)) < BORDER
    ground = np.median(cells[border], axis=0)
    for _ in range(6):  # from the border inwards, each fit takes in more of the ground
        apart = np.abs(cells - ground).max(1)
        bare = apart <= 3 * np.median(apart[bare | border]) + 2
        ground = terms @ np.linalg.lstsq(terms[bare], cells[bare], rcond=None)[0]
    return np.reshape(ground, picture.shape)


def _at_best_contrast(optics: Optics, belt: Belt, good: Sequence[CoarseGrid]) -> SceneFit:
    """The lowest contrast at which parts come out whole and alike, so that faint material stays with its part.

    Shadows and uneven light make a part touch the edge, or change in size. The highest contrast that is tried
    lies somewhat over Otsu's, which splits the cells into two classes.
    """
    rises = np.clip([belt.rise(coarse) for coarse in good], 0, 255).astype(np.uint8)
    split, _ = cv2.threshold(rises.reshape(-1, rises.shape[2]), 0, 1, cv2.THRESH_OTSU)
    highest = max(OVER_OTSU * split, MIN_CONTRAST)
    contrasts = np.geomspace(min(belt.contrast, highest), max(belt.contrast, highest), CONTRASTS_TRIED)
    fits = [find_parts(optics, replace(belt, contrast=contrast), good) for contrast in np.unique(contrasts).tolist()]
    faults = [_fault_share(fit) for fit in fits]
    return next(fit for fit, share in zip(fits, faults, strict=True) if share <= min(faults) + AS_GOOD)


def _grazing(scene_fit: SceneFit, good: Sequence[CoarseGrid]) -> SceneFit:
    """Where parts are laid into a view that barely holds them, one that just touches its edge is whole.

    Parts that travel through the view are also seen deeply cut off, and get no such allowance.
    """
    if scene_fit.belt is None:
        return scene_fit
    lenient = find_parts(scene_fit.optics, replace(scene_fit.belt, graze=GRAZE), good)
    region = scene_fit.optics.region
    gaps = [
        min(x - region.x, y - region.y, region.x + region.width - x - width, region.y + region.height - y - height)
        for x, y, width, height in (part.box for part in lenient.largest)
    ]
    laid_in = len(gaps) >= LAID_IN_SHARE * len(good) and min(gaps) < TIGHT_SHARE * max(region[2:])
    return lenient if laid_in else scene_fit


def _fault_share(scene_fit: SceneFit) -> float:
    """The share of frames with no sound part, or with a stray piece; and the spread of the parts' sizes."""
    if not scene_fit.largest:
        return np.inf
    usual_px = scene_fit.part_px
    sound = [
        bool(parts) and all(usual_px / 2 < part.area_px < 2 * usual_px for part in parts) for parts in scene_fit.parts
    ]
    sizes = np.sqrt([part.area_px / usual_px for part in scene_fit.largest])
    return 1 - float(np.mean(sound)) + spread(sizes)


def _palette(scene_fit: SceneFit, good: Sequence[CoarseGrid], empty: Array) -> Array:
    """The colours of rails, glints and shadows. Frames without a whole part are not used."""
    optics, size = scene_fit.optics, PALETTE_BINS**3
    on_ground = np.bincount(palette_bins(empty.reshape(-1, 3)), minlength=size)
    on_parts = np.zeros(size, int)
    for picture, parts in zip(_smoothed(good), scene_fit.parts, strict=True):
        if parts := [part for part in parts if part.area_px > scene_fit.part_px / 2]:
            bins = palette_bins(picture)
            on_parts += np.bincount(bins[~cells_beside(optics, parts, bins.shape, 0)], minlength=size)
            on_ground += np.bincount(bins[cells_beside(optics, parts, bins.shape, FLAT_MARGIN_CELLS)], minlength=size)
    palette = (on_ground > PALETTE_ODDS * on_parts) & (on_ground > 2 * len(good))
    return np.reshape(palette, (PALETTE_BINS,) * 3)
