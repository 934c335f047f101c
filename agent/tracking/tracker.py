"""Follows parts through the view, so that each gets one verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.verdict import Finding
from depthgate.models.view import View

from ..config.camera import DEFAULT_FPS
from .boxes import areas, box_of, centres, intersection, overlaps, shifted, sides, similarity, union
from .rows import Rows
from .track import CUT_OFF, IN_A_ROW, MIN_EVIDENCE_FRAMES, MISSED, TOUCHING, Sighting, Streak, Track
from .travel import Travel

SAME = 0.6  # the similarity of two boxes that are plainly one thing
INSIDE = 0.4  # the share of a box that lies in another, when things merge or come apart
STILL = 0.9  # the similarity of a box to itself a frame ago, when it has not moved
STILL_WEIGHT = 0.1  # in the belt's shift, of what is cut off and still: it may be a piece of the machine
EDGE_PX = 12  # parts are found on a coarse grid, so a cut-off one ends a little short of the edge
MAX_DISTANCE = 1.5  # diagonals of the region; a track that is farther from its middle will not creep back

Due = list[Sighting | Finding]  # foremost first: the sighting to inspect, or the fault of a part that has none


class Geometry(NamedTuple):
    """What the tracker needs of a recipe's view."""

    region: Window
    spot_px: tuple[float, float]  # where parts are inspected
    min_area: float = 0  # of one good part; anything smaller is a piece of one
    max_area: float = math.inf  # anything larger is two
    spot_x_mm: float | None = None
    kept_sightings: int = 0  # of each part, besides the one that is inspected

    @classmethod
    def of(cls, view: View, kept_sightings: int = 0) -> "Geometry":
        if view.limits is None:
            return cls(view.region, view.spot_px, kept_sightings=kept_sightings)
        place, _ = view.locate(*view.spot_px)
        spot_x_mm = None if place is None else float(place[0])
        return cls(view.region, view.spot_px, *view.limits.area, spot_x_mm, kept_sightings)


class _Blob(NamedTuple):
    """One thing that was detected in the latest frame."""

    frame: Frame
    part: Part
    box: Array  # as it would be if all of it were in view
    elapsed_s: float  # since the frame before

    @property
    def centre(self) -> Array:
        return np.array([self.part.x_px, self.part.y_px]) if self.part.whole else centres(self.box)


