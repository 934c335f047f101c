"""Collecting the crops of good parts from frames, and telling repeated frames of one part from different parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop
from depthgate.models.geometry.odometer import Stretches
from depthgate.models.geometry.parts import Part
from depthgate.models.inspector import nothing_whole
from depthgate.models.verdict import Reason
from depthgate.models.view import Detections, View

from .progress import Progress, counted
from .view import evenly

MIN_DISTINCT = 5  # parts, below which each frame has to stand in for one
ENOUGH_CROPS = 60  # with this many different parts, a second frame of one adds nothing
SENSOR_NOISE = 2.0  # grey levels by which the grain of two frames of one part differs, on average
NEARLY_WHOLE = 0.85  # of a usual part
MAX_CROPS = 300  # where frames show several, or else one a frame


@dataclass(frozen=True, eq=False)
class Example:
    frame: int  # its index among the good frames
    origin: str
    part: Part
    crop: Crop
    same_as: int = 0  # shared by the frames of one part


@dataclass(frozen=True, eq=False)
class LeftOut:
    origin: str
    why: str
    crop: Crop | None = None
    reason: Reason = Reason.ANOMALY


@dataclass(frozen=True, eq=False)
class Gathered:
    view: View
    examples: list[Example]
    left_out: list[LeftOut]  # what the view would have stopped
    sound_frames: int  # that showed a sound part
    without_part: int  # frames that rightly showed none: the belt is empty, or a part is coming into view


def gather(view: View, frames: Sequence[Frame], progress: Progress) -> Gathered:
    """The whole parts in these frames, and the frames that are unfit to learn from."""
    examples, left_out, partless = [], [], []
    stretches = Stretches(view.region) if view.step_mm and not view.scene.has_parts else None
    for index, frame in enumerate(counted(frames, "Finding parts", progress)):
        frame = view.conformed(frame)
        if why := view.mismatch(frame):
            raise InputError(f"{frame.origin}: unlike the other frames: {why}")
        if stretches and not stretches.picks(frame):  # the same material again would not be unseen
            continue
        detections = view.detect(frame)
        whole = [part for part in detections.parts if part.whole]
        for part in (*whole, *detections.foreign):
            if part.flaw:
                left_out.append(LeftOut(frame.origin, part.flaw.detail, reason=part.flaw.reason))
            else:
                examples.append(Example(index, frame.origin, part, view.crop(frame, part)))
        if trouble := detections.trouble:
            left_out.append(LeftOut(frame.origin, trouble.detail, reason=trouble.reason))
        elif not (whole or detections.foreign):
            partless.append((frame.origin, detections))
    if not examples:
        raise InputError(f"{frames[0].origin}: {(detections.trouble or nothing_whole(detections)).detail}")
    missed = _missed(view, partless)
    sound_frames = len({example.frame for example in examples})
    chosen = _chosen(examples, view, len(frames))
    return Gathered(view, chosen, left_out + missed, sound_frames, len(partless) - len(missed))


def asked_for(example: Example, names: Sequence[str]) -> bool:
    return is_named(example.origin, names)


def is_named(origin: str, names: Sequence[str]) -> bool:
    """Whether one of the names is the frame's stem, the end of its path, or `all`."""
    path = PurePath(origin)
    endings = (PurePath(name).parts for name in names)
    return path.stem in names or "all" in names or any(path.parts[-len(ending) :] == ending for ending in endings)


def _missed(view: View, partless: Sequence[tuple[str, Detections]]) -> list[LeftOut]:
    """Those of the frames without a whole part in which the view should have found one."""
    if view.belt is None or view.step_mm:
        return []
    largest_px = [max((part.area_px for part in found.parts), default=0) for _, found in partless]
    shares = np.array(largest_px) / view.belt.part_px
    if np.sum((shares > 0) & (shares < NEARLY_WHOLE)) > np.sum(shares >= NEARLY_WHOLE):  # parts travel through
        return []
    faults = [(origin, nothing_whole(found)) for origin, found in partless]
    may_be_empty = view.belt.mark_limits is None
    return [
        LeftOut(origin, fault.detail, reason=fault.reason)
        for origin, fault in faults
        if fault.reason is Reason.PART_CUT_OFF or not may_be_empty
    ]


