"""From good parts to a new revision, and how it compares with the recipe in use."""

import shutil
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from depthgate.calibration.datasets import GOOD, read_cases
from depthgate.calibration.datasets.listing import Lazy
from depthgate.calibration.options import MIN_PARTS
from depthgate.calibration.progress import Progress
from depthgate.calibration.revision import renew
from depthgate.calibration.revision.compare import Comparison, Known, compare, reseated
from depthgate.calibration.samples import Samples
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import MadeFor, Recipe
from depthgate.models.runtimes import prime_cache

from ..cameras import samples_at
from ..cameras.made_for import read_made_for, require_same_camera
from ..record.marks import kept_set, marked_bad
from ..service.client import Desk
from .capture import Wishes, borrowed_camera, capture, frames_from
from .capture_folders import MAX_KEPT, captures, new_capture
from .refit import give_way, joined, marked_good, refit, with_check

Job = Literal["whole", "plane", "threshold", "bind", "add"]

PARTS: dict[Job, int] = {"whole": 100, "plane": 0, "threshold": 30, "bind": 10, "add": 100}
FITS = ("whole", "add")
PLANE_FRAMES = 20


@dataclass(frozen=True)
class Lesson:
    samples: Samples
    camera: MadeFor | None
    vouched: tuple[str, ...] = ()  # frames that a person has marked good, which the fit may not leave out


@dataclass(frozen=True)
class Recalibration:
    desk: Desk
    product: str
    old: Recipe | None
    job: Job

    def captured(self, wishes: Wishes) -> Lesson:
        state_dir = self.desk.config.state_dir
        give_way(self.desk.config, wholly=False)
        with borrowed_camera(self.desk, self.old) as (camera, settings):
            if self.job == "plane":
                frames = [frame for frame, _ in islice(frames_from(camera, wishes.wait_s, wishes.say), PLANE_FRAMES)]
                return Lesson(Samples(frames), None)
            capture(camera, settings, out := new_capture(state_dir, self.product), wishes)
        for older in captures(state_dir, self.product)[:-MAX_KEPT]:
            shutil.rmtree(older, ignore_errors=True)
        return self.from_folder(out)

    def from_folder(self, data: Path) -> Lesson:
        samples = samples_at(data)
        lesson = Lesson(samples, read_made_for(data))
        if self.old is None or self.job not in FITS:  # a marked part may have been fitted, so it sets no threshold
            return lesson
        marked = marked_good(self.desk.config.state_dir, self.old, samples.good[0])
        taught = replace(samples, good=joined(samples.good, marked))
        return replace(lesson, samples=taught, vouched=tuple(frame.origin for frame in marked))

    def from_record(self) -> Lesson:
        marked = marked_good(self.desk.config.state_dir, self.old, None) if self.old else []
        if self.old and self.job in ("threshold", "bind"):  # which need parts that the fit did not see
            seen = {name for spec in self.old.checks for name in (spec.options or self.old.made.options)["keep"]}
            marked = [frame for frame in marked if frame.origin not in seen]
        if not self.old or len(marked) < MIN_PARTS:
            needs = f"{MIN_PARTS} parts that were marked good, alone in their frame and new to the recipe"
            raise InputError(f"--from-record needs at least {needs}, and there are {len(marked)}; see `depthgate mark`")
        return Lesson(Samples(marked), self.old.camera, tuple(frame.origin for frame in marked))

    def make(self, lesson: Lesson, changes: dict[str, Any], progress: Progress) -> Recipe:
        """The new revision, in the station's book but not active. `changes` are to the calibration's Options."""
        if self.desk.status():
            give_way(self.desk.config, wholly=True)
        new = self._fitted(lesson, changes, progress)
        new = new if self.job in ("plane", "threshold", "add") else replace(new, camera=lesson.camera)
        new = self.desk.book.add_new(new, self.product)
        if self.job in FITS:
            progress("Building the engine", 0, 1)
            prime_cache(new)
            progress("Building the engine", 1, 1)
        return new

    def compare(self, new: Recipe, tests: Path | None) -> Comparison:
        state_dir = self.desk.config.state_dir
        kept = [*kept_set(state_dir, self.product, "good"), *kept_set(state_dir, self.product, "bad")]
        kept += _known(tests) if tests else []
        if not (kept and self.old):
            return Comparison(())
        old = self._inspector(self.old)
        return compare(old, self._inspector(new) if self.job in FITS else reseated(old, new), kept)

    def _fitted(self, lesson: Lesson, changes: dict[str, Any], progress: Progress) -> Recipe:
        samples, rate = lesson.samples, changes.get("false_reject")
        if self.job in FITS:
            samples = replace(samples, bad=joined(samples.bad, marked_bad(self.desk.config.state_dir, self.product)))
        if self.job == "whole" or self.old is None:
            return refit(self.old, samples, progress, keep=lesson.vouched, **changes)
        if self.job == "plane":
            return renew.renew_plane(self.old, samples.empty or samples.good)
        if self.job == "bind":
            return renew.bind(self._inspector(self.old), samples, progress, **changes)
        require_same_camera(lesson.camera, self.old)
        if self.job == "add":
            return with_check(self.old, samples=samples, progress=progress, keep=lesson.vouched, **changes)
        return renew.renew_threshold(self._inspector(self.old), samples.good, rate, progress)

    def _inspector(self, recipe: Recipe) -> Inspector:
        return Inspector(recipe, self.desk.config.runtime)


def _known(tests: Path) -> list[Known]:
    cases = read_cases(tests)
    frames = Lazy(partial(lambda index: cases[index].frame, index) for index in range(len(cases)))
    return [
        Known(f"{case.kind}/{case.frame.name}", case.kind == GOOD, frames[index : index + 1])
        for index, case in enumerate(cases)
    ]
