"""From good parts to a new revision, and how it compares with the recipe in use."""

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
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import MadeFor, Recipe
from depthgate.models.runtimes import prime_cache

from ..cameras import Camera, samples_at
from ..cameras.made_for import read_made_for, require_same_camera
from ..config import StationFile
from ..config.camera import CameraSettings
from ..record.marks import kept_set, marked_bad
from .capture import CaptureOptions, capture, frames_from
from .capture_folders import delete_old_captures, new_capture
from .refit import joined, marked_good, refit, with_check
from .store import RecipeStore

Job = Literal["whole", "plane", "threshold", "bind", "add"]

DEFAULT_PARTS: dict[Job, int] = {"whole": 100, "plane": 0, "threshold": 30, "bind": 10, "add": 100}
PLANE_FRAMES = 20


@dataclass(frozen=True)
class FitInput:
    samples: Samples
    camera: MadeFor | None
    marked: tuple[str, ...] = ()  # origins of the frames that a person marked good, which the fit may not leave out


@dataclass(frozen=True)
class Recalibration:
    config: StationFile
    product: str
    old: Recipe | None  # None for a new product
    job: Job

    @property
    def _trains_weights(self) -> bool:
        return self.job in ("whole", "add")

    def from_camera(self, camera: Camera, settings: CameraSettings, options: CaptureOptions) -> FitInput:
        if self.job == "plane":
            frames = [frame for frame, _ in islice(frames_from(camera, options), PLANE_FRAMES)]
            return FitInput(Samples(frames), None)
        folder = new_capture(self.config.state_dir, self.product)
        capture(camera, settings, folder, options)
        delete_old_captures(self.config.state_dir, self.product)
        return self.from_folder(folder)

    def from_folder(self, data: Path) -> FitInput:
        samples, camera = samples_at(data), read_made_for(data)
        if self.old is None or not self._trains_weights:  # a marked part may have been fitted, so it sets no threshold
            return FitInput(samples, camera)
        marked = marked_good(self.config.state_dir, self.old, like=samples.good[0])
        return FitInput(replace(samples, good=joined(samples.good, marked)), camera, _origins(marked))

    def from_record(self) -> FitInput:
        marked = marked_good(self.config.state_dir, self.old, like=None) if self.old else []
        if self.old and self.job in ("threshold", "bind"):  # which need parts that the fit did not see
            fitted = {name for spec in self.old.checks for name in (spec.options or self.old.made.options)["keep"]}
            marked = [frame for frame in marked if frame.origin not in fitted]
        if not self.old or len(marked) < MIN_PARTS:
            needs = f"{MIN_PARTS} parts that were marked good, alone in their frame and new to the recipe"
            raise InputError(f"--from-record needs at least {needs}, and there are {len(marked)}; see `depthgate mark`")
        return FitInput(Samples(marked), self.old.camera, _origins(marked))

    def make(self, fit_input: FitInput, changes: dict[str, Any], progress: Progress) -> Recipe:
        """The new revision, in the station's store but not active. `changes` are to the calibration's Options."""
        new = self._fit(fit_input, changes, progress)
        if self.job in ("whole", "bind"):
            new = replace(new, camera=fit_input.camera)
        new = RecipeStore(self.config).add_new(new, self.product)
        if self._trains_weights:
            progress("Building the engine", 0, 1)
            prime_cache(new)
            progress("Building the engine", 1, 1)
        return new

    def compare(self, new: Recipe, test_tree: Path | None) -> Comparison:
        """Both recipes on the kept set, and on the parts of `test_tree`."""
        state_dir = self.config.state_dir
        known = [*kept_set(state_dir, self.product, "good"), *kept_set(state_dir, self.product, "bad")]
        if test_tree:
            known += _known_parts_in(test_tree)
        if not (known and self.old):
            return Comparison(())
        old = self._inspector(self.old)
        return compare(old, self._inspector(new) if self._trains_weights else reseated(old, new), known)

    def _fit(self, fit_input: FitInput, changes: dict[str, Any], progress: Progress) -> Recipe:
        samples = fit_input.samples
        if self._trains_weights:
            samples = replace(samples, bad=joined(samples.bad, marked_bad(self.config.state_dir, self.product)))
        if self.job == "whole" or self.old is None:
            return refit(self.old, samples, progress, keep=fit_input.marked, **changes)
        if self.job == "plane":
            return renew.renew_plane(self.old, samples.empty or samples.good)
        if self.job == "bind":
            return renew.bind(self._inspector(self.old), samples, progress, **changes)
        require_same_camera(fit_input.camera, self.old)
        if self.job == "add":
            return with_check(self.old, samples=samples, progress=progress, keep=fit_input.marked, **changes)
        return renew.renew_threshold(self._inspector(self.old), samples.good, changes.get("false_reject"), progress)

    def _inspector(self, recipe: Recipe) -> Inspector:
        return Inspector(recipe, self.config.runtime)


def _origins(frames: list[Frame]) -> tuple[str, ...]:
    return tuple(frame.origin for frame in frames)


def _known_parts_in(tree: Path) -> list[Known]:
    """Each frame is read again when it is replayed, so that they are never all in memory."""
    cases = read_cases(tree)

    def read_frame(index: int) -> Frame:
        return cases[index].frame

    return [
        Known(f"{case.kind}/{case.frame.name}", case.kind == GOOD, Lazy([partial(read_frame, index)]))
        for index, case in enumerate(cases)
    ]
