"""Carrying a recipe's ignored areas over to new frames, for a new fit."""

from collections.abc import Sequence

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.view import View

from ..options import Box

MAX_FRAMES = 40


def carry_ignored(view: View, frames: Sequence[Frame]) -> tuple[int, tuple[Box, ...]]:
    """A frame's index, and the boxes in it. It is the frame where they are tightest, so that they do not grow."""
    found = []
    for index, frame in enumerate(frames[:MAX_FRAMES]):
        if part := next((part for part in view.detect(frame).parts if part.whole), None):
            found.append((index, _boxes(view, part, view.crop(frame, part).to_frame)))
    if not (found := [one for one in found if one[1]]):
        raise InputError(f"{frames[0].origin}: the ignored areas cannot be found again; use `depthgate calibrate`")
    return min(found, key=lambda one: (-len(one[1]), sum(width * height for _, _, width, height in one[1])))


def _boxes(view: View, part: Part, to_frame: Array) -> tuple[Box, ...]:
    """What lies on the part, and yet off the outline."""
    on_part = np.ones(view.cutter.outline.shape, np.uint8)
    if part.hull is not None:
        hull = cv2.transform(part.hull[None].astype(np.float32), np.linalg.inv(to_frame)[:2])
        on_part = cv2.fillConvexPoly(0 * on_part, np.rint(hull).astype(np.int32), 1).astype(np.uint8)
    ignored = cv2.morphologyEx(on_part & ~view.cutter.outline, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    outlines, _ = cv2.findContours(ignored, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = (np.rint(cv2.transform(line.astype(np.float32), to_frame[:2])).astype(np.int32) for line in outlines)
    return tuple((x, y, width, height) for x, y, width, height in map(cv2.boundingRect, corners))
