"""Follows parts through the view, so that each gets one verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.verdict import Finding

from .track import CUT_OFF, MISSED, TOUCHING, Sighting, Track
from .travel import Travel, common, likeness, moved, overlaps

FORGET_FRAMES = 20  # a part that should be in view, and is not for this long, has been taken off the belt
SAME = 0.6  # the likeness of two boxes that are plainly one thing
INSIDE = 0.4  # the share of a box that lies in another, when things merge or come apart
STILL = 0.9  # the likeness of a box to itself a frame ago, when it has not moved
EDGE_PX = 12  # parts are found on a coarse grid, so a cut-off one ends a little short of the edge

Due = list[Sighting | Finding]  # foremost first: what to inspect, or the fault of a part that cannot be


class Tracker:
    def __init__(self, region: Window, spot_px: tuple[float, float], area: tuple[float, float] = (0, math.inf)) -> None:
        """`area` bounds one good part, which tells a piece from a part and a part from two."""
        self._region, self._spot, self._area = _box(region), np.array(spot_px), area
        self._travel = Travel(self._region)
        self._tracks: list[Track] = []
        self._unseen = 0.0  # frames since the tracks were last placed
        self._was_blind = False
        self._boxes_before = np.empty((0, 4))
        self._sides: Array | None = None  # of the last whole part

    def aim(self, region: Window, spot_px: tuple[float, float], area: tuple[float, float]) -> None:
        """The parts in view keep their tracks, so that none is lost or judged twice."""
        self._region, self._spot, self._area = _box(region), np.array(spot_px), area

    def follow(self, frame: Frame, parts: Sequence[Part], frames: float = 1) -> Due:
        """`frames` is more than 1 when the camera dropped some."""
        for track in self._tracks:
            track.begin_frame()
            track.frames_missing += self._should_show(track)
        if parts:
            self._update(frame, parts, self._unseen + frames)
            self._unseen = 0
        elif any(map(self._should_show, self._tracks)):
            self._unseen += frames
        self._was_blind = False
        return self._due() + self._forget()

    def coast(self, fault: Finding, frames: float = 1) -> Due:
        """Nothing can be seen. Parts are taken to move on, and get `fault` as they pass the spot."""
        for track in self._tracks:
            track.begin_frame(fault)
        self._unseen += frames if self._tracks else 0
        self._was_blind = True
        return self._due()

    def finish(self) -> Due:
        """There are no more frames. A part that is whole in the last one is inspected where it is."""
        left = [track for track in self._pending() if track.now or (track.last and track.is_a_part)]
        self._tracks = []
        return [track.now or track.stopped(track.excuse) for track in left]

    def _update(self, frame: Frame, parts: Sequence[Part], frames: float) -> None:
        seen = np.array([_box(part.box) for part in parts])
        boxes = np.array([self._unclipped(part, box) for part, box in zip(parts, seen, strict=True)])
        shift = self._carry(boxes, np.array([not part.whole for part in parts]), frames)
        self._boxes_before = boxes
        links = self._link(seen)
        exact = []
        for track, own in zip(list(self._tracks), links, strict=True):
            before, was_whole = track.centre - shift, track.proven and track.frames_missing <= 1
            self._see(track, frame, parts, boxes, own, shared=bool((links.sum(0)[own] > 1).any()))
            if track.now and was_whole:
                exact.append(track.centre - before)
        if links.any():
            self._travel.advance(np.mean(exact, 0) if exact else shift, frames, bool(exact))
        for index in np.flatnonzero(~links.any(0)).tolist():
            self._start(frame, parts[index], boxes[index])

    def _carry(self, boxes: Array, cut_off: Array, frames: float) -> Array:
        """Move the tracks with the belt. Whatever is cut off and still may be a fixture, and has little say."""
        if not self._tracks:
            return np.zeros(2)
        tracked, seen = np.array([track.box for track in self._tracks]), common(boxes, self._region)
        still = cut_off & (likeness(common(self._boxes_before, self._region), seen) > STILL).any(0)
        before = np.concatenate([tracked, self._boxes_before])  # merged parts look like neither of their tracks
        sides = (boxes[:, 2:] - boxes[:, :2])[~still] if self._sides is None else self._sides
        shift = self._travel.find_shift(before, boxes, np.where(still, 0.1, 1), frames, sides.max(initial=EDGE_PX))
        at_rest = likeness(common(tracked, self._region), seen[still]).max(1, initial=0) > STILL
        for track, fixed in zip(self._tracks, at_rest, strict=True):
            if not fixed:
                track.box, track.centre = moved(track.box, shift), track.centre + shift
        return shift

    def _link(self, seen: Array) -> Array:
        """(tracks, parts): which belong together. Tracks that prove to be limbs of one thing become one."""
        boxes = common(np.array([track.box for track in self._tracks]).reshape(-1, 4), self._region)
        of_larger, of_smaller = overlaps(boxes, seen)
        same, inside = of_larger > SAME, of_smaller > INSIDE
        # The boxes of neighbours can overlap, so two things that each have their own match are not linked.
        links = same | (inside & ~np.outer(same.any(1), same.any(0)))
        unproven = np.array([not (track.proven or track.done) for track in self._tracks], bool)
        claims = links & unproven[:, None]
        keep = ~(claims & (claims.cumsum(0) > 1)).any(1)
        self._tracks = [track for track, kept in zip(self._tracks, keep, strict=True) if kept]
        return np.asarray(links[keep])

    def _see(self, track: Track, frame: Frame, parts: Sequence[Part], boxes: Array, own: Array, shared: bool) -> None:
        if not own.any():
            return
        track.frames_seen, track.frames_missing = track.frames_seen + 1, 0
        main, *rest = sorted(np.flatnonzero(own).tolist(), key=lambda index: -parts[index].area)
        least, most = self._area
        if shared or (track.proven and parts[main].area > most):
            track.excuse = TOUCHING
            track.part = track.part and replace(track.part, x_mm=parts[main].x_mm)  # it has travelled on
        elif parts[main].area < least and (rest or (track.proven and parts[main].whole)):  # it shows in pieces
            if not track.proven:
                box = np.concatenate([boxes[own, :2].min(0), boxes[own, 2:].max(0)])
                track.place(box, (box[:2] + box[2:]) / 2)
        else:
            for index in rest:
                if parts[index].area >= least:  # parts that touched have come apart
                    self._tracks.append(twin := replace(track, last=None))
                    self._place(twin, frame, parts[index], boxes[index])
                    track.last = None
            self._place(track, frame, parts[main], boxes[main])

    def _start(self, frame: Frame, part: Part, box: Array) -> None:
        centre = _centre(part, box)
        track = Track(box, centre, None if part.whole or self._was_blind else centre, frames_seen=1)
        self._tracks.append(track)
        self._place(track, frame, part, box)

    def _place(self, track: Track, frame: Frame, part: Part, box: Array) -> None:
        track.place(box, _centre(part, box))
        track.part = part
        if part.whole:
            track.now = Sighting(frame, part)
        else:
            track.now, track.excuse = None, CUT_OFF
        if part.whole and self._area[0] <= part.area <= self._area[1]:
            track.proven, self._sides = True, box[2:] - box[:2]

    def _unclipped(self, part: Part, box: Array) -> Array:
        """The box that a cut-off part would have, were all of it in view."""
        if part.whole:
            return box
        sides = box[2:] - box[:2]
        hidden = np.maximum((sides.max() if self._sides is None else self._sides) - sides, 0)
        at_edge = np.abs(box - self._region) <= EDGE_PX
        return np.asarray(box + np.concatenate([-hidden, hidden]) * at_edge)

    def _should_show(self, track: Track) -> bool:
        """A judged part that is mostly out of view is let be, to be known again if the belt creeps back."""
        # In plain floats: numpy takes ten times as long over one box.
        (left, top, right, bottom), (x0, y0, x1, y1) = track.box.tolist(), self._region.tolist()
        x, y = (self._travel.step * self._unseen).tolist()
        shown = max(min(right + x, x1) - max(left + x, x0), 0) * max(min(bottom + y, y1) - max(top + y, y0), 0)
        return bool(shown > ((right - left) * (bottom - top) / 2 if track.done else 0))

    def _pending(self) -> list[Track]:
        """Those that are owed a verdict, foremost first."""
        pending, heading = [track for track in self._tracks if not track.done], self._travel.heading
        return pending if heading is None else sorted(pending, key=lambda track: -track.centre @ heading)

    def _due(self) -> Due:
        due: Due = []
        for track in self._pending():
            if decision := track.decide(self._spot, self._travel.heading, self._travel.step, self._unseen):
                track.done = True
                due.append(decision)
        return due

    def _forget(self) -> Due:
        middle = (self._region[:2] + self._region[2:]) / 2
        vanished = [track for track in self._tracks if track.frames_missing > FORGET_FRAMES]
        near = [track for track in self._tracks if math.dist(track.centre, middle) < 1.5 * self._travel.span_px]
        self._tracks = [track for track in near if track not in vanished and not self._was_a_piece(track)]
        self._unseen *= bool(self._tracks)
        return [track.stopped(MISSED) for track in vanished if not track.done and track.last and track.is_a_part]

    def _was_a_piece(self, track: Track) -> bool:
        """It was too small for a part and is gone, so it has joined the rest of one."""
        return bool(
            not track.proven and track.frames_missing > 2 and track.last and track.last.part.area < self._area[0]
        )


def _box(window: Window) -> Array:
    return np.array([window.x, window.y, window.x + window.width, window.y + window.height], float)


def _centre(part: Part, box: Array) -> Array:
    return np.array([part.x_px, part.y_px]) if part.whole else np.asarray((box[:2] + box[2:]) / 2)
