"""The frames of good parts that a station holds, beside those in its recipes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from depthgate.calibration.datasets import read_frames, read_samples
from depthgate.calibration.samples import Samples
from depthgate.calibration.taught import MAX_FRAMES
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.view import View

from ..record import FOLDER, query
from ..record.frames import FRAMES, Category
from ..record.marks import kept_set, marks
from .capture_folders import captures


def marked_good(state_dir: Path, product: str, view: View) -> list[Frame]:
    """The newest frames whose part was marked good and was alone, as any beside it may have been bad.

    One of another size is left out. Resizing would change its digest, by which it is forgotten if the mark is undone.
    """
    frames = (known.frames[0] for known in kept_set(state_dir, product, "good")[-MAX_FRAMES:])
    return [frame for frame in frames if frame.size == view.size and _shows_one_part(view, frame)]


def unconfirmed(state_dir: Path, product: str) -> Iterator[Frame]:
    """Frames that are likely to show good parts: recorded passes, newest first, and then the last capture."""
    yield from _recorded_passes(state_dir, product)
    yield from last_capture(state_dir, product).good


def passed_by(inspector: Inspector, state_dir: Path) -> Iterator[Frame]:
    """Those of the unconfirmed frames that this recipe passes. A capture may be of a lot that was refused."""
    inspector = inspector.without_label()
    view = inspector.recipe.view
    for frame in unconfirmed(state_dir, inspector.recipe.name):
        if all(finding.passed for finding in inspector.inspect(frame)):
            yield view.conformed(frame)  # as the taught frames are, so that a digest tells one that is among them


def last_capture(state_dir: Path, product: str) -> Samples:
    with suppress(InputError):  # it may have been stopped before its first part was whole
        for folder in captures(state_dir, product)[-1:]:
            return read_samples(folder)
    return Samples(())


def empty_frames(state_dir: Path, recipe: Recipe) -> list[Frame]:
    """Of the last capture, if the recipe's view still suits them."""
    frames = last_capture(state_dir, recipe.name).empty
    return [frame for frame in frames if not recipe.view.detect(frame).trouble]


def _shows_one_part(view: View, frame: Frame) -> bool:
    """The tiles of a surface count as one."""
    parts = view.detect(frame).parts
    return sum(part.whole for part in parts) == 1 if view.scene.has_parts else bool(parts)


def _recorded_passes(state_dir: Path, product: str) -> Iterator[Frame]:
    """Those that were alone in their frame and are not marked bad."""
    files = (state_dir / FOLDER / FRAMES).glob(f"*/{Category.GOOD.value}/*/*")
    marked = marks(state_dir)
    for result_id in sorted({int(file.stem) for file in files if file.stem.isdecimal()}, reverse=True):
        with suppress(InputError):  # the station may trim a frame meanwhile
            result = query.by_id(state_dir / FOLDER, result_id)
            if result and result["recipe"] == product and result["picture"] and marked.get(result_id) != "bad":
                yield read_frames(Path(result["picture"]))[0]
