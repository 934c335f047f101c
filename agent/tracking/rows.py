"""Parts that ride nose to tail, in a row that reaches out of the view. Each gets a fault as it passes the spot.

The outline of such a row does not move, so its travel is measured from its texture.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.odometer import Stretches
from depthgate.models.geometry.parts import Part
from depthgate.models.scenes.ground import DARK_LEVEL
from depthgate.models.scenes.masks import outside_hull

from .boxes import areas, box_of, intersection
from .track import MIN_EVIDENCE_FRAMES

MIN_TRAVEL_PX = 4.0  # less shows no direction
SAMPLE_PX = 8  # between the pixels by which a row is seen to move
MIN_CHANGE = 0.08  # of a pixel's brightness; noise and flicker are less
MIN_DEPTH_CHANGE = 0.01  # of its distance, for a camera without colour
MOVED_SHARE = 0.1  # of the pixels in its outline change when a row moves; a guard or a rail that stands changes none


@dataclass(eq=False)
class Row:
    part: Part  # all of it that is in view
    last_moved_in: Frame
    has_moved: bool = False  # since the frame before
    frames_seen: int = 1
    next_px: float | None = None  # the travel at which its next part is at the spot
    faults: int = 0


class Rows:
    def __init__(self, region: Window) -> None:
        self.rows: list[Row] = []
        self._region = region
        self._stretches: Stretches | None = None  # only while there is a row, as it takes milliseconds
        self._travel_px = np.zeros(2)  # since the first of these rows came

    def follow(
        self, frame: Frame, oversized: Sequence[Part], frames: float, spot: Array, part_area: float, last_step: Array
    ) -> list[Row]:
        """Returns a row once for each of its parts that has reached the spot.

        `last_step` is the belt's travel a frame when it was last known, for parts that have no texture to follow.
        """
        self._match(frame, oversized)
        if not self.rows:
            self._stretches, self._travel_px = None, np.zeros(2)
            return []
        if not any(row.has_moved for row in self.rows):
            return []
        shift = self._shift(frame, frames, last_step)
        self._travel_px = self._travel_px + shift
        travel_px = math.hypot(*self._travel_px)
        if travel_px < MIN_TRAVEL_PX:
            return []
        heading = self._travel_px / travel_px
        stride_px = max(float(shift @ heading), 0)

        due = []
        for row in (row for row in self.rows if row.has_moved and row.frames_seen >= MIN_EVIDENCE_FRAMES):
            past_spot = (row.part.outline_px - spot) @ heading
            front_px, tail_px = past_spot.max(), past_spot.min()
            pitch_px = (front_px - tail_px) * part_area / row.part.area
            if row.next_px is None:
                ahead_px = pitch_px / 2 - front_px  # to its first part
                # Parts that were past the spot before the row was known are not counted.
                row.next_px = travel_px + (ahead_px if ahead_px > -pitch_px else ahead_px % pitch_px)
            while travel_px + stride_px / frames / 2 >= row.next_px and tail_px < travel_px - row.next_px:
                row.next_px += pitch_px
                row.faults += 1
                due.append(row)
        return due

    def _match(self, frame: Frame, oversized: Sequence[Part]) -> None:
        """A row that has had faults stays one, even when the rest of it is wholly in view."""
        before, self.rows = self.rows, []
        for part in oversized:
            row = next((row for row in before if _overlap(row.part, part)), None)
            if row and (row.faults or not part.whole):
                before.remove(row)
                row.part = part
                row.frames_seen += 1
                row.has_moved = _has_changed(part, row.last_moved_in, frame)
                if row.has_moved:
                    row.last_moved_in = frame
                self.rows.append(row)
            elif not part.whole:
                self.rows.append(Row(part, frame))

    def _shift(self, frame: Frame, frames: float, last_step: Array) -> Array:
        self._stretches = stretches = self._stretches or Stretches(self._region)
        before_px = stretches.travel_px
        stretches.picks(frame, max(round(frames), 1))
        if stretches.lost and not stretches.travel_px.any():
            return last_step * frames
        return np.asarray(stretches.travel_px - before_px)


def _has_changed(part: Part, before: Frame, now: Frame) -> bool:
    """Whether the picture within a part's outline has."""

    def sampled(frame: Frame) -> Array:
        if frame.colour is None:
            return frame.depth_mm(box, SAMPLE_PX)
        return frame.colour[box.slices(SAMPLE_PX)][..., 1].astype(np.float32) + DARK_LEVEL

    box = part.box.inside(*now.size)
    old, new = sampled(before), sampled(now)
    outline = np.rint((part.outline_px - box[:2]) / SAMPLE_PX).astype(np.int32)
    inside = ~outside_hull(outline, new.shape, 0).view(bool)
    changed = np.abs(new - old) > (MIN_DEPTH_CHANGE if now.colour is None else MIN_CHANGE) * old
    return bool(changed[inside].mean() > MOVED_SHARE)


def _overlap(first: Part, second: Part) -> bool:
    boxes = box_of(first.box), box_of(second.box)
    return bool(areas(intersection(*boxes)) > min(map(areas, boxes)) / 2)
