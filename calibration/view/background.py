"""Learning what lies on a belt beside the parts, so that anything else is known to be foreign."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.geometry.optics import CoarseGrid
from depthgate.models.scenes.belt import Belt
from depthgate.models.scenes.foreign.assumed import usual_part_colour
from depthgate.models.scenes.foreign.background import (
    MIN_TOLERANCE,
    Background,
    ColourBackground,
    HeightBackground,
    in_usual_light,
    min_sizes,
)
from depthgate.models.scenes.foreign.finder import ForeignFinder
from depthgate.models.scenes.ground import PALETTE_BINS, palette_bins
from depthgate.models.scenes.masks import square
from depthgate.models.scenes.scene import Survey
from depthgate.models.view import View

from .belt import SIGMAS
from .ground import PALETTE_ODDS
from .scene_fit import min_noise_mm, spread

TEXTURE_TOLERANCE = 4  # times a cell's usual difference from the background
EDGE_TOLERANCE = 0.5  # of the step to its neighbours, as a camera shakes by part of a cell
MIN_SIGHTINGS = 3  # good frames that must show a thing for it to be the belt's; a bolt may go by in one or two
SIZE_MARGIN = 1.4  # over the largest thing that is the belt's
MAX_IGNORED = 0.5  # of a part's side: nothing larger is ignored for its size, whatever lay on the belt


class _Shot(NamedTuple):
    frame: Frame
    coarse: CoarseGrid
    survey: Survey
    on_parts: Array  # (h, w) bool
    hidden: Array  # (h, w) bool: the cells that show no belt
    is_empty: bool  # a person has called it the empty belt


def fit_background(view: View, belt: Belt, good: Sequence[Frame], empty: Sequence[Frame]) -> Background:
    finder = ForeignFinder(view, belt, Background(None, None))
    shots = [_shot(finder, frame, False) for frame in good] + [_shot(finder, frame, True) for frame in empty]
    min_colour_size, min_height_size = min_sizes(view, belt.part_px)
    colour = _colour(view, belt, shots, min_colour_size) if view.uses_colour else None
    height = _height(view, belt, shots, min_height_size) if view.uses_depth else None

    finder = replace(finder, background=Background(colour, height))
    found = [finder.blobs(shot.frame, shot.coarse, shot.survey) for shot in shots]
    max_ignored = MAX_IGNORED * belt.part_px**0.5 * view.pixel_size

    def min_size(at_least: float, seen_in: str) -> float:
        sizes = [max((blob.size for blob in blobs if blob.seen_in == seen_in), default=0) for blobs in found]
        return max(at_least, min(SIZE_MARGIN * _largest_usual(sizes, shots), max_ignored))

    return Background(
        colour and replace(colour, min_size=min_size(colour.min_size, "colour")),
        height and replace(height, min_size=min_size(height.min_size, "shape")),
    )


def _shot(finder: ForeignFinder, frame: Frame, is_empty: bool) -> _Shot:
    coarse = finder.optics.coarse_grid(frame)
    survey = finder.belt.survey(finder.optics, coarse)
    on_parts = finder.on_parts(survey.parts)
    return _Shot(frame, coarse, survey, on_parts, finder.hidden(survey, on_parts), is_empty)


def _colour(view: View, belt: Belt, shots: Sequence[_Shot], min_size: float) -> ColourBackground:
    colours = [shot.coarse.quick_mean_colour(view.step) for shot in shots]
    usual = np.rint(_usual(colours, shots)).astype(np.uint8)
    no_palette = np.zeros((PALETTE_BINS,) * 3, bool)
    tolerance = np.full(usual.shape[:2], MIN_TOLERANCE, np.uint8)
    background = ColourBackground(usual, tolerance, no_palette, usual_part_colour(view.cutter, usual), min_size)

    contrasts = [background.change(colour, shot.hidden).contrast for colour, shot in zip(colours, shots, strict=True)]
    texture = cv2.blur(_usual(contrasts, shots), (3, 3))
    edges = cv2.morphologyEx(usual, cv2.MORPH_GRADIENT, square(3)).max(2)
    tolerance = np.maximum(TEXTURE_TOLERANCE * texture, EDGE_TOLERANCE * edges).clip(MIN_TOLERANCE, 255)
    background = replace(background, tolerance=tolerance.astype(np.uint8))
    return replace(background, palette=_palette(belt, background, colours, shots))


def _palette(belt: Belt, background: ColourBackground, colours: Sequence[Array], shots: Sequence[_Shot]) -> Array:
    """The colours of what the background does not explain, unless they are a part's: a crumb is told by its size."""
    size = PALETTE_BINS**3
    on_belt, on_parts, sightings = np.zeros((3, size), int)
    for colour, shot in zip(colours, shots, strict=True):
        change = background.change(colour, shot.on_parts | ~belt.clear)  # cleats and seams are learned too
        bins = palette_bins(in_usual_light(colour, change.gain))
        counts = np.bincount(bins.ravel()[background.other_colours(change)], minlength=size)
        on_belt += counts
        sightings[counts > 0] += MIN_SIGHTINGS if shot.is_empty else 1
        inside = cv2.erode(shot.on_parts.view(np.uint8), square(9))  # a part's edge has every colour up to the belt's
        on_parts += np.bincount(bins[inside.view(bool)], minlength=size)
    of_belt = (sightings >= MIN_SIGHTINGS) & (on_belt > PALETTE_ODDS * on_parts)
    return _with_neighbours(of_belt) & (on_belt >= PALETTE_ODDS * on_parts).reshape((PALETTE_BINS,) * 3)


