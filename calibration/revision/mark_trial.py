"""The same made marks, put through the recipe in use and through a revision."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import cv2
import numpy as np

from depthgate.models.camera.lens import Window
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.view import View

from ..marks import TRIES, Mark, marked_frames, marks_for
from ..taught import frame_of
from ..view import evenly
from .same_weights import has_same_weights, seeing_as

# Besides the local marks, a whole part is made taller and lower, by these shares of its height.
HEIGHT_SIGNS = {"gain in height": 1, "loss of height": -1}
HEIGHT_SHARES = (0.1, 0.2)
SAMPLE_FRAMES = 4  # of a recipe's frames, and as many of its newest lot; any one may be a chance reject
MAX_OTHER_FRAMES = 30  # that are looked through, when the recipes carry too few of their own
# Two fits on like parts score one mark up to this many times apart. Within it, they are equally keen.
REFIT_NOISE = 1.25
PLAINLY_STOPPED = 1.5  # times the threshold

Severities = dict[Mark, float]  # the median over each mark's tries; over 1 where it is stopped


@dataclass(frozen=True)
class MarkTrial:
    old: Severities
    new: Severities
    unit: str
    noise: float  # a fall in severity by up to this factor is no loss

    @property
    def newly_passed(self) -> list[Mark]:
        return [mark for mark in self.old if self.old[mark] > 1 >= self.new[mark]]

    @property
    def lost(self) -> list[Mark]:
        return [mark for mark in self.newly_passed if self.old[mark] > self.noise * self.new[mark]]

    def lost_in_words(self) -> list[str]:
        """The largest of each kind."""
        sizes = {mark.kind: mark.size for mark in sorted(self.lost)}
        return [f"a {kind} of {size:g} {self.unit}" for kind, size in sizes.items()]


@dataclass(frozen=True)
class SortedFrames:
    """Frames of good parts, by which of two recipes pass them. On a part that is stopped, a mark shows nothing."""

    both: list[Frame]
    only_old: list[Frame]
    only_new: list[Frame]

    @classmethod
    def of(cls, old: Inspector, new: Inspector, others: Iterable[Frame]) -> "SortedFrames":
        """The recipes' own frames come first. `others` are read only as far as they are needed."""
        found = cls([], [], [])
        taught = {frame.name: frame for frame in (*_taught_sample(old.recipe), *_taught_sample(new.recipe))}
        for number, frame in enumerate(chain(taught.values(), islice(others, MAX_OTHER_FRAMES))):
            if number >= len(taught) and len(found.both) >= TRIES:
                break
            passes_old, passes_new = (_severity(inspector, frame) <= 1 for inspector in (old, new))
            if passes_old:
                (found.both if passes_new else found.only_old).append(frame)
            elif passes_new:
                found.only_new.append(frame)
        return found


def try_marks(old: Inspector, new: Inspector, frames: SortedFrames) -> MarkTrial | None:
    """On the same frames where that can be done, and also on those of a lot that only the new recipe passes.

    None if the frames do not show what one of the two can see.
    """
    old_view, new_view = old.recipe.view, new.recipe.view
    marks = marks_for(old_view) + _height_marks(old_view)
    if frames.both:
        by_old, *by_new = _severities([old, new], old_view, frames.both, marks)
    elif frames.only_old and has_same_weights(old.recipe, new.recipe):  # the camera has changed
        by_old, *by_new = _severities([old, seeing_as(new, old_view)], old_view, frames.only_old, marks)
    elif frames.only_old:
        by_old, *by_new = _severities([old], old_view, frames.only_old, marks)
    else:
        return None
    is_another_lot = len(frames.only_new) >= (1 if not frames.both else TRIES)  # and no chance reject
    if is_another_lot and (old_view.uses_colour, old_view.uses_depth) == (new_view.uses_colour, new_view.uses_depth):
        [on_new_lot] = _severities([new], new_view, frames.only_new, marks)
        by_new.append(_allowing_one_size(on_new_lot, by_old))
    if not by_new:
        return None
    weakest = {mark: min(severities[mark] for severities in by_new) for mark in marks}
    noise = 1.0 if frames.both and _only_raises_thresholds(old.recipe, new.recipe) else REFIT_NOISE
    return MarkTrial(by_old, weakest, "mm" if old_view.uses_depth else "pixels", noise)


