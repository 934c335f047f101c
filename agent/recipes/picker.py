"""Which frames of a stream to keep, so that there is one for each part."""

from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from depthgate.calibration.view import fit_view
from depthgate.models.arrays import Array
from depthgate.models.camera.lens import Window
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.odometer import Stretches
from depthgate.models.inspector import nothing_whole
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding, Reason
from depthgate.models.view import Detections, View

from ..cameras.files import is_recording
from ..config import StationFile
from ..tracking.track import Sighting
from ..tracking.tracker import Due, Geometry, Tracker

LEARN_FROM = 12  # different pictures, after which a view is fitted
AT_REST_S = 0.4  # a part that was laid down by hand gives fewer, and then lies still for this long
MAX_HELD = 90  # frames, while there is no view to find parts with; they are gone through once there is
MAX_EMPTY = 40  # frames without parts that are kept
EXTRA_REPEATS = 10  # frames beyond two rounds of a looping file, before it is taken to have shown everything
THUMBNAIL_SIZE = (32, 24)
MIN_CHANGE = 0.15  # of the picture's median; noise and flicker change no spot of a thumbnail by more
DARK_LEVEL = 10  # is added to that median, so that a black picture's noise is no change
DEPTH_GAIN = 20  # a part is a small share of the distance to the belt

Pick = Sighting | str  # a part to keep, or why one was not


class SceneTraits(NamedTuple):
    """What a capture needs to know of a scene before it has a view of it."""

    parts_move: bool = True  # through the view, even when the station is triggered
    can_be_empty: bool = True
    needs_empty_frames: bool = False


TRAITS = {  # by the value of --scene
    "belt": SceneTraits(),
    "fixture": SceneTraits(parts_move=False, needs_empty_frames=True),
    "surface": SceneTraits(parts_move=False, can_be_empty=False),
}


@dataclass(frozen=True)
class SceneHints:
    """What is known before a capture."""

    scene: str | None  # as for --scene
    roi: Window | None
    view: View | None  # of the product's recipe, which is used if it finds the picture sound
    stills: bool  # each frame shows other parts
    free_running: bool
    live: bool
    frame_period_s: float

    @classmethod
    def of(cls, config: StationFile, recipe: Recipe | None, changes: dict[str, Any]) -> "SceneHints":
        """`changes` are to the options that the recipe was made with."""
        scene, roi, view = changes.get("scene"), changes.get("roi"), None
        if recipe:
            view = None if scene or roi else recipe.view
            scene = scene or recipe.view.scene.kind
            roi = roi or recipe.made.options["roi"]
        camera, free_running = config.camera, config.trigger.mode == "free"
        stills = isinstance(camera.source, Path) and not is_recording(camera.source) and not free_running
        return cls(scene, Window(*roi) if roi else None, view, stills, free_running, camera.live, camera.frame_period_s)

    @property
    def traits(self) -> SceneTraits:
        return TRAITS[self.scene or "belt"]

    @property
    def in_motion(self) -> bool:
        """Whether the frames show parts or material moving through the view."""
        return not self.stills and (self.free_running or self.traits.parts_move)


class Picker:
    """First it needs a view: the recipe's, or one that it fits to the first frames. Then it picks with that."""

    def __init__(self, hints: SceneHints, empty_frames: list[Frame]) -> None:
        self.frames_without_parts: list[Frame] = []
        self.why_no_view = ""
        self._hints = hints
        self._empty_frames = list(empty_frames)
        self._held: deque[tuple[Frame, int]] = deque(maxlen=MAX_HELD)
        self._distinct: deque[Frame] = deque(maxlen=2 * LEARN_FROM)
        self._new_pictures = 0  # since the last try at a view
        self._unchanged_s = 0.0
        self._selector: _Selector | None = None

    @property
    def exhausted(self) -> bool:
        """A file that loops has shown all that it has."""
        return self._selector is not None and self._selector.exhausted

    @property
    def travel_degrees(self) -> float | None:
        """As for --travel. None unless parts were seen to travel."""
        return self._selector.travel_degrees if self._selector else None

    def count_neighbours(self, frame: Frame) -> int:
        """How many other parts that travel through the view are in a part's frame. Each has a frame of its own too."""
        return self._selector.count_neighbours(frame) if self._selector else 0

    def add_frame(self, frame: Frame, dropped: int) -> list[Pick]:
        if self._selector:
            return self._selector.add_frame(frame, dropped)
        self._held.append((frame, dropped))
        view = self._hints.view
        if view and not view.detect(frame).trouble:
            return self._begin_picking(view)
        if not self._distinct or self._hints.stills or _differ(frame, self._distinct[-1]):
            self._distinct.append(frame)
            self._new_pictures += 1
            self._unchanged_s = 0.0
        else:
            self._unchanged_s += self._hints.frame_period_s
        has_come_to_rest = self._new_pictures > 0 and self._unchanged_s >= AT_REST_S
        return self._try_to_fit_view() if self._new_pictures >= LEARN_FROM or has_come_to_rest else []

    def finish(self) -> list[Pick]:
        picks = self._try_to_fit_view() if self._new_pictures and not self._selector else []
        return picks + (self._selector.finish() if self._selector else [])

    def _try_to_fit_view(self) -> list[Pick]:
        hints = self._hints
        self._new_pictures = 0
        if hints.traits.needs_empty_frames and not self._empty_frames:  # with nobody to ask, it must start empty
            first, _ = self._held[0]
            self._empty_frames = [frame for frame, _ in self._held if not _differ(frame, first)]
            self.frames_without_parts += self._empty_frames
        # Only a folder of stills is told from its frames: a live view of the empty belt would pass for a surface.
        scene = hints.scene or (None if hints.stills else "belt")
        try:
            view = fit_view(list(self._distinct), self._empty_frames, hints.roi, scene)
        except InputError as error:
            why = str(error).removeprefix(f"{self._distinct[0].origin}: ")
            is_news = why != self.why_no_view and len(self._distinct) > 1
            self.why_no_view = why
            return [why] if is_news else []
        middle = view.region.middle
        return self._begin_picking(replace(view, spot_px=middle))  # the first parts were seen only as they came in

    def _begin_picking(self, view: View) -> list[Pick]:
        self._selector = _Selector(view, self._hints, self.frames_without_parts)
        self.why_no_view = ""
        picks = [pick for frame, dropped in self._held for pick in self._selector.add_frame(frame, dropped)]
        self._held.clear()
        self._distinct.clear()
        return picks