def _chosen(examples: list[Example], view: View, frames: int) -> list[Example]:
    """The tiles of a frame share one verdict, so they count as one part, and the first stands for them all."""
    tiles = view.tiles
    kept = _thinned(_identified(examples[::tiles]), view)
    if tiles == 1:
        return evenly(kept, max(MAX_CROPS, frames))
    part_of = {one.frame: one.same_as for one in evenly(kept, MAX_CROPS // tiles)}
    return [replace(one, same_as=part_of[one.frame]) for one in examples if one.frame in part_of]


def _identified(examples: list[Example]) -> list[Example]:
    """Two crops show one part if they look the same, and it lay still or moved on as a belt moves."""
    looks = np.array([_look(example.crop) for example in examples])
    grains = np.array([_grain(example.crop) for example in examples])
    places = np.array([_place(example) for example in examples])
    turns = np.array([example.crop.turn for example in examples])
    frames = np.array([example.frame for example in examples])
    same_as = np.arange(len(examples))
    for index, place in enumerate(places):
        size, crowded = examples[index].part.area_px ** 0.5, np.sum(frames == frames[index]) > 1
        near = 0.1 if examples[index].part.nest else 1.5 + size / 100  # a nest holds every part nearly alike
        level = (turns[:index] @ turns[index] > 0.999) | (turns[:index] @ turns[index] < -0.999)
        still = level & (np.hypot(*(places[:index] - place).T) < near)
        still[still] = _differences(looks[:index][still], looks[index]) < 5
        still[still] = np.abs(grains[:index][still] - grains[index]).mean(1) < SENSOR_NOISE
        linked = [index, *np.flatnonzero(still).tolist()]
        for last in np.flatnonzero(level & (frames[:index] == frames[index] - 1)):
            before = level & (frames[:index] == frames[index] - 2)
            steady = np.flatnonzero(before & (np.hypot(*(places[:index] - 2 * places[last] + place).T) < 2 * near))
            if len(steady) and 2 * near < np.hypot(*(places[last] - place)) < (size if crowded else np.inf):
                linked += [int(last), int(steady[0])]
        same_as[np.isin(same_as, same_as[linked])] = same_as[linked].min()
    return [replace(example, same_as=int(first)) for example, first in zip(examples, same_as, strict=True)]


def _place(example: Example) -> Array:
    if example.part.nest:  # the nest is fixed, and only the crop follows its part
        return example.crop.to_frame[:2, 2]
    return np.array([example.part.x_px, example.part.y_px])


def _look(crop: Crop) -> Array:
    """Small enough that sensor noise averages out, and in grey levels whatever the exposure."""
    picture = crop.colour if crop.colour is not None else np.asarray(crop.shape)[..., 0]
    small = cv2.resize(picture.astype(np.float32), (20, 20), interpolation=cv2.INTER_AREA).ravel()
    return np.asarray(small * 100 / (np.abs(small).mean() + 1e-3))


def _grain(crop: Crop) -> Array:
    """The fine texture, in grey levels. Two pieces of one material look alike in all but this."""
    if crop.colour is None:
        return np.zeros(1, np.float32)
    grey = cv2.cvtColor(crop.colour, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray((cv2.blur(grey, (3, 3)) - cv2.blur(grey, (15, 15)))[::3, ::3].ravel())


def _differences(looks: Array, look: Array) -> Array:
    return np.quantile(np.abs(looks - look), 0.99, axis=1) if len(looks) else np.zeros(0)


def _thinned(examples: list[Example], view: View) -> list[Example]:
    """Of each part, the frames nearest to where parts are inspected."""
    by_part: dict[int, list[Example]] = {}
    for example in examples:
        by_part.setdefault(example.same_as, []).append(example)
    each = -(-ENOUGH_CROPS // len(by_part))

    def off_spot(example: Example) -> float:
        return float(np.hypot(example.part.x_px - view.spot_px[0], example.part.y_px - view.spot_px[1]))

    return [example for own in by_part.values() for example in sorted(own, key=off_spot)[:each]]
