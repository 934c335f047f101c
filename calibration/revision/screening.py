"""Putting parts that are said to be good through the recipe in use, before anything is learned from them.

A lot may differ from the taught parts as a whole: in colour, in size or in finish. A part that differs in one place,
or in a way that only some of its lot do, is left out unless a person accepts it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop
from depthgate.models.geometry.parts import Part
from depthgate.models.inspector import Inspector
from depthgate.models.verdict import Finding, Reason, Verdict
from depthgate.models.view import View

from ..datasets.listing import Lazy, mapped
from ..gather import is_named
from ..progress import Progress, counted, silent
from ..view import evenly
from .compare import Known
from .mark_trial import REFIT_NOISE

SAMPLE_FRAMES = 20  # tell what the lot as a whole is like
# A map's peak over its median. On rendered lots, a change of colour or finish gave up to 3.1, and defects 7 or more.
LOCAL_CONTRAST = 3.5
MAX_UNSHIFTED_SHARE = 0.1  # of a shifted lot may still be as the taught parts were: the last of the old batch
MAX_NAMED = 20


@dataclass(frozen=True, eq=False)
class Suspect:
    """A frame that is not learned from unless a person accepts it."""

    index: int  # in the lot
    origin: str
    why: str
    finding: Finding | None = None
    local_peak: float = 0.0  # of a local defect, as a multiple of the threshold


@dataclass(frozen=True, eq=False)
class Screening:
    frames: Sequence[Frame]
    view: View | None = None  # that found the parts; None for a new product, which has no recipe to screen with
    suspects: tuple[Suspect, ...] = ()
    shifted: tuple[int, ...] = ()  # frames that the recipe stops only for what the whole lot shares
    partless: tuple[int, ...] = ()
    accepted: tuple[Suspect, ...] = ()

    @property
    def good(self) -> Sequence[Frame]:
        left_out = {suspect.index for suspect in self.suspects}
        return self._at([index for index in range(len(self.frames)) if index not in left_out])

    @property
    def good_count(self) -> int:
        """Of the frames that show a part."""
        return len(self.frames) - len(self.suspects) - len(self.partless)

    @property
    def vouched_origins(self) -> tuple[str, ...]:
        """Of the good frames that look odd to the recipe in use. No fit may leave them out for that."""
        frames = self._at([*self.shifted, *(suspect.index for suspect in self.accepted)])
        return tuple(frame.origin for frame in frames)

    def accepting(self, names: Sequence[str]) -> "Screening":
        """A name is a frame's, the end of its path, or `all`."""
        frame_names = {suspect: self.frames[suspect.index].name for suspect in self.suspects if names}
        accepted: set[Suspect] = set()
        for name in names:
            named = {suspect for suspect in self.suspects if is_named(suspect.origin, [name])}
            named |= {suspect for suspect in self.suspects if frame_names[suspect] == name}
            if not named and name != "all":
                raise InputError(f"--accept {name}: no frame of that name was left out")
            accepted |= named
        suspects = tuple(suspect for suspect in self.suspects if suspect not in accepted)
        newly_accepted = tuple(suspect for suspect in self.suspects if suspect in accepted)
        return replace(self, suspects=suspects, accepted=self.accepted + newly_accepted)

    def known_bad(self) -> list[Known]:
        """The frames that were left out for a clear local defect. A revision must still stop them."""
        clear = [suspect for suspect in self.suspects if suspect.local_peak > REFIT_NOISE]
        return [
            Known(f"frame {self.frames[suspect.index].name}", False, self._at([suspect.index])) for suspect in clear
        ]

    def in_words(self) -> list[str]:
        lines = [f"Left out {suspect.origin}: {suspect.why}." for suspect in self.suspects[:MAX_NAMED]]
        if len(self.suspects) > MAX_NAMED:
            lines.append(f"Left out {len(self.suspects) - MAX_NAMED} more.")
        if self.shifted:
            lines.append(
                f"The recipe in use stops {len(self.shifted)} of the parts only for what the whole lot shares."
            )
        return lines

    def _at(self, indices: Sequence[int]) -> Sequence[Frame]:
        return Lazy(partial(self.frames.__getitem__, index) for index in indices)


def screen(inspector: Inspector, frames: Sequence[Frame], progress: Progress = silent) -> Screening:
    inspector = inspector.without_label()
    frames = mapped(inspector.recipe.conformed, frames)  # as the recipe holds those that it was taught from
    shift = _LotShift.of(inspector.recipe.view, frames)
    suspects: dict[int, Suspect] = {}
    judged: list[_JudgedPart] = []
    partless = []
    for index, frame in enumerate(counted(frames, "Checking the new parts", progress)):
        detections = inspector.detect(frame)
        parts = [part for part in detections.parts if part.whole]
        if detections.trouble:
            suspects[index] = Suspect(index, frame.origin, detections.trouble.detail, detections.trouble)
        elif not parts:
            partless.append(index)
        for part, finding in zip(parts, inspector.judge(frame, parts), strict=True):
            judged.append(_judged(inspector, shift, index, frame, part, finding))

    usual_maps = _median_maps(judged)
    for part_judged in judged:
        if suspect := part_judged.suspect(usual_maps):
            suspects.setdefault(suspect.index, suspect)
    stopped = [part_judged for part_judged in judged if not part_judged.finding.passed]
    unshifted = sum(part_judged.is_unshifted(usual_maps) for part_judged in judged)
    if unshifted > MAX_UNSHIFTED_SHARE * len(judged):  # two kinds of part, of which one is the taught kind
        for part_judged in stopped:
            why = f"{part_judged.finding.detail}, and {unshifted} parts of its lot are not like that"
            suspects.setdefault(part_judged.index, part_judged.left_out(why))
    if 2 * len(suspects) > len(frames) - len(partless):  # the rest are more likely bad ones that it misses than good
        for part_judged in judged:
            why = "most parts of this lot are stopped, so this one may be bad too"
            suspects.setdefault(part_judged.index, part_judged.left_out(why))
    shifted = {part_judged.index for part_judged in stopped} - set(suspects)
    in_order = tuple(suspects[index] for index in sorted(suspects))
    return Screening(frames, inspector.recipe.view, in_order, tuple(sorted(shifted)), tuple(partless))


