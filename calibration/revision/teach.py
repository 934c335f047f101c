"""Adding a lot of good parts to those that a recipe was taught from, and taking away what was taught by mistake."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from depthgate.models.frame import Frame
from depthgate.models.geometry.measures import MEASURES, Limits
from depthgate.models.recipe import CheckSpec, Recipe
from depthgate.models.taught import TaughtFrame
from depthgate.models.view import View

from ..gather import gather
from ..progress import silent
from ..taught import frame_of, keeping_only, with_lot
from ..view import evenly
from ..view.conditions import Conditions
from ..view.pictures import PictureFormat

# A measure's limit moves only for a part that has gone this share of the way to it. Otherwise every lot, by its
# ordinary spread, would widen all the limits a little.
NEAR_LIMIT = 0.75
SAMPLE_FRAMES = 11  # tell the light, and whether a view still suits the camera


def can_see(view: View, frames: Sequence[Frame]) -> bool:
    """Whether the camera, its place and the light are still those of the view."""
    sample = evenly(frames, SAMPLE_FRAMES)
    if view.colour_bits and colour_bits_for(view, sample) != view.colour_bits:
        return False
    return 2 * sum(view.detect(frame).trouble is None for frame in sample) > len(sample)


def colour_bits_for(view: View, frames: Sequence[Frame]) -> int | None:
    """The view's own, unless these frames are 16-bit pictures with another range of values."""
    return PictureFormat.of(frames[:1], frames, view.colour_bits).colour_bits if frames else view.colour_bits


def shows_sound_parts(view: View, frame: Frame) -> bool:
    parts = [part for part in view.detect(frame).parts if part.whole]
    return bool(parts) and not any(view.flaw(part, view.crop(frame, part)) for part in parts)


def taught_frames(recipe: Recipe) -> list[Frame]:
    return [frame_of(recipe, taught) for taught in recipe.taught.frames]


def without_unsound_frames(recipe: Recipe) -> Recipe:
    """Without the taught frames that its view no longer suits, as after the camera was moved."""

    def is_sound(taught: TaughtFrame) -> bool:
        return shows_sound_parts(recipe.view, frame_of(recipe, taught))

    first_of_lots = {taught.lot: taught for taught in reversed(recipe.taught.frames)}.values()
    sample = [*evenly(recipe.taught.frames, SAMPLE_FRAMES), *first_of_lots]
    return recipe if all(map(is_sound, sample)) else keeping_only(recipe, is_sound)


def with_good_parts(recipe: Recipe, frames: Sequence[Frame]) -> Recipe:
    """With a frame of each of these parts among its own, and limits that hold them. The checks are not fitted."""
    if frames:
        first_frame_of_part: dict[int, int] = {}
        for example in gather(recipe.view, frames, silent).examples:
            first_frame_of_part.setdefault(example.same_as, example.frame)
        recipe = with_lot(recipe, [frames[index] for index in sorted(set(first_frame_of_part.values()))])
    limits = recipe.taught.first_limits or recipe.view.limits
    if limits is None:
        return recipe
    added = [frame_of(recipe, taught) for taught in recipe.taught.frames if taught.lot > 0]
    view = replace(recipe.view, limits=_widened(limits, recipe.view, added or frames))
    return replace(recipe, view=view, taught=replace(recipe.taught, first_limits=limits))


def in_light_of(view: View, frames: Sequence[Frame]) -> View:
    """With the light of these frames as the usual one, from which drift is measured."""
    seen = [Conditions.of(view, frame) for frame in evenly(frames, SAMPLE_FRAMES)]
    now = Conditions(*np.median(seen, axis=0).tolist())
    health = replace(view.health, brightness=now.brightness, tint=(now.red, now.blue), depth_share=now.depth_share)
    return replace(view, health=health)


def limits_in_words(old: Limits | None, new: Limits | None) -> list[str]:
    """A sentence for each limit that has moved."""
    if old is None or new is None:
        return []
    moved = [name for name in old.measures if new.measures.get(name, old.measures[name]) != old.measures[name]]
    template = "The limits of {} were {:.3g} to {:.3g}, and are now {:.3g} to {:.3g}."
    return [template.format(MEASURES[name].words, *old.measures[name], *new.measures[name]) for name in moved]


def forgetting(recipe: Recipe, not_good: Collection[str], not_bad: Collection[str]) -> Recipe:
    """What a new fit may take over: neither the frames nor the defects with these digests."""
    kept = keeping_only(recipe, lambda taught: taught.digest not in not_good)
    made = replace(recipe.made, parts=recipe.made.parts - len(recipe.taught.frames) + len(kept.taught.frames))
    return replace(kept, made=made, checks=tuple(_without_defects(spec, not_bad) for spec in recipe.checks))


def has_to_forget(recipe: Recipe, not_good: Collection[str], not_bad: Collection[str]) -> bool:
    forgot = forgetting(recipe, not_good, not_bad)
    lost_defect = any(len(new.tables) < len(old.tables) for old, new in zip(recipe.checks, forgot.checks, strict=True))
    return lost_defect or len(forgot.taught.frames) < len(recipe.taught.frames)


def _without_defects(spec: CheckSpec, digests: Collection[str]) -> CheckSpec:
    """The tables of a real defect have its frame's digest in their names."""
    tables = {name: table for name, table in spec.tables.items() if not set(name.split("/")) & set(digests)}
    return replace(spec, tables=tables)


def _widened(limits: Limits, view: View, frames: Sequence[Frame]) -> Limits:
    """Only the measures in which these parts have shifted, and only on that side."""
    measures = dict(limits.measures)
    for frame in frames:
        for part in view.detect(frame).parts:
            measured = view.crop(frame, part).measures if part.whole else {}
            for name in measures.keys() & measured.keys():
                measures[name] = _holding(measured[name], limits.measures[name], measures[name])
    return replace(limits, measures=measures)


def _holding(value: float, first: tuple[float, float], bounds: tuple[float, float]) -> tuple[float, float]:
    """`bounds`, with half of the `first` tolerance as room around a value that needs it."""
    middle, tolerance = math.sqrt(first[0] * first[1]), math.sqrt(first[1] / first[0])
    if abs(math.log(value / middle)) < NEAR_LIMIT * math.log(tolerance):
        return bounds
    room = math.sqrt(tolerance)
    return min(bounds[0], value / room), max(bounds[1], value * room)
