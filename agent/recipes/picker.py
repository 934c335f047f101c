"""Which frames of a stream to keep, so that there is one for each part."""

from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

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

from ..cameras import is_recording
from ..cameras.made_for import LIVE
from ..config import StationFile
from ..tracking.track import Sighting
from ..tracking.tracker import Tracker

LEARN_FROM = 12  # different pictures
HELD_FRAMES = 90  # while there is no view to find parts with; they are gone through once there is
MAX_BARE = 40

Pick = Sighting | str  # a part to keep, or why one was not


@dataclass(frozen=True)
class Look:
    """What is known beforehand."""

    scene: str | None = None
    roi: Window | None = None
    view: View | None = None  # of the product's recipe, which serves for as long as it sees a sound picture
    stills: bool = False  # each frame shows other parts
    follows: bool = True  # parts move through the view

    @classmethod
    def of(cls, config: StationFile, recipe: Recipe | None, changes: dict[str, Any]) -> "Look":
        scene = changes.get("scene") or (recipe.view.scene.kind if recipe else None)
        roi = changes.get("roi") or (recipe and recipe.made.options["roi"])
        view = recipe.view if recipe and not changes.keys() & {"scene", "roi"} else None
        source, free = config.camera.source, config.trigger.mode == "free"
        stills = isinstance(source, Path) and not is_recording(source) and not free
        return cls(scene, Window(*roi) if roi else None, view, stills, free or scene in (None, "belt"))


class Picker:
    def __init__(self, look: Look, empty: list[Frame]) -> None:
        self.bare: list[Frame] = []  # frames that happened to show no part
        self.why_not = ""
        self._look, self._empty = look, list(empty)
        self._held: deque[tuple[Frame, int]] = deque(maxlen=HELD_FRAMES)
        self._different: deque[Frame] = deque(maxlen=2 * LEARN_FROM)
        self._news = self._unchanged = 0  # pictures since the last try at a view, and frames since the last of them
        self._follow: _Follower | None = None

    def see(self, frame: Frame, dropped: int) -> list[Pick]:
        if self._follow:
            return self._follow.see(frame, dropped)
        self._held.append((frame, dropped))
        if (view := self._look.view) and not view.detect(frame).trouble:
            return self._begin(view)
        self._unchanged += 1
        if not self._different or self._look.stills or differ(frame, self._different[-1]):
            self._different.append(frame)
            self._news, self._unchanged = self._news + 1, 0
        # A part that was laid down by hand gives few pictures, and then lies still.
        return self._learn() if self._news >= LEARN_FROM or (self._news and self._unchanged >= LEARN_FROM) else []

    @property
    def exhausted(self) -> bool:
        """A file that loops has shown all that it has."""
        return self._follow is not None and self._follow.exhausted

    def finish(self) -> list[Pick]:
        picks = self._learn() if self._news and not self._follow else []
        return picks + (self._follow.finish() if self._follow else [])

    def _learn(self) -> list[Pick]:
        look, self._news = self._look, 0
        if look.scene == "fixture" and not self._empty:  # with nobody to ask, it is taken to start empty
            self._empty = [frame for frame, _ in self._held if not differ(frame, self._held[0][0])]
            self.bare += self._empty
        # Only a folder of stills is told from its frames: a live view of the empty belt would pass for a surface.
        kind = look.scene or (None if look.stills else "belt")
        try:
            view = fit_view(list(self._different), self._empty, look.roi, kind)
        except InputError as error:
            why, self.why_not = self.why_not, str(error).rpartition(": ")[2] if kind == "belt" else str(error)
            return [self.why_not] * (why != self.why_not and len(self._different) > 1)
        middle = view.region.x + view.region.width / 2, view.region.y + view.region.height / 2
        return self._begin(replace(view, spot_px=middle))  # the first parts were seen only as they came in

    def _begin(self, view: View) -> list[Pick]:
        self._follow, self.why_not = _Follower(view, self._look, self.bare), ""
        held, self._held, self._different = self._held, deque(), deque()
        return [pick for frame, dropped in held for pick in self._follow.see(frame, dropped)]


class _Follower:
    def __init__(self, view: View, look: Look, bare: list[Frame]) -> None:
        self._view, self._bare, self._stills = view, bare, look.stills
        moving = look.follows and not look.stills
        self._tracker = Tracker(view.region, view.spot_px, view.limits.area) if moving and view.limits else None
        self._stretches = Stretches(view.region) if moving and view.scene.kind == "surface" else None
        self._seen: set[int] = set()
        self._repeats = 0  # in a row
        self._before: Frame | None = None
        self._changed = True

    @property
    def exhausted(self) -> bool:
        return self._repeats > 2 * len(self._seen) + 10

    def see(self, frame: Frame, dropped: int) -> list[Pick]:
        detections = self._view.detect(frame)
        missing = all(part.flaw and part.flaw[0] is Reason.PART_MISSING for part in detections.parts)
        if missing and not detections.trouble and len(self._bare) < MAX_BARE:
            self._bare.append(frame)
        if detections.trouble:
            if self._tracker:
                self._tracker.coast(detections.trouble, 1 + dropped)
            return [_in_words(detections.trouble)]
        if self._tracker:
            return [_pick(due) for due in self._tracker.follow(frame, detections.parts, 1 + dropped)]
        return _picks(frame, detections) if self._is_new(frame, dropped) and not missing else []

    def finish(self) -> list[Pick]:
        return [_pick(due) for due in self._tracker.finish()] if self._tracker else []

    def _is_new(self, frame: Frame, dropped: int) -> bool:
        if self._stretches:
            return self._stretches.picks(frame, 1 + dropped)
        if self._stills or not frame.origin.startswith(LIVE):  # a file that loops shows its frames again
            known = len(self._seen)
            self._seen.add(hash((frame.origin, frame.name)))
            self._repeats = 0 if len(self._seen) > known else self._repeats + 1
            return not self._repeats
        # Once something has moved, and has come to rest again.
        moves, self._before = self._before is None or differ(frame, self._before), frame
        new, self._changed = self._changed and not moves, moves
        return new


def _picks(frame: Frame, detections: Detections) -> list[Pick]:
    """A fixture or a surface counts once a frame."""
    if not (whole := [part for part in detections.parts if part.whole]):
        return [_in_words(nothing_whole(detections))]
    if flaws := [part.flaw[1] for part in whole if part.flaw]:
        return [flaws[0]]
    return [Sighting(frame, part) for part in (whole if whole[0].hull is not None and not whole[0].nest else whole[:1])]


def _pick(due: Sighting | Finding) -> Pick:
    return due if isinstance(due, Sighting) else _in_words(due)


def _in_words(finding: Finding) -> str:
    return f"{finding.reason.name.lower().replace('_', ' ')}: {finding.detail}"


def differ(one: Frame, other: Frame) -> bool:
    """By more than noise and flicker, anywhere."""
    return one.size != other.size or bool(np.abs(_thumbnail(one) - _thumbnail(other)).max() > 0.15)


def _thumbnail(frame: Frame) -> Array:
    image = np.asarray(frame.depth if frame.colour is None else frame.colour)[::4, ::4].astype(np.float32)
    small = cv2.resize(np.nan_to_num(image), (32, 24), interpolation=cv2.INTER_AREA)
    relative: Array = small / (np.median(small) + 10)
    return relative * 20 if frame.colour is None else relative  # a part is a small share of the distance to the belt