@dataclass(frozen=True, eq=False)
class _LotShift:
    """How the middle part of a lot differs from the taught ones."""

    view: View  # with its limits moved to the lot
    colour_gain: Array | None  # for each channel, which brings the lot back to the taught colour

    @classmethod
    def of(cls, view: View, frames: Sequence[Frame]) -> "_LotShift":
        crops = []
        for frame in evenly(frames, SAMPLE_FRAMES):
            crops += [view.crop(frame, part) for part in view.detect(frame).parts if part.whole and not part.flaw]
        return cls(_with_limits_around(view, crops), _colour_gain(view, crops))


def _with_limits_around(view: View, crops: Sequence[Crop]) -> View:
    if view.limits is None:
        return view
    moved = dict(view.limits.measures)
    for name, (least, most) in view.limits.measures.items():
        values = [crop.measures[name] for crop in crops if name in crop.measures]
        if values and name != "contrast":  # a lot that lacks its chips or print has not merely shifted
            middle, reach = float(np.median(values)), math.sqrt(most / least)
            moved[name] = middle / reach, middle * reach
    return replace(view, limits=replace(view.limits, measures=moved))


def _colour_gain(view: View, crops: Sequence[Crop]) -> Array | None:
    usual, outline = view.cutter.usual_colour, view.cutter.outline
    if usual is None or not crops:
        return None
    gains = [np.median((usual[outline] + 1.0) / (np.asarray(crop.colour)[outline] + 1.0), axis=0) for crop in crops]
    return np.asarray(np.median(gains, axis=0))


@dataclass(frozen=True, eq=False)
class _JudgedPart:
    index: int  # of its frame
    origin: str
    finding: Finding
    flaw: str | None = None  # what stops it under limits that are moved to its lot
    map: Array | None = None  # in multiples of the threshold, and without what the lot's colour explains
    is_over_threshold: bool = False  # in the lot's colour and in the taught one

    def is_unshifted(self, usual_maps: dict[tuple[int, ...], Array]) -> bool:
        """Whether it passes as the taught parts do, and is unlike the middle part of its lot."""
        if not self.finding.passed or self.map is None:
            return False
        return self.flaw is not None or bool((usual_maps[self.map.shape] - self.map).max() > 1)

    def left_out(self, why: str, local_peak: float = 0.0) -> Suspect:
        return Suspect(self.index, self.origin, why, self.finding, local_peak)

    def suspect(self, usual_maps: dict[tuple[int, ...], Array]) -> Suspect | None:
        if self.finding.passed:
            return None
        if self.is_over_threshold and self.map is not None:
            peak = float(self.map.max())
            stands_out = peak > LOCAL_CONTRAST * np.median(self.map[self.map > 0])
            if stands_out or (self.map - usual_maps[self.map.shape]).max() > 1:
                place = "in one place" if stands_out else "unlike the rest of its lot"
                return self.left_out(f"it scores {peak:.1f} times the threshold, {place}", peak)
        return self.left_out(self.flaw) if self.flaw else None


def _judged(
    inspector: Inspector, shift: _LotShift, index: int, frame: Frame, part: Part, finding: Finding
) -> _JudgedPart:
    # A drawing's tolerance holds for every lot.
    if finding.verdict is Verdict.FAULT or finding.reason is Reason.OUT_OF_TOLERANCE or finding.map is None:
        return _JudgedPart(index, frame.origin, finding, None if finding.passed else finding.detail)
    findings = [finding]
    if not finding.passed and shift.colour_gain is not None and frame.colour is not None:
        corrected = replace(frame, colour=cv2.transform(frame.colour, np.diag(shift.colour_gain)))
        findings += [again for again in inspector.judge(corrected, [part]) if again.map]
    # A new colour may spare the print or an insert, so each place counts in the colour that suits it better.
    maps = list(map(_relative_map, findings))
    lowest = np.min([values for values in maps if values.shape == maps[0].shape], axis=0)
    is_over = lowest.max() > 1 and all(seen.worst and seen.worst.share > 1 for seen in findings)
    flaw = shift.view.flaw(part, shift.view.crop(frame, part))
    return _JudgedPart(index, frame.origin, finding, flaw.detail if flaw else None, lowest, is_over)


def _relative_map(finding: Finding) -> Array:
    assert finding.map
    assert finding.worst
    return finding.map.values / finding.worst.threshold


def _median_maps(judged: Sequence[_JudgedPart]) -> dict[tuple[int, ...], Array]:
    """By shape, as each check draws on a grid of its own."""
    by_shape: dict[tuple[int, ...], list[Array]] = {}
    for part_judged in judged:
        if part_judged.map is not None:
            by_shape.setdefault(part_judged.map.shape, []).append(part_judged.map)
    return {shape: np.median(maps, axis=0) for shape, maps in by_shape.items()}
