"""Taking areas of a part out of what a recipe inspects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError
from depthgate.models.geometry.crop import Cutter, Ignored
from depthgate.models.geometry.pose import SIDE, centred, sample
from depthgate.models.methods.pictures import TOKEN

from .polygons import drawn

MIN_INSPECTED_TOKENS = 4  # that the areas must leave


def ignoring(cutter: Cutter, areas: Sequence[Array], names: Sequence[str], all_round: bool = False) -> Cutter:
    """With these areas, in place of any others, out of the outline and out of what the pose is fitted to.

    An area is four corners in the crop's pixels, and its name is for refusals. With `all_round`, an area on a round
    part becomes the ring that it sweeps as the part turns.
    """
    cutter = _ignoring_nothing(cutter)
    if not len(areas):
        return cutter
    all_round = all_round and cutter.is_round
    ignored = np.zeros_like(cutter.outline)
    for area, name in zip(areas, names, strict=True):
        mask = drawn([area], np.eye(3), cutter.size) & cutter.outline
        if not mask.any():
            raise InputError(f"{name} is not on the part")
        ignored |= _swept(mask) if all_round else mask
        if np.sum(cutter.outline & ~ignored) < MIN_INSPECTED_TOKENS * TOKEN**2:
            ring = ", as it goes all the way round" if all_round else ""
            raise InputError(f"{name} leaves nothing to inspect{ring}")
    template = cutter.template
    record = Ignored(np.array(areas, np.float32), all_round, cutter.outline, template.weight if template else None)
    if template:
        to_crop = np.linalg.inv(centred(*cutter.size, cutter.pixel)) @ centred(SIDE, SIDE, 2 * cutter.reach / SIDE)
        kept = 1 - sample(ignored.astype(np.float32), to_crop, (SIDE, SIDE))
        template = replace(template, weight=template.weight * kept[..., None])
    return replace(cutter, outline=cutter.outline & ~ignored, template=template, ignored=record)


def _ignoring_nothing(cutter: Cutter) -> Cutter:
    ignored, template = cutter.ignored, cutter.template
    if ignored is None:
        return cutter
    if template and ignored.weight is not None:
        template = replace(template, weight=ignored.weight)
    return replace(cutter, outline=ignored.outline, template=template, ignored=None)


def _swept(mask: Array) -> Array:
    """The ring around the crop's middle that holds the mask."""
    height, width = mask.shape
    rows, columns = np.mgrid[:height, :width]
    radii = np.hypot(columns - (width - 1) / 2, rows - (height - 1) / 2)
    return np.asarray((radii >= radii[mask].min()) & (radii <= radii[mask].max()))