def _with_neighbours(bins: Array) -> Array:
    """The palette of these bins and all that touch them, since noise and light move a colour a little."""
    palette = np.pad(bins.reshape((PALETTE_BINS,) * 3), 1)
    return np.asarray(np.lib.stride_tricks.sliding_window_view(palette, (3, 3, 3)).any((3, 4, 5)))


def _height(view: View, belt: Belt, shots: Sequence[_Shot], min_size: float) -> HeightBackground:
    rises = [np.asarray(shot.survey.rise_mm) for shot in shots]
    usual_mm = _usual(rises, shots)
    if belt.by == "height":
        step_mm = belt.thing_mm
    else:
        apart_mm = np.concatenate([(rise - usual_mm)[~shot.hidden] for rise, shot in zip(rises, shots, strict=True)])
        noise_mm = max(spread(np.append(apart_mm[~np.isnan(apart_mm)], 0)), min_noise_mm(view))
        step_mm = 2 * SIGMAS * noise_mm  # this belt's flutter was not measured
    standing_mm = cv2.dilate(np.where(usual_mm > step_mm / 2, usual_mm, np.float32(0)), square(3))
    return HeightBackground(standing_mm + np.float32(step_mm), step_mm, min_size)


def _usual(pictures: Sequence[Array], shots: Sequence[_Shot]) -> Array:
    """Each cell's median over the frames in which it shows belt. One that never does is filled from around it."""
    stack = np.array(pictures, np.float32)
    stack[np.array([shot.hidden for shot in shots])] = np.nan
    counts = np.sum(~np.isnan(stack), axis=0)
    median = np.take_along_axis(np.sort(stack, axis=0), counts[None] // 2, axis=0)[0]  # NaN sorts last
    seen = counts >= min(MIN_SIGHTINGS, len(shots))
    sigma = max(median.shape) / 10
    total = cv2.GaussianBlur(np.where(seen, median, np.float32(0)), (0, 0), sigma)
    weight = cv2.GaussianBlur(seen.astype(np.float32), (0, 0), sigma)
    return np.asarray(np.where(seen, median, total / (weight + np.float32(1e-9))))


def _largest_usual(sizes: Sequence[float], shots: Sequence[_Shot]) -> float:
    """The largest of any empty frame, or that several good ones reach."""
    of_empty = [size for size, shot in zip(sizes, shots, strict=True) if shot.is_empty]
    of_good = sorted(size for size, shot in zip(sizes, shots, strict=True) if not shot.is_empty)
    return max([0, *of_empty, *of_good[: 1 - MIN_SIGHTINGS]])
