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

SMALL_PX = 64  # a picture no larger than this is the part itself, and has no belt in it
MAX_PICTURES, MAX_CAMERA_FRAMES = 6000, 1500  # that are read, of all labels together
MIN_EACH, MAX_EACH = 30, 600  # of one label


def joint_view(frames: Mapping[str, Lazy[Frame]], empty: Sequence[Frame], options: Options) -> View:
    """Learned from the same number of frames of each label."""
    each = max(MAX_FRAMES // len(frames), 1)
    some = Lazy(read for own in frames.values() for read in evenly(own.readers, each))
    kind = options.scene or ("surface" if is_picture(some[0]) else None)
    view = view_for(some, empty, replace(options, scene=kind), mixed=True)
    if view.belt:
        return replace(view, scene=_for_the_smallest(view, view.belt, some))
    if view.scene.kind != "surface":
        return view
    # Any picture may be some label's. One that is black or all noise is for the check to turn away.
    return replace(view, health=replace(view.health, any_light=True, contrast=0))


def _for_the_smallest(view: View, belt: Belt, frames: Sequence[Frame]) -> Belt:
    """A tenth of a usual part is a crumb, and the smallest product must not be taken for one."""
    keen = replace(belt, part_px=belt.part_px / 10)
    sights = (keen.survey(view, view.coarse_grid(frame)).parts for frame in frames)
    areas = [max(part.area_px for part in parts) for parts in sights if parts and all(part.whole for part in parts)]
    smallest = float(np.quantile(areas or [belt.part_px], 0.05, method="higher"))
    return replace(belt, part_px=min(belt.part_px, 4 * smallest))


def is_picture(frame: Frame) -> bool:
    return frame.depth is None and max(frame.size) <= SMALL_PX


def parts_of(view: View, frames: Lazy[Frame], labels: int) -> tuple[list[Example], list[LeftOut], Lazy[Frame]]:
    """Of one label of so many: its parts, the frames unfit to learn from, and all the frames that were read."""
    small = view.scene.kind == "surface" and is_picture(frames[0])
    share = (MAX_PICTURES if small else MAX_CAMERA_FRAMES) // labels
    some = Lazy(evenly(frames.readers, min(max(share, MIN_EACH), MAX_EACH)))
    if small:
        return [_picture(view, index, frame) for index, frame in enumerate(some)], [], some
    gathered = gather(view, some, silent)
    return gathered.examples, gathered.left_out, some


def _picture(view: View, index: int, frame: Frame) -> Example:
    """Pictures are not frames of a moving belt, so only copies of one file show the same part."""
    if why := view.mismatch(frame):
        raise InputError(f"{frame.origin}: unlike the other frames: {why}")
    [part] = view.scene.survey(view, CoarseGrid(None, None)).parts
    return Example(index, frame.origin, part, view.crop(frame, part), zlib.crc32(np.asarray(frame.colour).tobytes()))


def copies_of(cutter: Cutter, crops: Sequence[Crop], room: int) -> Iterator[Crop]:
    """Whole rounds of copies, so far as they and the crops fit in `room`. Parts with no pose are turned freely.

    A template of several products may lay a part end for end, so every other round lies that way.
    """
    most = max(room // len(crops) - 1, 0) * len(crops)
    if most and cutter.template:
        cutter = replace(cutter, template=replace(cutter.template, turns=_lie_alike(crops)))
    for index, copy in enumerate(islice(turned_copies(cutter, crops), most)):
        if cutter.template and cutter.template.turns and index // len(crops) % 2 == 0:
            colour, shape = (None if one is None else one[::-1, ::-1].copy() for one in (copy.colour, copy.shape))
            copy = cutter.framed(replace(copy, colour=colour, shape=shape))
        yield copy


def _lie_alike(crops: Sequence[Crop]) -> bool:
    """Whether the crops differ from their mean by less than that does from itself, turned. Biscuits do not."""
    pictures = (np.asarray(crop.shape)[..., 0] if crop.colour is None else crop.colour for crop in crops)
    small = np.array([cv2.resize(one.astype(np.float32), None, fx=1 / 4, fy=1 / 4) for one in pictures])
    mean, size = small.mean(0), (small.shape[2], small.shape[1])
    turned = sample(mean, np.linalg.inv(centred(*size)) @ rigid(1.0) @ centred(*size), size)
    return bool(np.mean((turned - mean) ** 2) > np.mean((small - mean) ** 2))


def with_limits(view: View, parts: Sequence[Sequence[Part]]) -> View:
    """Gross limits that hold the parts of every label, and the spot where those lay."""
    if view.belt is None:
        return view
    each = [fit_limits([(part, {}) for part in own]) for own in parts]

    def span(measure: str) -> tuple[float, float]:
        least, most = zip(*(getattr(limits, measure) for limits in each), strict=True)
        return min(least), max(most)

    limits = Limits(span("area"), span("height_mm"), span("volume_mm3"), min(one.least_depth_share for one in each))
    return replace(view, limits=limits).seen_at([part for own in parts for part in own])
