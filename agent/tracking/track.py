"""One part on its way through the view, and when to inspect it."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.verdict import Finding, Reason

from .boxes import sides

STANDING_S = 1.0  # after a shorter stop, the belt will soon show the part nearer to the spot
STANDING_SHARE = 0.03  # of its size: a part that strays no farther is standing
VANISHED_S = 0.7  # a part that should be in view, and is not for this long, has been taken off the belt
MIN_EVIDENCE_FRAMES = 3  # however slow the camera, one or two odd frames prove neither of those

CUT_OFF = Finding(Reason.PART_CUT_OFF, "the part went by without being wholly in view")
TOUCHING = Finding(Reason.WRONG_SIZE, "the part touches something else")
IN_A_ROW = Finding(Reason.PART_CUT_OFF, "the part rides nose to tail with others, in a row that reaches out of view")
MISSED = Finding(Reason.PART_MISSED, "the part was lost from sight before it could be inspected")


class Sighting(NamedTuple):
    """A part, whole and by itself, in one frame."""

    frame: Frame
    part: Part

    @property
    def centre(self) -> Array:
        return np.array([self.part.x_px, self.part.y_px])


class Streak(NamedTuple):
    """For how many frames in a row something has been so, and the time that they cover."""

    frames: int = 0
    seconds: float = 0.0

    def extended(self, elapsed_s: float) -> "Streak":
        return Streak(self.frames + 1, self.seconds + elapsed_s)

    def has_lasted(self, seconds: float) -> bool:
        return self.frames >= MIN_EVIDENCE_FRAMES and round(self.seconds, 6) >= seconds


@dataclass(eq=False)
class Track:
    box: Array  # reaches past the region where the part does
    centre: Array
    entered_at: Array | None  # where it came over the region's edge, if that was seen
    done: bool = False  # it has had its verdict
    in_row: bool = False  # it is a row of parts, which got a fault each
    confirmed: bool = False  # it has been seen whole, at a good part's size
    current: Sighting | None = None  # in the latest frame
    previous: Sighting | None = None  # the last one before that frame
    sightings: tuple[Sighting, ...] = ()  # the latest few, where the recipe averages its measurements over them
    problem: Finding = MISSED  # why there is no current sighting
    part: Part | None = None  # as it was last seen by itself, whole or not
    seen_s: float | None = None  # the exposure that showed `part` at its x
    frames_seen: int = 0
    missing: Streak = field(default_factory=Streak)
    standing: Streak = field(default_factory=Streak)
    has_moved: bool = False
    first_seen_at: Array = field(init=False)
    standing_at: Array = field(init=False)

    def __post_init__(self) -> None:
        self.first_seen_at = self.standing_at = self.centre

    @property
    def size(self) -> float:
        left, top, right, bottom = self.box.tolist()
        return float(max(right - left, bottom - top))

    @property
    def is_a_part(self) -> bool:
        """Noise lasts one frame, and a piece of the machine is cut off by the edge and stays where it is."""
        seen_whole = self.current is not None or self.previous is not None
        return self.frames_seen > 1 and (self.has_moved or seen_whole)

    @property
    def has_vanished(self) -> bool:
        return self.missing.has_lasted(VANISHED_S)

    def located(self, finding: Finding) -> Finding:
        """The finding with the part's lane, so that the right jet fires, and its last known position."""
        return replace(self.part.placed(finding), seen_s=self.seen_s) if self.part else finding

    def begin_frame(self, problem: Finding = MISSED) -> None:
        # A sighting holds a whole frame, which a part that has had its verdict no longer needs.
        self.previous = None if self.done else self.current or self.previous
        self.current = None
        self.problem = problem

    def move_to(self, box: Array, centre: Array, elapsed_s: float) -> None:
        self.box, self.centre = box, centre
        size, place = self.size, centre.tolist()
        if not self.has_moved and math.dist(place, self.first_seen_at.tolist()) > size / 2:
            self.has_moved = True
        if math.dist(place, self.standing_at.tolist()) > STANDING_SHARE * size:
            self.standing_at, self.standing = centre, Streak()
        else:
            self.standing = self.standing.extended(elapsed_s)

    def decide(self, spot: Array, heading: Array | None, step: Array, unseen: float) -> Sighting | Finding | None:
        """The sighting to inspect, or the fault of a part that has none. None while it is too early to say.

        `step` is the belt's travel in one frame, and the part has moved on for `unseen` frames since it was placed.
        """
        if not self.is_a_part:
            return None
        at_rest = self.current if self.standing.has_lasted(STANDING_S) else None
        if heading is None:  # the belt has never moved, so the part was put down by hand
            return at_rest if math.dist(self.centre, spot) <= self.size else None
        if self.entered_at is not None and (self.entered_at - spot) @ heading > 0:
            heading = -heading  # whichever edge it came over is upstream

        past_spot = (self.centre + step * unseen - spot) @ heading
        length = float(sides(self.box) @ np.abs(heading))
        stride = float(step @ heading)
        next_frame_is_nearer = past_spot + max(stride, 0) / 2 < 0
        if next_frame_is_nearer:
            near_enough = past_spot >= -length / 4 or math.dist(self.centre, spot) <= length / 2
            return at_rest if near_enough else None

        previous_off = abs((self.previous.centre - spot) @ heading) if self.previous else np.inf
        if self.current:
            return self.previous if previous_off < abs(past_spot) else self.current
        if previous_off <= max(stride, length / 4):
            return self.previous
        return self.located(self.problem) if past_spot > length / 2 else None
