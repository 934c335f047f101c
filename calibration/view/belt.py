"""Learning the empty belt: its level, its noise, its fixtures, and so what counts as a part."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.geometry.optics import CoarseGrid, Optics
from depthgate.models.scenes.belt import Belt
from depthgate.models.scenes.flutter import sag_of

from .cleats import find_cleats
from .scene_fit import SceneFit

SIGMAS = 6  # of noise, before a cell counts as covered


def by_height(optics: Optics, good: Sequence[CoarseGrid], empty: Sequence[CoarseGrid]) -> SceneFit:
    heights = np.array([coarse.height_mm for coarse in empty or good])
    level, noise_mm = _level(heights, optics)
    flutter_mm = 0.0
    if len(empty) > 1:
        sags = _sags(heights - level, noise_mm)
        steady = _level(heights - sags, optics)
        if steady[1] < 0.75 * noise_mm:
            heights, (level, noise_mm), flutter_mm = heights - sags, steady, float(np.quantile(np.abs(sags), 0.99))
    contrast = SIGMAS * noise_mm
    rises = heights - level
    off_belt = np.mean(~((rises < contrast) & (rises > -3 * contrast)), axis=0)  # above, below or blind
    never_belt = off_belt > (0.6 if empty else 0.9)  # a busy lane is covered most of the time
    # Without empty frames a part that lies still is never belt either, but a fixture reaches in from the edge.
    blocked = never_belt if empty else _at_the_edge(never_belt)
    belt = Belt("height", level, ~_grown(blocked), contrast, 0, flutter_mm=flutter_mm)
    belt = _cleated(optics, belt, off_belt, good, empty) or belt
    belt = replace(
        belt, crowded=bool(belt.cleats) or _abreast(find_parts(optics, replace(belt, crowded=True), good[:8]))
    )
    scene_fit = find_parts(optics, belt, good)
    if not scene_fit.largest:
        return scene_fit
    # On a tall part we can afford more than the noise asks for, which lets the belt flutter.
    lowest = np.median([part.volume_mm3 / part.area for part in scene_fit.largest])
    higher = find_parts(optics, replace(belt, contrast=max(contrast, 0.15 * float(lowest))), good)
    return higher if higher.part_px > 0.9 * scene_fit.part_px else scene_fit  # but not if that loses a thin rim


def find_parts(optics: Optics, belt: Belt, good: Sequence[CoarseGrid]) -> SceneFit:
    """What is a crumb depends on the size of a part, so look twice."""
    scene_fit = SceneFit(optics, replace(belt, part_px=optics.region.width * optics.region.height / 200), [])
    for _ in range(2):
        parts = [[part for part in scene_fit.scene.survey(optics, coarse).parts if part.whole] for coarse in good]
        scene_fit = SceneFit(optics, replace(belt, part_px=SceneFit(optics, belt, parts).part_px), parts)
    return scene_fit


def _cleated(
    optics: Optics, belt: Belt, off_belt: Array, good: Sequence[CoarseGrid], empty: Sequence[CoarseGrid]
) -> Belt | None:
    """A few frames may all catch a cleat in one place. A rail is only where no frame, empty or not, shows belt."""
    bare = np.mean([np.abs(belt.rise(coarse)) < belt.contrast for coarse in good], axis=0)
    belt = replace(belt, clear=~_grown((off_belt > 0.9) & (bare < 0.1)))
    cleats = find_cleats(optics, belt, empty)
    return replace(belt, cleats=cleats) if cleats else None


def _abreast(scene_fit: SceneFit) -> bool:
    return len(scene_fit.typical) >= 3 * len(scene_fit.largest) > 0


def _level(heights: Array, optics: Optics) -> tuple[Array, float]:
    """The smooth warp of the belt around its plane, and the noise around that."""
    least_mm = optics.plane.distance_mm / 4000 if optics.plane else 0
    apart = np.abs(heights[~np.isnan(heights)])
    noise_mm = max(2.5 * float(np.quantile(apart, 0.25)), least_mm)
    level = np.zeros(heights.shape[1:], np.float32)
    for _ in range(3):
        bare = np.abs(heights - level) < 4 * noise_mm
        total, count = np.where(bare, heights, 0).sum(0), bare.sum(0, dtype=np.float32)
        total, count = (cv2.GaussianBlur(image, (0, 0), max(level.shape) / 20) for image in (total, count))
        level = total / (count + 1e-3 * len(heights))
        noise_mm = max(float(np.sqrt(np.mean((heights - level)[bare] ** 2))), least_mm)
    return level, noise_mm


def _sags(rises: Array, noise_mm: float) -> Array:
    """How the belt lies in each frame. `noise_mm` still includes that."""
    belt = np.mean(np.abs(rises) < 4 * noise_mm, axis=0) > 0.4
    return np.array([sag_of(rise, belt, 3 * noise_mm, 2 * noise_mm) for rise in rises])


def _at_the_edge(cells: Array) -> Array:
    _, labels = cv2.connectedComponents(_grown(cells).view(np.uint8))
    edge = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    return np.asarray(np.isin(labels, edge[edge > 0]) & cells)


def _grown(cells: Array) -> Array:
    return cv2.dilate(cells.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