def _allowing_one_size(new: Severities, old: Severities) -> Severities:
    """On other frames a local mark lands in other places, which changes its score as much as one step in size does."""
    allowed = dict(new)
    for kind in {mark.kind for mark in old} - HEIGHT_SIGNS.keys():
        if stopped := [mark for mark in old if mark.kind == kind and old[mark] > 1]:
            allowed[min(stopped)] = max(new[min(stopped)], old[min(stopped)])
    return allowed


def _only_raises_thresholds(old: Recipe, new: Recipe) -> bool:
    """Then nothing is left to chance, and any allowance could be used again and again."""
    pairs = zip(old.checks, new.checks, strict=False)
    return any(after.threshold > before.threshold for before, after in pairs) and has_same_weights(old, new)


def _taught_sample(recipe: Recipe) -> list[Frame]:
    """Some of all its frames, and some of its newest lot."""
    frames = recipe.taught.frames
    newest = [taught for taught in frames if taught.lot == frames[-1].lot]
    sample = {taught.digest: taught for taught in (*evenly(frames, SAMPLE_FRAMES), *evenly(newest, SAMPLE_FRAMES))}
    return [frame_of(recipe, taught) for taught in sample.values()]


def _severities(
    inspectors: Sequence[Inspector], view: View, frames: Sequence[Frame], marks: Sequence[Mark]
) -> list[Severities]:
    """For each inspector. Sizes rise until it stops a kind plainly; its larger marks then count as stopped."""
    parts = []
    for number, frame in enumerate(evenly(frames, TRIES)):
        whole = [part for part in view.detect(frame).parts if part.whole]
        parts.append((frame, whole[number % len(whole)]))
    severities = [dict.fromkeys(marks, math.inf) for _ in inspectors]
    settled_kinds: list[set[str]] = [set() for _ in inspectors]
    untried = sorted(marks, key=lambda mark: mark.size)
    while untried:
        smallest_of_kind = {mark.kind: mark for mark in reversed(untried)}
        marked: dict[Mark, list[Frame]] = {mark: [] for mark in smallest_of_kind.values()}
        for mark, frame in _with_marks(view, parts, list(marked)):
            marked[mark].append(frame)
        for inspector, found, settled in zip(inspectors, severities, settled_kinds, strict=True):
            for mark in (mark for mark in marked if mark.kind not in settled):
                found[mark] = float(np.median([_severity(inspector, frame) for frame in marked[mark]]))
                if found[mark] > PLAINLY_STOPPED:
                    settled.add(mark.kind)
        settled_by_all = set.intersection(*settled_kinds)
        untried = [mark for mark in untried if mark not in marked and mark.kind not in settled_by_all]
    return severities


def _with_marks(view: View, parts: Sequence[tuple[Frame, Part]], marks: Sequence[Mark]) -> Iterator[tuple[Mark, Frame]]:
    if local := [mark for mark in marks if mark.kind not in HEIGHT_SIGNS]:
        yield from ((marked.mark, marked.frame) for marked in marked_frames(view, parts, local))
    for mark in marks:
        if mark.kind in HEIGHT_SIGNS:
            share = HEIGHT_SIGNS[mark.kind] * mark.size / view.cutter.top_mm
            yield from ((mark, _taller(view, frame, part, share)) for frame, part in parts)


def _height_marks(view: View) -> list[Mark]:
    if not (view.uses_depth and view.scene.has_parts):
        return []
    return [Mark(kind, float(f"{share * view.cutter.top_mm:.2g}")) for kind in HEIGHT_SIGNS for share in HEIGHT_SHARES]


def _taller(view: View, frame: Frame, part: Part, share: float) -> Frame:
    """With the part stretched upwards by this share of its height, which may be negative."""
    whole_frame = Window(0, 0, *frame.size)
    to_frame = view.crop(frame, part).to_frame[:2]
    on_part = cv2.warpAffine(view.cutter.outline.view(np.uint8), to_frame, frame.size, flags=cv2.INTER_NEAREST)
    rise_mm = share * np.nan_to_num(view.height_mm(frame, whole_frame)) * on_part
    depth_mm = (frame.depth_mm(whole_frame) - rise_mm).astype(np.float32)
    return replace(frame, depth=depth_mm, depth_unit_mm=1.0, rig=None)


def _severity(inspector: Inspector, frame: Frame) -> float:
    findings = inspector.without_label().inspect(frame)
    scored = [finding for finding in findings if finding.worst or not finding.passed]  # not a fixture's sound whole
    return max((finding.severity for finding in scored), default=math.inf)
