"""Whether a new view of a belt overlooks foreign objects that the old one finds. No made mark lies on the belt."""

from collections.abc import Sequence

from depthgate.models.frame import Frame
from depthgate.models.scenes.foreign.background import min_sizes
from depthgate.models.view import View

from ..view import MAX_FRAMES, evenly

MAX_SIZE_GROWTH = 1.5  # of the smallest thing that counts; a belt's own crumbs move it by less from fit to fit


def laxer_sizes(old: View, new: View) -> list[str]:
    """A sentence if things must now be larger to count, beyond what another camera's pixels explain."""
    before, after = _smallest_found(old), _smallest_found(new)
    for way in sorted(before.keys() & after.keys()):
        (old_size, old_floor), (new_size, new_floor) = before[way], after[way]
        if new_size / new_floor > MAX_SIZE_GROWTH * old_size / old_floor:
            return [f"it ignores foreign objects of up to {new_size:.0f} {new.unit} in {way}, against {old_size:.0f}"]
    return []


def things_lost(old: View, new: View, frames: Sequence[Frame]) -> list[str]:
    """A sentence if the new view has learned as belt what the old one rejects in these frames."""
    if new.background is old.background:
        return []
    for frame in evenly(frames, 2 * MAX_FRAMES):
        things = old.detect(frame).foreign
        if not things:
            continue
        by_new = new.detect(frame)
        if not (by_new.foreign or by_new.trouble):
            where = f"{frame.origin}: {things[0].flaw_finding.detail}"
            return [f"it ignores a foreign object that the recipe in use rejects ({where})"]
    return []


def _smallest_found(view: View) -> dict[str, tuple[float, float]]:
    """In colour and in height: the size from which a thing counts, and what that would be on a clean belt."""
    if view.belt is None or view.background is None:
        return {}
    backgrounds = {"colour": view.background.colour, "height": view.background.height}
    floors = dict(zip(backgrounds, min_sizes(view, view.belt.part_px), strict=True))
    return {way: (background.min_size, floors[way]) for way, background in backgrounds.items() if background}
