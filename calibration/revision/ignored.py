"""A recipe's ignored areas: changing them, and carrying them over to new frames for a new view."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Cutter, Ignored
from depthgate.models.geometry.parts import Part
from depthgate.models.recipe import Contents, Recipe
from depthgate.models.view import View

from ..options import Box
from ..view.ignoring import ignoring
from ..view.polygons import carried

MAX_FRAMES = 40
NOT_FOUND = "the ignored areas cannot be found again; use `depthgate calibrate`"


def has_ignored(recipe: Contents) -> bool:
    return bool(recipe.view.cutter.ignored or recipe.made.options.get("ignore"))


def ignored_in(view: View, frame: Frame, part: Part) -> Ignored:
    """The areas of a view that has some. One of format 1 does not list them, so they are found again on this part."""
    return view.cutter.ignored or _found_again(view.cutter, part, view.crop(frame, part).to_frame)


def with_areas(recipe: Recipe, areas: Sequence[Array], all_round: bool, frames: Sequence[Frame]) -> Recipe:
    """With these areas, in the crop's pixels, in place of its own. Its checks then need a new fit to `frames`."""
    view = recipe.view
    cutter = view.cutter
    if has_ignored(recipe):
        _, frame, part = _whole_parts(view, frames)[0]
        cutter = replace(cutter, ignored=ignored_in(view, frame, part))
    cutter = ignoring(cutter, areas, [f"area {number + 1}" for number in range(len(areas))], all_round)
    made = replace(recipe.made, options=recipe.made.options | {"ignore": ()})
    return replace(recipe, view=replace(view, cutter=cutter), made=made)


def carry_ignored(view: View, frames: Sequence[Frame]) -> tuple[int, tuple[Box, ...]]:
    """A frame's index, and the boxes in it. It is the frame where they are tightest, so that they do not grow."""
    found = []
    for index, frame, part in _whole_parts(view, frames):
        to_frame = view.crop(frame, part).to_frame
        if boxes := tuple(_box_around(carried(area, to_frame)) for area in ignored_in(view, frame, part).areas):
            found.append((index, boxes))
    if not found:
        raise InputError(f"{frames[0].origin}: {NOT_FOUND}")
    return min(found, key=lambda pair: (-len(pair[1]), sum(width * height for _, _, width, height in pair[1])))


def _whole_parts(view: View, frames: Sequence[Frame]) -> list[tuple[int, Frame, Part]]:
    """One from each frame that has any, with the frame's index."""
    found = []
    for index, frame in enumerate(frames[:MAX_FRAMES]):
        if part := next((part for part in view.detect(frame).parts if part.whole), None):
            found.append((index, frame, part))
    if not found:
        raise InputError(f"{frames[0].origin}: {NOT_FOUND}")
    return found


def _found_again(cutter: Cutter, part: Part, to_frame: Array) -> Ignored:
    """What lies on the part, and yet off the outline."""
    outline = cutter.outline.view(np.uint8)
    on_part = np.ones_like(outline)
    if part.hull is not None:
        on_part = _filled(carried(part.hull, np.linalg.inv(to_frame)), outline.shape)
    missing = cv2.morphologyEx(on_part & ~outline, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    contours, _ = cv2.findContours(missing, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = np.array([cv2.boxPoints(cv2.minAreaRect(contour)) for contour in contours], np.float32).reshape(-1, 4, 2)
    whole = _filled(cv2.convexHull(cv2.findNonZero(cv2.bitwise_or(outline, missing))), outline.shape)
    return Ignored(areas, all_round=False, outline=whole.view(bool), weight=None)


def _filled(hull: Array, shape: tuple[int, ...]) -> Array:
    return cv2.fillConvexPoly(np.zeros(shape, np.uint8), np.rint(hull).astype(np.int32), 1)


def _box_around(corners: Array) -> Box:
    """The corners are at the outer edges of its pixels."""
    (left, top), (right, bottom) = np.rint([corners.min(axis=0) + 0.5, corners.max(axis=0) + 0.5]).astype(int).tolist()
    return left, top, max(right - left, 1), max(bottom - top, 1)