class Tracker:
    def __init__(self, geometry: Geometry, frame_period_s: float = 1 / DEFAULT_FPS) -> None:
        self.set_geometry(geometry)
        self._frame_period_s = frame_period_s
        self.travel = Travel(self._region)
        self._rows = Rows(geometry.region)
        self._tracks: list[Track] = []
        self._unseen_frames = 0.0  # since the tracks were last placed
        self._was_blind = False
        self._boxes_before = np.empty((0, 4))
        self._part_sides: Array | None = None  # of the last whole part
        self._other_sightings: dict[Part, list[Sighting]] = {}

    def set_geometry(self, geometry: Geometry) -> None:
        """Go on with another recipe's view. The parts in view keep their tracks, so none is lost or judged twice."""
        self._region = box_of(geometry.region)
        self._middle = geometry.region.middle
        self._spot = np.array(geometry.spot_px)
        self._min_area, self._max_area = geometry.min_area, geometry.max_area
        self._spot_x_mm = geometry.spot_x_mm
        self._kept_sightings = geometry.kept_sightings

    def take_other_sightings(self) -> dict[Part, list[Sighting]]:
        """For each part that has come due since the last call, the other frames that showed it, the latest first."""
        others, self._other_sightings = self._other_sightings, {}
        return others

    @property
    def sees_a_row(self) -> bool:
        """Whether parts are passing the spot nose to tail."""
        return any(row.faults for row in self._rows.rows)

    @property
    def measured_step(self) -> Array | None:
        """The belt's travel in one frame, if a whole part shows it."""
        return self.travel.step if any(track.current and track.frames_seen > 1 for track in self._tracks) else None

    def follow(self, frame: Frame, parts: Sequence[Part], frames: float = 1) -> Due:
        """Take in one frame's parts. `frames` is more than 1 when the camera dropped some before it."""
        elapsed_s = frames * self._frame_period_s
        for track in self._tracks:
            track.begin_frame()
        expected_in_view = self._expected_in_view()
        for track in expected_in_view:
            track.missing = track.missing.extended(elapsed_s)  # until a blob is matched to it
        if parts:
            blobs = [_Blob(frame, part, self._unclipped_box(part), elapsed_s) for part in parts]
            self._update(blobs, self._unseen_frames + frames)
            self._unseen_frames = 0
        elif expected_in_view:
            self._unseen_frames += frames
        self._was_blind = False
        return self._due_in_rows(frame, parts, frames) + self._due() + self._drop_lost_tracks()

    def coast(self, fault: Finding, frames: float = 1) -> Due:
        """Nothing can be seen. Parts are taken to move on, and get `fault` as they pass the spot."""
        for track in self._tracks:
            track.begin_frame(fault)
            track.sightings = ()  # it may be matched to another part afterwards
        if self._tracks:
            self._unseen_frames += frames
        self._was_blind = True
        return self._due()

    def finish(self) -> Due:
        """There are no more frames. A part that is whole in the last one is inspected where it is."""
        left = [track for track in self._pending() if track.current or (track.previous and track.is_a_part)]
        self._tracks = []
        for track in left:
            self._hand_over_sightings(track, track.current)
        return [track.current or track.located(track.problem) for track in left]

    def _update(self, blobs: list[_Blob], frames: float) -> None:
        shift = self._move_with_belt(blobs, frames)
        matches = self._match(blobs)
        tracks_per_blob = matches.sum(0).tolist()
        matched: dict[Track, list[int]] = {}
        for track_index, blob_index in np.argwhere(matches).tolist():
            matched.setdefault(self._tracks[track_index], []).append(blob_index)
        exact_shifts = []
        for track, indices in matched.items():
            centre_before = track.centre - shift
            was_whole = track.confirmed and track.missing.frames <= 1
            is_shared = any(tracks_per_blob[index] > 1 for index in indices)
            self._update_track(track, [blobs[index] for index in indices], is_shared)
            if track.current and was_whole:
                exact_shifts.append(track.centre - centre_before)
        if exact_shifts:
            self.travel.advance(np.mean(exact_shifts, 0), frames, exact=True)
        elif matched:
            self.travel.advance(shift, frames, exact=False)
        for blob, track_count in zip(blobs, tracks_per_blob, strict=True):
            if not track_count:
                self._start_track(blob)

    def _move_with_belt(self, blobs: list[_Blob], frames: float) -> Array:
        """Find the belt's shift since the tracks were placed, move them by it, and return it."""
        boxes = np.array([blob.box for blob in blobs])
        boxes_before, self._boxes_before = self._boxes_before, boxes
        if not self._tracks:
            return np.zeros(2)
        visible = intersection(boxes, self._region)
        cut_off = np.array([not blob.part.whole for blob in blobs])
        still = cut_off & (similarity(intersection(boxes_before, self._region), visible) > STILL).any(0)
        part_sides = sides(boxes)[~still] if self._part_sides is None else self._part_sides
        tracked = self._tracked_boxes()
        before = np.concatenate([tracked, boxes_before])  # merged parts look like neither of their tracks
        weights = np.where(still, STILL_WEIGHT, 1)
        shift = self.travel.find_shift(before, boxes, weights, frames, part_sides.max(initial=EDGE_PX))

        stays = similarity(intersection(tracked, self._region), visible[still]).max(1, initial=0) > STILL
        for track, box, is_fixed in zip(self._tracks, shifted(tracked, shift), stays.tolist(), strict=True):
            if not is_fixed:
                track.box, track.centre = box, track.centre + shift
        return shift

    def _match(self, blobs: list[_Blob]) -> Array:
        """(tracks, blobs) bool: which belong together. Tracks that turn out to be pieces of one thing become one."""
        tracked = self._tracked_boxes()
        visible = np.array([box_of(blob.part.box) for blob in blobs])
        of_larger, of_smaller = overlaps(intersection(tracked, self._region), visible)
        same, inside = of_larger > SAME, of_smaller > INSIDE
        # The boxes of neighbours can overlap, so two things that each have their own match are not linked.
        both_have_a_match = np.outer(same.any(1), same.any(0))
        matches = same | (inside & ~both_have_a_match)

        may_be_a_piece = np.array([not (track.confirmed or track.done) for track in self._tracks], bool)
        claims = matches & may_be_a_piece[:, None]
        is_duplicate = (claims & (claims.cumsum(0) > 1)).any(1)  # an earlier piece has claimed the same blob
        self._tracks = [track for track, duplicate in zip(self._tracks, is_duplicate, strict=True) if not duplicate]
        return np.asarray(matches[~is_duplicate])

    def _update_track(self, track: Track, blobs: list[_Blob], is_shared: bool) -> None:
        """`is_shared` says that another track matches one of these blobs too."""
        track.frames_seen += 1
        track.missing = Streak()
        largest, *others = sorted(blobs, key=lambda blob: -blob.part.area)
        touches_another = is_shared or (track.confirmed and largest.part.area > self._max_area)
        in_pieces = largest.part.area < self._min_area and (others or (track.confirmed and largest.part.whole))
        if touches_another:
            track.problem, track.sightings = TOUCHING, ()  # when they come apart, either may get this track
            if track.part:
                track.part = replace(track.part, x_mm=largest.part.x_mm)  # it has travelled on
                track.seen_s = largest.frame.exposed_s
        elif in_pieces:
            if not track.confirmed:
                box = union(np.array([blob.box for blob in blobs]))
                track.move_to(box, centres(box), largest.elapsed_s)
        else:
            for blob in others:
                if blob.part.area >= self._min_area:  # parts that touched have come apart
                    track.previous, track.sightings = None, ()
                    split_off = replace(track)
                    self._tracks.append(split_off)
                    self._place(split_off, blob)
            self._place(track, largest)

    def _start_track(self, blob: _Blob) -> None:
        seen_entering = not (blob.part.whole or self._was_blind)
        track = Track(blob.box, blob.centre, blob.centre if seen_entering else None, frames_seen=1)
        self._tracks.append(track)
        self._place(track, blob)

    def _place(self, track: Track, blob: _Blob) -> None:
        track.move_to(blob.box, blob.centre, blob.elapsed_s)
        track.part, track.seen_s = blob.part, blob.frame.exposed_s
        if not blob.part.whole:
            track.current, track.problem = None, CUT_OFF
            return
        track.current = Sighting(blob.frame, blob.part)
        if self._min_area <= blob.part.area <= self._max_area:
            track.confirmed = True
            if track.in_row:  # it has come away from its row, and has had its fault only if it is past the spot
                heading = self.travel.heading
                track.in_row = False
                track.done = heading is not None and bool((track.centre - self._spot) @ heading > 0)
            self._part_sides = sides(blob.box)
            if self._kept_sightings and not (track.done or blob.part.flaw):
                track.sightings = (*track.sightings[-self._kept_sightings :], track.current)

    def _unclipped_box(self, part: Part) -> Array:
        """The box that a part would have if all of it were in view."""
        box = box_of(part.box)
        if part.whole:
            return box
        whole_sides = sides(box).max() if self._part_sides is None else self._part_sides
        hidden = np.maximum(whole_sides - sides(box), 0)
        at_edge = np.abs(box - self._region) <= EDGE_PX
        return np.asarray(box + np.where(at_edge, np.concatenate([-hidden, hidden]), 0))

    def _expected_in_view(self) -> list[Track]:
        """A judged part that is mostly out of view is not missed, so it is known again if the belt creeps back."""
        if not self._tracks:
            return []
        boxes = self._tracked_boxes()
        in_view = areas(intersection(shifted(boxes, self.travel.step * self._unseen_frames), self._region))
        tracks = zip(self._tracks, in_view.tolist(), areas(boxes).tolist(), strict=True)
        return [track for track, area_in_view, area in tracks if area_in_view > (area / 2 if track.done else 0)]

    def _tracked_boxes(self) -> Array:
        return np.array([track.box for track in self._tracks]).reshape(-1, 4)

    def _pending(self) -> list[Track]:
        """The tracks that have had no verdict, foremost first."""
        pending = [track for track in self._tracks if not track.done]
        heading = self.travel.heading
        return pending if heading is None else sorted(pending, key=lambda track: -track.centre @ heading)

    def _due_in_rows(self, frame: Frame, parts: Sequence[Part], frames: float) -> Due:
        oversized = [part for part in parts if part.area > self._max_area]
        part_area = math.sqrt(self._min_area * self._max_area) if oversized else 0
        due: Due = []
        for row in self._rows.follow(frame, oversized, frames, self._spot, part_area, self.travel.running_step):
            tracks = self._tracks_in(row.part)
            # A part that was seen by itself before it joined the row gets a verdict of its own.
            if not any(track.confirmed and math.dist(track.centre, self._spot) < track.size / 2 for track in tracks):
                due.append(replace(row.part, x_mm=self._spot_x_mm).placed(IN_A_ROW))
        for row in self._rows.rows:
            for track in self._tracks_in(row.part) if row.faults else ():
                if not track.confirmed:
                    track.in_row = track.done = True
        return due

    def _tracks_in(self, part: Part) -> list[Track]:
        tracked = self._tracked_boxes()
        _, of_smaller = overlaps(intersection(tracked, self._region), box_of(part.box)[None])
        return [track for track, share in zip(self._tracks, of_smaller[:, 0], strict=True) if share > INSIDE]

    def _due(self) -> Due:
        due: Due = []
        heading = self.travel.heading
        for track in self._pending():
            if decision := track.decide(self._spot, heading, self.travel.step, self._unseen_frames):
                track.done = True
                due.append(decision)
                self._hand_over_sightings(track, decision)
        return due

    def _hand_over_sightings(self, track: Track, decision: Sighting | Finding | None) -> None:
        if isinstance(decision, Sighting) and track.sightings:
            others = [sighting for sighting in reversed(track.sightings) if sighting.part is not decision.part]
            self._other_sightings[decision.part] = others
        track.sightings = ()

    def _drop_lost_tracks(self) -> Due:
        """Returns a fault for each part that vanished before its verdict."""
        vanished = [track for track in self._tracks if track.has_vanished]
        self._tracks = [track for track in self._tracks if not self._is_lost(track)]
        if not self._tracks:
            self._unseen_frames = 0
        return [track.located(MISSED) for track in vanished if not track.done and track.previous and track.is_a_part]

    def _is_lost(self, track: Track) -> bool:
        is_far = math.dist(track.centre.tolist(), self._middle) >= MAX_DISTANCE * self.travel.diagonal_px
        # What was too small for a part, and is gone, has joined the rest of one.
        was_a_piece = not track.confirmed and track.previous is not None and track.previous.part.area < self._min_area
        return is_far or track.has_vanished or (was_a_piece and track.missing.frames >= MIN_EVIDENCE_FRAMES)
