"""One view for the parts of every label, and the crops that each label's frames hold."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.crop import Crop, Cutter
from depthgate.models.geometry.measures import Limits
from depthgate.models.geometry.optics import CoarseGrid
from depthgate.models.geometry.parts import Part
from depthgate.models.geometry.pose import centred, rigid, sample
from depthgate.models.scenes.belt import Belt
from depthgate.models.view import View

from ...datasets.listing import Lazy
from ...gather import Example, LeftOut, gather
from ...options import Options
from ...progress import silent
from ...view import MAX_FRAMES, evenly, view_for
from ...view.limits import fit_limits
from ..copies import turned_copies

MAX_PICTURE_PX = 64  # a picture no larger than this is the part itself, and has no belt in it
# The smallest product is searched for among things this many times smaller than a usual part. It is this quantile of
# the frames' largest things, and the belt is told to expect parts of at most this many times its area.
SEARCH_FACTOR, SMALLEST_QUANTILE, PART_OVER_SMALLEST = 10, 0.05, 4
THUMBNAIL_SCALE, TEST_TURN_RAD = 1 / 4, 1.0  # for telling whether crops are aligned


def joint_view(frames_by_label: Mapping[str, Lazy[Frame]], empty: Sequence[Frame], options: Options) -> View:
    """Learned from the same number of frames of each label."""
    per_label = max(MAX_FRAMES // len(frames_by_label), 1)
    chosen = Lazy(read for frames in frames_by_label.values() for read in evenly(frames.readers, per_label))
    scene = options.scene or ("surface" if is_picture(chosen[0]) else None)
    view = view_for(chosen, empty, replace(options, scene=scene), mixed=True)
    if view.belt:
        return replace(view, scene=_for_the_smallest(view, view.belt, chosen))
    if view.scene.has_parts:
        return view
    # Any picture may be some label's. One that is black or all noise is for the check to turn away.
    return replace(view, health=replace(view.health, any_light=True, contrast=0))


def _for_the_smallest(view: View, belt: Belt, frames: Sequence[Frame]) -> Belt:
    """The belt ignores what is much smaller than a usual part, and must not ignore the smallest product."""
    sensitive = replace(belt, part_px=belt.part_px / SEARCH_FACTOR)
    areas = []
    for frame in frames:
        parts = sensitive.survey(view, view.coarse_grid(view.conformed(frame))).parts
        if parts and all(part.whole for part in parts):
            areas.append(max(part.area_px for part in parts))
    smallest = float(np.quantile(areas or [belt.part_px], SMALLEST_QUANTILE, method="higher"))
    return replace(belt, part_px=min(belt.part_px, PART_OVER_SMALLEST * smallest))


def is_picture(frame: Frame) -> bool:
    return frame.depth is None and max(frame.size) <= MAX_PICTURE_PX


def parts_of(view: View, frames: Sequence[Frame]) -> tuple[list[Example], list[LeftOut]]:
    """The parts in one label's frames, and the frames that are unfit to learn from."""
    if not view.scene.has_parts and is_picture(frames[0]):
        return [_picture(view, index, frame) for index, frame in enumerate(frames)], []
    gathered = gather(view, frames, silent)
    return gathered.examples, gathered.left_out


def _picture(view: View, index: int, frame: Frame) -> Example:
    """Pictures are not frames of a moving belt, so only copies of one file show the same part."""
    if why := view.mismatch(frame):
        raise InputError(f"{frame.origin}: unlike the other frames: {why}")
    [part] = view.scene.survey(view, CoarseGrid(None, None)).parts
    checksum = zlib.crc32(np.asarray(frame.colour).tobytes())
    return Example(index, frame.origin, part, view.crop(frame, part), same_as=checksum)


def copies_of(cutter: Cutter, crops: Sequence[Crop], room: int) -> Iterator[Crop]:
    """Whole rounds of copies, so far as they and the crops fit in `room`. Parts with no pose are turned freely.

    A template of several products may lay a part end for end, so every other round lies that way.
    """
    rounds = room // len(crops) - 1
    if rounds < 1:
        return
    if cutter.template:
        cutter = replace(cutter, template=replace(cutter.template, turns=_are_aligned(crops)))
    has_pose = cutter.template and cutter.template.turns
    for index, copy in enumerate(islice(turned_copies(cutter, crops), rounds * len(crops))):
        is_even_round = index // len(crops) % 2 == 0
        yield cutter.framed(_end_for_end(copy)) if has_pose and is_even_round else copy


def _end_for_end(crop: Crop) -> Crop:
    colour, shape = (None if picture is None else picture[::-1, ::-1].copy() for picture in (crop.colour, crop.shape))
    return replace(crop, colour=colour, shape=shape)


def _are_aligned(crops: Sequence[Crop]) -> bool:
    """Whether the crops differ from their mean by less than that does from itself, turned. Biscuits do not."""
    thumbnails = []
    for crop in crops:
        picture = np.asarray(crop.shape)[..., 0] if crop.colour is None else crop.colour
        thumbnails.append(cv2.resize(picture.astype(np.float32), None, fx=THUMBNAIL_SCALE, fy=THUMBNAIL_SCALE))
    mean = np.mean(thumbnails, axis=0)
    size = mean.shape[1], mean.shape[0]
    turned = sample(mean, np.linalg.inv(centred(*size)) @ rigid(TEST_TURN_RAD) @ centred(*size), size)
    return bool(np.mean((turned - mean) ** 2) > np.mean((np.array(thumbnails) - mean) ** 2))


def with_limits(view: View, parts_by_label: Sequence[Sequence[Part]]) -> View:
    """Gross limits that hold the parts of every label, and the spot where those lay."""
    if view.belt is None:
        return view
    by_label = [fit_limits([(part, {}) for part in parts]) for parts in parts_by_label]

    def span(measure: str) -> tuple[float, float]:
        least, most = zip(*(getattr(limits, measure) for limits in by_label), strict=True)
        return min(least), max(most)

    least_depth_share = min(limits.least_depth_share for limits in by_label)
    limits = Limits(span("area"), span("height_mm"), span("volume_mm3"), least_depth_share)
    return replace(view, limits=limits).seen_at([part for parts in parts_by_label for part in parts])
