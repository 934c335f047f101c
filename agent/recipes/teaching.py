"""Which frames a new fit learns from: the product's own, a screened lot, and the parts that people have marked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from depthgate.calibration.progress import Progress
from depthgate.calibration.revision import teach
from depthgate.calibration.revision.refit import joined, refit, refit_checks, with_check
from depthgate.calibration.revision.screening import Screening
from depthgate.calibration.samples import Samples
from depthgate.calibration.taught import MAX_FRAMES, digest_of
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import MadeFor, Recipe

from ..record.marks import marked_bad, withdrawn
from .good_frames import empty_frames, marked_good, passed_by
from .lots import Lot

VIEW_OPTIONS = {"roi", "scene", "travel_degrees", "ignore"}
# Frames of good parts. Neither is more than the recipe in use was taught from.
MIN_FOR_A_FIT = 20  # a fit on fewer misses defects that no made mark stands for
ENOUGH_FOR_A_FIT = 50  # below this, frames that the station has passed are added

Change = tuple[Recipe, str]  # a revision, and what was changed


@dataclass(frozen=True)
class Teaching:
    state_dir: Path
    product: str
    in_use: Inspector | None  # None for a new product
    lot: Lot
    screening: Screening
    changes: dict[str, Any]  # to the calibration's Options
    progress: Progress

    def with_lot_added(self) -> Change:
        """The crop stays, unless it is asked to change or the recipe has too few frames of its own."""
        if not self._has_same_camera():
            return self.from_lot_alone()
        base = teach.without_unsound_frames(self._old)
        if VIEW_OPTIONS & self.changes.keys() or len(base.taught.frames) < self._at_most_taught(MIN_FOR_A_FIT):
            new = self._with_new_view(self._topped_up(joined(self._new_frames, teach.taught_frames(base))), base)
        else:
            base, samples = self._with_new_frames(base)
            new = refit_checks(base, samples, self.progress, keep=("all",), **self.changes)
            summary = (*new.made.summary, *teach.limits_in_words(self._old.view.limits, new.view.limits))
            new = replace(new, made=replace(new.made, summary=summary))
        camera = self._known_camera or self.lot.camera or self._old.camera
        return replace(new, camera=camera), self._parts_in_words()

    def from_lot_alone(self) -> Change:
        if self.in_use is None:
            new = refit(None, self._samples(self.screening.good), self.progress, **self.changes)
        else:
            new = self._with_new_view(self._new_frames, None)
        return replace(new, camera=self.lot.camera), f"taught anew, from {_parts(new.made.parts)}"

    def with_check(self) -> Change:
        base, samples = self._with_new_frames(teach.without_unsound_frames(self._old))
        new = with_check(base, samples=samples, progress=self.progress, keep=("all",), **self.changes)
        return new, f"a new {self.changes['method']} check"

    @cached_property
    def _old(self) -> Recipe:
        """Without what it learned from marks that have since been taken back."""
        assert self.in_use
        return teach.forgetting(self.in_use.recipe, withdrawn(self.state_dir, "good"), withdrawn(self.state_dir, "bad"))

    @cached_property
    def _marked(self) -> list[Frame]:
        """Those that are not in the lot, and that its camera could have taken."""
        if self.lot.is_marked or not self._has_same_camera():
            return []
        return marked_good(self.state_dir, self.product, self._old.view)

    @property
    def _new_frames(self) -> Sequence[Frame]:
        return joined(self.screening.good, self._marked)

    @property
    def _known_camera(self) -> MadeFor | None:
        """That of the recipe in use, unless its frames did not say."""
        camera = self._old.camera
        return camera if camera and camera.known else None

    def _has_same_camera(self) -> bool:
        old, lot = self._old, self.lot
        if self._known_camera and lot.camera and self._known_camera != lot.camera:
            return False
        return not lot.samples.good or teach.can_see(old.view, lot.samples.good)

    def _with_new_frames(self, base: Recipe) -> tuple[Recipe, Samples]:
        """The recipe with the new frames among its own, and what to fit its checks to."""
        if not self.lot.is_marked and self.screening.good:
            base = replace(base, view=teach.in_light_of(base.view, self.screening.good))
        base = teach.with_good_parts(base, self._new_frames)
        frames = self._topped_up(teach.taught_frames(base))
        return base, self._samples(frames)

    def _with_new_view(self, frames: Sequence[Frame], base: Recipe | None) -> Recipe:
        """`base` has the taught frames that are among `frames`."""
        frames = _distinct(frames)
        needed = self._at_most_taught(MIN_FOR_A_FIT)
        if (count := len(frames) - len(self.screening.partless)) < needed:
            raise InputError(
                f"a new fit of {self.product} needs frames of {needed} good parts, and there are {count}; "
                "capture more with `depthgate recalibrate`"
            )
        added = [f"taught frame {taught.digest}" for taught in base.taught.frames if taught.lot > 0] if base else []
        keep = (*self.screening.vouched_origins, *(frame.origin for frame in self._marked), *added)
        old = replace(self._old, view=replace(self._old.view, colour_bits=self._colour_bits()))
        if old.needs_label and self._has_same_camera():  # its limits are those of every label, and are carried over
            old = teach.with_good_parts(old, self._new_frames)
        return refit(old, self._samples(frames), self.progress, keep=keep, **self.changes)

    def _colour_bits(self) -> int | None:
        """Those that the lot was read with. Its screened frames have 8 bits, so a fit cannot learn this from them."""
        view = self.screening.view or self._old.view
        return view.colour_bits or teach.colour_bits_for(view, self.lot.samples.good)

    def _topped_up(self, frames: Sequence[Frame]) -> Sequence[Frame]:
        assert self.in_use
        if len(frames) >= self._at_most_taught(ENOUGH_FOR_A_FIT):
            return frames
        not_good = withdrawn(self.state_dir, "good")
        passed = (frame for frame in passed_by(self.in_use, self.state_dir) if digest_of(frame) not in not_good)
        return _distinct(joined(frames, list(islice(passed, MAX_FRAMES - len(frames)))))

    def _samples(self, good: Sequence[Frame]) -> Samples:
        given = self.lot.samples
        empty = given.empty
        if not empty and self.in_use and self._has_same_camera():
            empty = empty_frames(self.state_dir, self._old)
        return Samples(good, empty, joined(given.bad, marked_bad(self.state_dir, self.product)))

    def _at_most_taught(self, count: int) -> int:
        return min(count, self._old.made.parts)

    def _parts_in_words(self) -> str:
        assert self.in_use
        held = {taught.digest for taught in self.in_use.recipe.taught.frames}
        count = len({digest_of(frame) for frame in self._new_frames} - held) - len(self.screening.partless)
        words = f"{_parts(max(count, 0))} added"
        if teach.has_to_forget(self.in_use.recipe, withdrawn(self.state_dir, "good"), withdrawn(self.state_dir, "bad")):
            words += ", and what withdrawn marks had taught taken away"
        return words


def _distinct(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Each picture once, or a fit would be tested on a part that it has seen."""
    first_index: dict[str, int] = {}
    for index, frame in enumerate(frames):
        first_index.setdefault(digest_of(frame), index)
    return joined(*(frames[index : index + 1] for index in first_index.values()))


def _parts(count: int) -> str:
    return "1 good part" if count == 1 else f"{count} good parts"
