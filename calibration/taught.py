"""Keeping a bounded set of a product's good frames in its recipe, and reading them back."""

import hashlib
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import TypeVar

import cv2
import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.frame import Frame
from depthgate.models.recipe import Recipe
from depthgate.models.taught import PICTURE_PREFIX, TaughtFrame

from .datasets.images import encoded

T = TypeVar("T")

MAX_FRAMES = 75  # a fit on more takes too long for a line that is waiting
MAX_BYTES = 100_000_000  # of lossless pictures; 75 frames of 640x480 take 40% of it
MAX_FITTED = 2000  # digests
GOLDEN_RATIO = 0.618034


def digest_of(frame: Frame) -> str:
    """Names a frame by its pixels, whatever file it was read from. Recipes store these, so it must not change."""
    pixels = frame.colour if frame.colour is not None else frame.depth
    return hashlib.sha256(np.asarray(pixels).tobytes()).hexdigest()[:16]


def frame_of(recipe: Recipe, taught: TaughtFrame) -> Frame:
    pixels = {name: cv2.imdecode(recipe.pictures[key], cv2.IMREAD_UNCHANGED) for name, key in taught.pictures.items()}
    colour = cv2.cvtColor(np.asarray(pixels["colour"]), cv2.COLOR_BGR2RGB) if "colour" in pixels else None
    origin = f"taught frame {taught.digest}"
    return Frame(colour, pixels.get("depth"), taught.lens, taught.depth_unit_mm, taught.digest, origin, rig=taught.rig)


def after_fit(recipe: Recipe, frames: Sequence[Frame]) -> Recipe:
    """With a note that a check has learned from these frames. Those that are new to the recipe join it as a lot."""
    digests = [digest_of(frame) for frame in frames]
    fitted = tuple(dict.fromkeys([*recipe.taught.fitted, *digests]))[-MAX_FITTED:]
    if not set(digests) <= {taught.digest for taught in recipe.taught.frames}:
        recipe = with_lot(recipe, frames)
    return replace(recipe, taught=replace(recipe.taught, fitted=fitted))


def with_lot(recipe: Recipe, frames: Sequence[Frame]) -> Recipe:
    """With these frames beside those that it has. Past the bounds, the first lot keeps half of the room."""
    pictures: dict[str, Array] = {}
    lot_number = max((taught.lot + 1 for taught in recipe.taught.frames), default=0)
    lots: dict[int, list[TaughtFrame | int]] = {}  # a new frame is its index, and is encoded only if its turn comes
    for taught in recipe.taught.frames:
        lots.setdefault(taught.lot, []).append(taught)
    lots[lot_number] = list(range(len(frames)))
    all_pictures = ChainMap(pictures, recipe.pictures)  # type: ignore[arg-type]
    held = {taught.digest for taught in recipe.taught.frames}
    place_of = {entry.digest: place for place, entry in enumerate(recipe.taught.frames)}

    kept: list[TaughtFrame] = []
    size_bytes = 0
    for entry in _by_priority(list(lots.values())):
        if isinstance(entry, int):
            frame = frames[entry]
            if (digest := digest_of(frame)) in held:
                continue
            held.add(digest)
            place_of[digest] = len(recipe.taught.frames) + entry
            entry = _packed(frame, digest, lot_number, pictures)
        size_bytes += sum(all_pictures[key].nbytes for key in entry.pictures.values())
        if len(kept) == MAX_FRAMES or size_bytes > MAX_BYTES:
            break
        kept.append(entry)
    kept.sort(key=lambda taught: place_of[taught.digest])  # a fit tells repeated frames of one part by their order
    return replace(recipe, taught=replace(recipe.taught, frames=tuple(kept)), pictures=all_pictures)


def keeping_only(recipe: Recipe, is_wanted: Callable[[TaughtFrame], bool]) -> Recipe:
    return replace(recipe, taught=replace(recipe.taught, frames=tuple(filter(is_wanted, recipe.taught.frames))))


def _packed(frame: Frame, digest: str, lot: int, pictures: dict[str, Array]) -> TaughtFrame:
    """Puts its picture files into `pictures`."""
    keys = {}
    for name, pixels in (("colour", frame.colour), ("depth", frame.depth)):
        if pixels is not None:
            keys[name] = f"{PICTURE_PREFIX}{digest}/{name}"
            suffix = ".png" if pixels.dtype.kind == "u" else ".tiff"
            pictures[keys[name]] = np.frombuffer(encoded(pixels, suffix), np.uint8)
    return TaughtFrame(digest, lot, keys, frame.lens, frame.rig, frame.depth_unit_mm)


def _by_priority(lots: Sequence[Sequence[T]]) -> Iterator[T]:
    """Every second one is from the first lot. The other lots take turns, the newest first."""
    first, *added = map(_spread_out, lots)
    return _in_turns([_in_turns(added[::-1]), first])


def _spread_out(lot: Sequence[T]) -> list[T]:
    """In an order of which any beginning is an even sample of the whole."""
    return [lot[index] for index in sorted(range(len(lot)), key=lambda index: index * GOLDEN_RATIO % 1)]


def _in_turns(sources: Sequence[Iterable[T]]) -> Iterator[T]:
    return (item for turn in zip_longest(*sources) for item in turn if item is not None)
