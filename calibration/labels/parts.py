"""One view for the parts of every label, and the crops that each label's frames hold."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from depthgate.models.crop import Crop, Cutter
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.lens import Window
from depthgate.models.parts import Limits, Part
from depthgate.models.view import View

from ..datasets.listing import Lazy
from ..fit.copies import turned_copies
from ..gather import Example, LeftOut, gather
from ..options import Options
from ..progress import silent
from ..view import MOST_FRAMES, evenly, fit_limits, fit_view

SMALL_PX = 64  # a picture no larger than this is the part itself, and has no belt in it
MOST_PICTURES, MOST_CAMERA_FRAMES = 6000, 1500  # that are read, of all labels together
LEAST_EACH = 30  # are read however many labels there are


def joint_view(frames: Mapping[str, Lazy[Frame]], empty: Sequence[Frame], options: Options) -> View:
    """Learned from the same number of frames of each label."""
    each = max(MOST_FRAMES // len(frames), 1)
    some = Lazy(read for own in frames.values() for read in evenly(own.readers, each))
    kind = options.scene or ("surface" if is_picture(some[0]) else None)
    roi, ignore = options.roi and Window(*options.roi), [Window(*box) for box in options.ignore]
    view = fit_view(some, empty, roi, kind, ignore, options.resolution, options, mixed=True)
    if view.scene.kind != "surface":
        return view
    # Any picture may be some label's. One that is black or all noise is for the check to turn away.
    return replace(view, health=replace(view.health, any_light=True, contrast=0))


def is_picture(frame: Frame) -> bool:
    return frame.depth is None and max(frame.size) <= SMALL_PX


def parts_of(view: View, frames: Lazy[Frame], labels: int) -> tuple[list[Example], list[LeftOut], int]:
    """Of one label of so many: its parts, the frames unfit to learn from, and how many frames were read."""
    small = view.scene.kind == "surface" and is_picture(frames[0])
    some = Lazy(evenly(frames.readers, max((MOST_PICTURES if small else MOST_CAMERA_FRAMES) // labels, LEAST_EACH)))
    if small:
        return [_picture(view, index, frame) for index, frame in enumerate(some)], [], len(some)
    examples, left_out, _ = gather(view, some, silent)
    return examples, left_out, len(some)


def _picture(view: View, index: int, frame: Frame) -> Example:
    """Pictures are not frames of a moving belt, so only copies of one file show the same part."""
    if why := view.mismatch(frame):
        raise InputError(f"{frame.origin}: unlike the other frames: {why}")
    [part] = view.look(frame).parts
    return Example(index, frame.origin, part, view.crop(frame, part), zlib.crc32(np.asarray(frame.colour).tobytes()))


def copies_of(cutter: Cutter, crops: Sequence[Crop], room: int) -> Iterator[Crop]:
    """Whole rounds of copies, so far as they and the crops fit in `room`.

    A template of several products may lay any of them end for end, so every other round is turned so.
    """
    most = max(room // len(crops) - 1, 0) * len(crops)
    for index, copy in enumerate(islice(turned_copies(cutter, crops), most)):
        if cutter.template and cutter.template.turns and index // len(crops) % 2 == 0:
            colour, shape = (None if one is None else one[::-1, ::-1].copy() for one in (copy.colour, copy.shape))
            copy = cutter.framed(replace(copy, colour=colour, shape=shape))
        yield copy


def with_limits(view: View, parts: Sequence[Sequence[Part]]) -> View:
    """Gross limits that hold the parts of every label, and the spot where those lay."""
    if view.belt is None:
        return view
    each = [fit_limits(own) for own in parts]

    def span(measure: str) -> tuple[float, float]:
        least, most = zip(*(getattr(limits, measure) for limits in each), strict=True)
        return min(least), max(most)

    limits = Limits(span("area"), span("height_mm"), span("volume_mm3"), min(one.least_depth_share for one in each))
    return replace(view, limits=limits).seen_at([part for own in parts for part in own])
