"""Learning the empty belt: its level, its noise, its fixtures, and so what counts as a part."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.optics import CoarseGrid, Optics
from depthgate.models.scenes.belt import Belt
from depthgate.models.scenes.flutter import sag_of
from depthgate.models.scenes.masks import square

from .cleats import find_cleats
from .scene_fit import SceneFit, min_noise_mm

SIGMAS = 6  # of noise, before a cell counts as covered
BARE_SIGMAS = 4  # of noise, within which a cell shows belt
STEADIER = 0.75  # of the noise must be left once the sag is taken out, at most, or the belt does not flutter
# A cell is not belt if it shows none in this share of the frames. A busy lane is covered most of the time.
NEVER_BELT_IF_EMPTY, NEVER_BELT = 0.6, 0.9
FLUTTER_ROOM = 0.15  # of a part's mean height; a tall part can afford this contrast, which lets the belt flutter
KEPT_AREA = 0.9  # of a part must still be found at that contrast, or it loses a thin rim
FIRST_PART_SHARE = 1 / 200  # of the region: the first guess at a part's area
MIN_ABREAST = 3  # parts in a usual frame, from which on they ride close
CROWD_FRAMES = 8  # are enough to tell that
WARP_SHARE = 1 / 20  # of the grid's side: the sigma over which the depth sensor's warp is smooth


def by_height(optics: Optics, good: Sequence[CoarseGrid], empty: Sequence[CoarseGrid]) -> SceneFit:
    heights = np.array([coarse.height_mm for coarse in empty or good])
    level, noise_mm = _level(heights, optics)
    flutter_mm = 0.0
    if len(empty) > 1:
        sags = _sags(heights - level, noise_mm)
        steady_level, steady_noise_mm = _level(heights - sags, optics)
        if steady_noise_mm < STEADIER * noise_mm:
            heights, level, noise_mm = heights - sags, steady_level, steady_noise_mm
            flutter_mm = float(np.quantile(np.abs(sags), 0.99))

    contrast = SIGMAS * noise_mm
    rises = heights - level
    shows_belt = (rises < contrast) & (rises > -3 * contrast)
    off_belt = np.mean(~shows_belt, axis=0)
    # Without empty frames a part that lies still is never belt either, but a fixture reaches in from the edge.
    blocked = off_belt > NEVER_BELT_IF_EMPTY if empty else _at_the_edge(off_belt > NEVER_BELT)
    belt = Belt("height", level, ~_grown(blocked), contrast, 0, flutter_mm=flutter_mm)
    belt = _with_cleats(optics, belt, off_belt, good, empty) or belt
    belt = replace(belt, crowded=bool(belt.cleats) or _ride_abreast(optics, belt, good))

    scene_fit = find_parts(optics, belt, good)
    if not scene_fit.largest:
        return scene_fit
    mean_height_mm = float(np.median([part.volume_mm3 / part.area for part in scene_fit.largest]))
    higher = find_parts(optics, replace(belt, contrast=max(contrast, FLUTTER_ROOM * mean_height_mm)), good)
    return higher if higher.part_px > KEPT_AREA * scene_fit.part_px else scene_fit


def find_parts(optics: Optics, belt: Belt, good: Sequence[CoarseGrid]) -> SceneFit:
    """What is too small for a part depends on the size of a part, so look twice."""
    belt = replace(belt, part_px=FIRST_PART_SHARE * optics.region.width * optics.region.height)
    for _ in range(2):
        parts = [[part for part in belt.survey(optics, coarse).parts if part.whole] for coarse in good]
        belt = replace(belt, part_px=SceneFit(optics, belt, parts).part_px)
    return SceneFit(optics, belt, parts)


def _with_cleats(
    optics: Optics, belt: Belt, off_belt: Array, good: Sequence[CoarseGrid], empty: Sequence[CoarseGrid]
) -> Belt | None:
    """A few frames may all catch a cleat in one place. A rail is only where no frame, empty or not, shows belt."""
    bare_share = np.mean([np.abs(belt.rise(coarse)) < belt.contrast for coarse in good], axis=0)
    rails = (off_belt > NEVER_BELT) & (bare_share < 1 - NEVER_BELT)
    belt = replace(belt, clear=~_grown(rails))
    cleats = find_cleats(optics, belt, empty)
    return replace(belt, cleats=cleats) if cleats else None


def _ride_abreast(optics: Optics, belt: Belt, good: Sequence[CoarseGrid]) -> bool:
    scene_fit = find_parts(optics, replace(belt, crowded=True), good[:CROWD_FRAMES])
    frames_with_parts = len(scene_fit.largest)
    return frames_with_parts > 0 and len(scene_fit.typical) >= MIN_ABREAST * frames_with_parts


def _level(heights: Array, optics: Optics) -> tuple[Array, float]:
    """The smooth warp of the belt around its plane, and the noise around that."""
    floor_mm = min_noise_mm(optics)
    apart = np.abs(heights[~np.isnan(heights)])
    noise_mm = max(2.5 * float(np.quantile(apart, 0.25)), floor_mm)  # a first guess, which parts do not spoil
    level = np.zeros(heights.shape[1:], np.float32)
    sigma = WARP_SHARE * max(level.shape)
    for _ in range(3):
        bare = np.abs(heights - level) < BARE_SIGMAS * noise_mm
        total = cv2.GaussianBlur(np.where(bare, heights, 0).sum(0), (0, 0), sigma)
        count = cv2.GaussianBlur(bare.sum(0, dtype=np.float32), (0, 0), sigma)
        level = total / (count + 1e-3 * len(heights))
        noise_mm = max(float(np.sqrt(np.mean((heights - level)[bare] ** 2))), floor_mm)
    return level, noise_mm


def _sags(rises: Array, noise_mm: float) -> Array:
    """How the belt lies in each frame. `noise_mm` still includes that."""
    bare_share = np.mean(np.abs(rises) < BARE_SIGMAS * noise_mm, axis=0)
    belt = bare_share > 1 - NEVER_BELT_IF_EMPTY
    return np.array([sag_of(rise, belt, 3 * noise_mm, 2 * noise_mm) for rise in rises])


def _at_the_edge(cells: Array) -> Array:
    """Those of the cells that are joined to the grid's edge."""
    _, labels = cv2.connectedComponents(_grown(cells).view(np.uint8))
    edge = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    return np.asarray(np.isin(labels, edge[edge > 0]) & cells)


def _grown(cells: Array) -> Array:
    return cv2.dilate(cells.view(np.uint8), square(5)).view(bool)
