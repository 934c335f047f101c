"""One part on its way through the view, and when to inspect it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.verdict import Finding, Reason

STANDING_FRAMES = 30  # after a shorter stop, the belt will soon show the part nearer to the spot
STANDING_SHARE = 0.03  # of its size: a part that strays no farther is standing

CUT_OFF = Finding(Reason.PART_CUT_OFF, "the part went by without being wholly in view")
TOUCHING = Finding(Reason.WRONG_SIZE, "the part touches something else")
MISSED = Finding(Reason.PART_MISSED, "the part was lost from sight before it could be inspected")


class Sighting(NamedTuple):
    """A part, whole and by itself, in one frame."""

    frame: Frame
    part: Part

    @property
    def centre(self) -> Array:
        return np.array([self.part.x_px, self.part.y_px])


@dataclass(eq=False)
class Track:
    box: Array  # reaches past the region where the part does
    centre: Array
    came_from: Array | None  # where it came over the region's edge, if that was seen
    done: bool = False  # it has had its verdict
    proven: bool = False  # it has been seen whole, at a good part's size
    now: Sighting | None = None
    last: Sighting | None = None  # the latest before now
    excuse: Finding = MISSED  # why there is no sighting now
    part: Part | None = None  # as it was last seen by itself, whole or not
    frames_seen: int = 0
    frames_missing: int = 0
    frames_standing: int = 0
    has_moved: bool = False
    first_seen_at: Array = field(init=False)
    stands_at: Array = field(init=False)

    def __post_init__(self) -> None:
        self.first_seen_at = self.stands_at = self.centre

    @property
    def size(self) -> float:
        return float((self.box[2:] - self.box[:2]).max())

    @property
    def is_a_part(self) -> bool:
        """Noise lasts one frame, and a fixture is cut off by the edge and stays where it is."""
        return self.frames_seen > 1 and (self.has_moved or bool(self.now or self.last))

    def stopped(self, finding: Finding) -> Finding:
        """With the lane, so that the right jet fires, and the place where the part was last seen by itself."""
        return self.part.placed(finding) if self.part else finding

    def begin_frame(self, excuse: Finding = MISSED) -> None:
        self.now, self.last, self.excuse = None, None if self.done else self.now or self.last, excuse

    def place(self, box: Array, centre: Array) -> None:
        self.box, self.centre = box, centre
        size = self.size
        self.has_moved |= math.dist(centre, self.first_seen_at) > size / 2
        self.frames_standing += 1
        if math.dist(centre, self.stands_at) > STANDING_SHARE * size:
            self.stands_at, self.frames_standing = centre, 0

    def decide(self, spot: Array, heading: Array | None, step: Array, unseen: float) -> Sighting | Finding | None:
        """The sighting to inspect, or why there is none, once the time has come. It has coasted `unseen` frames."""
        if not self.is_a_part:
            return None
        standing = self.now if self.frames_standing >= STANDING_FRAMES else None
        if heading is None:
            return standing if math.dist(self.centre, spot) <= self.size else None
        if self.came_from is not None and (self.came_from - spot) @ heading > 0:
            heading = -heading  # whichever edge it came over is upstream
        past = (self.centre + step * unseen - spot) @ heading
        length, stride = float((self.box[2:] - self.box[:2]) @ np.abs(heading)), float(step @ heading)
        if past + max(stride, 0) / 2 < 0:  # the next frame will be nearer
            return standing if past >= -length / 4 or math.dist(self.centre, spot) <= length / 2 else None
        last_off = abs((self.last.centre - spot) @ heading) if self.last else np.inf
        if self.now:
            return self.last if last_off < abs(past) else self.now
        if last_off <= max(stride, length / 4):
            return self.last
        return self.stopped(self.excuse) if past > length / 2 else None
