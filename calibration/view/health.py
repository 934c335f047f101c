"""Learning what a sound picture is like."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from depthgate.models.frame import Frame
from depthgate.models.scenes.health import Health, brightness, contrast, depth_share, tint

from .belt import SIGMAS
from .scene_fit import SceneFit, spread

BELT_PLAY, SHEET_PLAY = 1 / 200, 1 / 50  # of the camera's distance, by which each may always lie off its plane


def fit_health(scene_fit: SceneFit, frames: Sequence[Frame]) -> Health:
    optics = scene_fit.optics
    grids = [optics.coarse_grid(frame) for frame in frames]
    surveys = [scene_fit.scene.survey(optics, coarse) for coarse in grids]
    with_bare = [(coarse, survey.bare) for coarse, survey in zip(grids, surveys, strict=True)]
    light = float(np.median([brightness(coarse, bare) for coarse, bare in with_bare]))
    red, blue = np.median([tint(coarse, bare) for coarse, bare in with_bare], axis=0).tolist()
    min_contrast = min(contrast(coarse) for coarse, parts in zip(grids, scene_fit.parts, strict=True) if parts)
    health = Health(light, min_contrast, depth_share=0, level_share=0, level_mm=0, distance_mm=0, tint=(red, blue))
    if optics.plane is None:
        return health

    distance_mm = optics.plane.distance_mm
    rises = np.array([survey.rise_mm for survey in surveys])
    # Whatever lies near the plane sets how far it may move: a belt hardly does, a sagging sheet a good deal.
    if scene_fit.belt and scene_fit.belt.by == "height":
        level_mm = max(scene_fit.belt.contrast, BELT_PLAY * distance_mm)
    else:
        level_mm = max(SIGMAS * spread(rises[~np.isnan(rises)]), SHEET_PLAY * distance_mm)
    return replace(
        health,
        depth_share=float(np.median([depth_share(coarse) for coarse in grids])),
        level_share=float(np.mean(np.abs(rises) < level_mm)),
        level_mm=level_mm,
        distance_mm=distance_mm,
    )
