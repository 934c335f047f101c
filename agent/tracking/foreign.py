"""Follows foreign objects through the view, so that each gets one verdict.

They may move several times their own length between frames, so they are matched by place and not by overlap.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part

from .track import MIN_EVIDENCE_FRAMES, STANDING_S, VANISHED_S, Sighting, Streak

JITTER_PX = 8  # two cells of the coarse grid, by which a thing that stands seems to move
MAX_SIDESTEP = 0.25  # of a part's length: how far a thing may stray across its way between two sightings


@dataclass(eq=False)
class _Thing:
    last: Sighting
    first_seen_at: Array
    step: Array | None = None  # pixels a frame, once it has been seen twice
    unseen_frames: float = 0
    missing: Streak = field(default_factory=Streak)
    standing: Streak = field(default_factory=Streak)
    done: bool = False

    @property
    def heading(self) -> Array | None:
        moved = self.last.centre - self.first_seen_at
        return moved / length if (length := math.hypot(*moved)) > JITTER_PX else None


class ForeignTracker:
    def __init__(self, frame_period_s: float) -> None:
        self._frame_period_s = frame_period_s
        self._things: list[_Thing] = []
        self._belt_step = np.zeros(2)  # of whatever was last seen to move

    def follow(
        self, frame: Frame, found: Sequence[Part], frames: float, spot: Array, part_px: float, belt_step: Array | None
    ) -> list[Sighting]:
        """Take in one frame's foreign objects, and return those that are due. `belt_step` is None if no part shows it.

        `part_px` is a part's length, which is more than the belt moves in a frame.
        """
        if belt_step is not None:
            self._belt_step = belt_step
        self.coast(frames)
        sightings = [Sighting(frame, part) for part in found]
        for thing in self._things:
            thing.missing = thing.missing.extended(frames * self._frame_period_s)  # until it is matched
        for thing, sighting in self._matches(sightings, part_px):
            sightings.remove(sighting)
            self._move(thing, sighting)
        self._things += [_Thing(sighting, sighting.centre) for sighting in sightings]

        due = [thing for thing in self._things if not thing.done and _is_due(thing, spot)]
        for thing in due:
            thing.done = True
        self._things = [thing for thing in self._things if not thing.missing.has_lasted(VANISHED_S)]
        return [thing.last for thing in due]

    def coast(self, frames: float) -> None:
        """So many frames went by unseen."""
        for thing in self._things:
            thing.unseen_frames += frames

    def finish(self) -> list[Sighting]:
        """There are no more frames. Whatever has had no verdict gets it where it is."""
        things, self._things = self._things, []
        return [
            thing.last for thing in things if not thing.done and (thing.step is not None or not thing.missing.frames)
        ]

    def _matches(self, sightings: Sequence[Sighting], part_px: float) -> list[tuple[_Thing, Sighting]]:
        """The likeliest pairs first, with each thing and each sighting in one at most."""
        pairs = [(self._cost(thing, seen, part_px), thing, seen) for thing in self._things for seen in sightings]
        matches: list[tuple[_Thing, Sighting]] = []
        for cost, thing, seen in sorted(pairs, key=lambda pair: pair[0]):
            if cost < math.inf and not any(thing is other or seen is taken for other, taken in matches):
                matches.append((thing, seen))
        return matches

    def _cost(self, thing: _Thing, sighting: Sighting, part_px: float) -> float:
        """Pixels from where the thing would be if it went on, or if it stood. Infinite where it cannot be."""
        moved = sighting.centre - thing.last.centre
        distance = math.hypot(*moved)
        expected = (self._belt_step if thing.step is None else thing.step) * thing.unseen_frames
        heading = thing.heading
        if heading is None:
            can_be = distance < part_px * (thing.unseen_frames if thing.step is None else 1) + math.hypot(*expected)
        else:
            along = float(moved @ heading)
            sidestep = math.dist(moved, along * heading)
            can_be = -part_px / 2 < along < part_px + math.hypot(*expected) and sidestep < MAX_SIDESTEP * part_px
        return min(math.dist(moved, expected), distance + JITTER_PX) if can_be else math.inf

    def _move(self, thing: _Thing, sighting: Sighting) -> None:
        moved = sighting.centre - thing.last.centre
        thing.step = moved / thing.unseen_frames
        if math.hypot(*moved) > JITTER_PX:
            self._belt_step = thing.step
        is_standing = math.hypot(*moved) < JITTER_PX / 4
        thing.standing = thing.standing.extended(thing.missing.seconds) if is_standing else Streak()
        thing.last, thing.unseen_frames, thing.missing = sighting, 0, Streak()


def _is_due(thing: _Thing, spot: Array) -> bool:
    """At the spot, or wherever it rests or is lost from sight. What shows in only one frame is noise."""
    if thing.step is None:
        return False
    if thing.standing.has_lasted(STANDING_S) or thing.missing.frames >= MIN_EVIDENCE_FRAMES:
        return True
    heading = thing.heading
    return heading is not None and bool((thing.last.centre + thing.step / 2 - spot) @ heading >= 0)