class _Selector:
    """Picks moving parts as the station's `free` mode would, and otherwise each frame that shows something new."""

    def __init__(self, view: View, hints: SceneHints, frames_without_parts: list[Frame]) -> None:
        self._view = view
        self._from_file = hints.stills or not hints.live
        self._frames_without_parts = frames_without_parts
        self._gap_start = len(frames_without_parts)  # the index of the first that came since the last part
        self._gap_is_clean = True
        self._tracker = Tracker(Geometry.of(view), hints.frame_period_s) if hints.in_motion and view.limits else None
        self._stretches = Stretches(view.region) if hints.in_motion and not view.scene.has_parts else None
        self._seen: set[tuple[str, str]] = set()  # a file's frames, by origin and name
        self._repeats_in_a_row = 0
        self._last_frame: Frame | None = None
        self._was_moving = True

    @property
    def exhausted(self) -> bool:
        return self._repeats_in_a_row > 2 * len(self._seen) + EXTRA_REPEATS

    @property
    def travel_degrees(self) -> float | None:
        heading = self._tracker.travel.sure_heading if self._tracker else None
        return None if heading is None else self._view.degrees_on_plane(heading)

    def count_neighbours(self, frame: Frame) -> int:
        return max(len(self._view.detect(frame).parts) - 1, 0) if self._tracker else 0

    def add_frame(self, frame: Frame, dropped: int) -> list[Pick]:
        detections = self._view.detect(frame)
        if detections.trouble:
            if self._tracker:
                self._tracker.coast(detections.trouble, 1 + dropped)
            return [_in_words(detections.trouble)]
        is_empty = all(part.flaw and part.flaw[0] is Reason.PART_MISSING for part in detections.parts)
        self._collect_empty_frames(frame, is_empty, bool(detections.foreign))
        if self._tracker:
            return _tracked_picks(self._tracker.follow(frame, detections.parts, 1 + dropped))
        if self._shows_something_new(frame, dropped) and not is_empty:
            return self._whole_frame_picks(frame, detections)
        return []

    def finish(self) -> list[Pick]:
        return _tracked_picks(self._tracker.finish()) if self._tracker else []

    def _collect_empty_frames(self, frame: Frame, is_empty: bool, shows_foreign: bool) -> None:
        """Whatever they show is learned as belt. So none is kept of a gap between parts that held a foreign object."""
        if shows_foreign:
            del self._frames_without_parts[self._gap_start :]  # in which it came over the edge
            self._gap_is_clean = False
        elif not is_empty:
            self._gap_start = len(self._frames_without_parts)
            self._gap_is_clean = True
        elif self._gap_is_clean and len(self._frames_without_parts) < MAX_EMPTY:
            self._frames_without_parts.append(frame)

    def _shows_something_new(self, frame: Frame, dropped: int) -> bool:
        if self._stretches:
            return self._stretches.picks(frame, 1 + dropped)
        if self._from_file:  # which may loop
            is_new = (frame.origin, frame.name) not in self._seen
            self._seen.add((frame.origin, frame.name))
            self._repeats_in_a_row = 0 if is_new else self._repeats_in_a_row + 1
            return is_new
        is_moving = self._last_frame is None or _differ(frame, self._last_frame)
        has_come_to_rest = self._was_moving and not is_moving
        self._last_frame, self._was_moving = frame, is_moving
        return has_come_to_rest

    def _whole_frame_picks(self, frame: Frame, detections: Detections) -> list[Pick]:
        parts = [part for part in detections.parts if part.whole]
        if not parts:
            return [_in_words(nothing_whole(detections))]
        for part in parts:
            if part.flaw:
                return [part.flaw.detail]
        if self._view.scene.fixed_places:  # a fixture or a surface counts once for each frame
            parts = parts[:1]
        return [Sighting(frame, part) for part in parts]


def _tracked_picks(due: Due) -> list[Pick]:
    return [item if isinstance(item, Sighting) else _in_words(item) for item in due]


def _in_words(finding: Finding) -> str:
    return f"{finding.reason.name.lower().replace('_', ' ')}: {finding.detail}"


def _differ(frame: Frame, other: Frame) -> bool:
    """By more than noise and flicker, anywhere."""
    return frame.size != other.size or bool(np.abs(_thumbnail(frame) - _thumbnail(other)).max() > MIN_CHANGE)


def _thumbnail(frame: Frame) -> Array:
    image = np.asarray(frame.depth if frame.colour is None else frame.colour)[::4, ::4].astype(np.float32)
    small = cv2.resize(np.nan_to_num(image), THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    relative: Array = small / (np.median(small) + DARK_LEVEL)
    return relative * DEPTH_GAIN if frame.colour is None else relative
