"""From a lot of good parts to a new revision, and how it compares with the recipe in use."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from depthgate.calibration.datasets import GOOD, read_cases
from depthgate.calibration.datasets.listing import Lazy
from depthgate.calibration.methods.measure.plan import Plan
from depthgate.calibration.progress import Progress, silent
from depthgate.calibration.revision import renew, teach
from depthgate.calibration.revision.compare import Comparison, Known, compare, replay
from depthgate.calibration.revision.foreign import things_lost
from depthgate.calibration.revision.hold import held_to_marks
from depthgate.calibration.revision.refit import joined
from depthgate.calibration.revision.same_weights import reseated
from depthgate.calibration.revision.screening import Screening, screen
from depthgate.calibration.revision.tolerances import changes_in_words, with_measurements, without_measurements
from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import prime_cache

from ..cameras.made_for import require_same_camera
from ..config import StationFile
from ..record.marks import kept_set
from .good_frames import unconfirmed
from .lots import Lot
from .store import RecipeStore
from .teaching import Teaching

Job = Literal["teach", "fresh", "add", "plane", "threshold", "bind", "measure"]

DEFAULT_PARTS: dict[Job, int] = {"teach": 30, "fresh": 100, "add": 30, "plane": 0, "threshold": 30, "bind": 10}
TRAINS_WEIGHTS = ("teach", "fresh", "add")


@dataclass(frozen=True)
class Recalibration:
    config: StationFile
    product: str
    old: Recipe | None  # None for a new product
    job: Job
    who: str
    changes: dict[str, Any] = field(default_factory=dict)  # to the calibration's Options
    progress: Progress = silent
    plan: Plan | None = None  # of measurements, in place of the old recipe's

    def screen(self, lot: Lot) -> Screening:
        """Put the new parts through the recipe in use. A mark of good is a person's acceptance."""
        if self.old and self.job == "measure" and lot.folder:
            require_same_camera(lot.camera, self.old)
        if self.old is None or self.job in ("plane", "measure") or not lot.samples.good:
            return Screening(lot.samples.good)
        if self.job in ("threshold", "add"):
            require_same_camera(lot.camera, self.old)
        screening = screen(self._inspector_for(lot), lot.samples.good, self.progress)
        return screening.accepting(["all"]) if lot.is_marked else screening

    def make(self, lot: Lot, screening: Screening, test_tree: Path | None = None) -> tuple[Recipe, Comparison]:
        """The new revision, in the station's store but not active. It is also compared on `test_tree`."""
        if screening.suspects and not screening.good_count:
            first = screening.suspects[0]
            raise InputError(f"the recipe in use stops this lot, so nothing is learned. {first.origin}: {first.why}")
        if not (lot.samples.good or self.job in ("teach", "add", "measure")):
            raise InputError(f"no part of {self.product} is marked good; see `depthgate mark`")
        new, change = self._fit(lot, screening)
        if self.plan:
            new, change = self._measured(new, change, self.plan, lot)
        new = replace(new, path=Path(f"{self.product}.recipe"))
        if self.job in TRAINS_WEIGHTS:
            self.progress("Building the engine", 0, 1)
            prime_cache(new)
            self.progress("Building the engine", 1, 1)
        store = RecipeStore(self.config)
        if self.old is None:
            return store.add_new(renew.signed(new, None, self.who, change), self.product), Comparison(())
        candidate, comparison = self._compared(new, lot, screening, test_tree)
        on_kept_set = replay(self._in_use, candidate, self._kept_set())
        new = store.add_new(renew.signed(candidate.recipe, self.old, self.who, change), self.product)
        store.save_trial(self.old, new, comparison)
        return new, replace(comparison, parts=on_kept_set + comparison.parts)

    @cached_property
    def _in_use(self) -> Inspector:
        assert self.old
        return Inspector(self.old, self.config.runtime)

    @cached_property
    def _to_learn_from(self) -> Inspector:
        """The recipe in use, without its measurements if others will follow, or if another camera may bias them."""
        if self.plan or self.job == "bind":
            return reseated(self._in_use, without_measurements(self._in_use.recipe))
        return self._in_use

    def _inspector_for(self, lot: Lot) -> Inspector:
        """The recipe in use, with a new view if the camera has changed. Without one, it stops every frame."""
        old = self._to_learn_from.recipe
        if self.job == "bind":
            return reseated(self._in_use, renew.renew_view(old, lot.samples, **self._view_changes(lot)))
        if self.job in ("teach", "fresh") and not teach.can_see(old.view, lot.samples.good):
            with suppress(InputError):
                return reseated(self._in_use, renew.renew_view(old, lot.samples, **self._view_changes(lot)))
        return self._to_learn_from

    def _changes_for(self, lot: Lot) -> dict[str, Any]:
        """A new view takes the travel that its capture measured, unless that would move lanes or an origin."""
        makes_a_view = self.old is None or self.job in ("fresh", "bind")
        is_built_on = self.old is not None and self.config.cell.builds_on(self.old.view.layout)
        if lot.travel_degrees is None or is_built_on or not makes_a_view:
            return self.changes
        return {"travel_degrees": lot.travel_degrees} | self.changes

    def _view_changes(self, lot: Lot) -> dict[str, Any]:
        return {key: value for key, value in self._changes_for(lot).items() if key in ("roi", "travel_degrees")}

    def _fit(self, lot: Lot, screening: Screening) -> tuple[Recipe, str]:
        """The revision, and what was changed."""
        if self.old and self.job == "measure":
            return self.old, ""
        in_use = self._to_learn_from if self.old else None
        changes = self._changes_for(lot)
        teaching = Teaching(self.config.state_dir, self.product, in_use, lot, screening, changes, self.progress)
        if self.old is None or self.job == "fresh":
            return teaching.from_lot_alone()
        if self.job == "teach":
            return teaching.with_lot_added()
        if self.job == "add":
            return teaching.with_check()
        if self.job == "plane":
            return renew.renew_plane(self.old, lot.samples.empty or lot.samples.good), "a new plane of the belt"
        return self._with_new_threshold(self.old, lot, screening)

    def _measured(self, fitted: Recipe, change: str, plan: Plan, lot: Lot) -> tuple[Recipe, str]:
        """With the plan's measurements, after any fit."""
        new = with_measurements(fitted, plan, lot.samples.good, self.progress).recipe
        of_the_fit = () if self.job == "measure" else fitted.made.summary
        new = replace(new, made=replace(new.made, summary=(*of_the_fit, *new.made.summary)))
        return new, ", with ".join(filter(None, (change, changes_in_words(self.old or fitted, new))))

    def _with_new_threshold(self, old: Recipe, lot: Lot, screening: Screening) -> tuple[Recipe, str]:
        assert screening.view
        base = replace(old, view=screening.view)
        if self.job == "bind":
            options = renew.options_for_camera(old, screening.view.size, self._view_changes(lot))
            base = replace(base, camera=lot.camera, made=replace(old.made, options=old.made.options | options))
            base = teach.without_unsound_frames(base)
        unseen = renew.not_fitted(old, screening.good)
        base = teach.with_good_parts(base, unseen)
        new = renew.renew_threshold(
            reseated(self._in_use, base), unseen, self.changes.get("false_reject"), self.progress
        )
        summary = (*new.made.summary, *teach.limits_in_words(old.view.limits, new.view.limits))
        change = "a new view and threshold, for another camera" if self.job == "bind" else "a new threshold"
        return replace(new, made=replace(new.made, summary=summary)), change

    def _kept_set(self) -> list[Known]:
        state_dir = self.config.state_dir
        return [*kept_set(state_dir, self.product, "good"), *kept_set(state_dir, self.product, "bad")]

    def _compared(
        self, new: Recipe, lot: Lot, screening: Screening, test_tree: Path | None
    ) -> tuple[Inspector, Comparison]:
        """The revision, with a lower threshold if made marks need one, and how it compares but for the kept set."""
        known = screening.known_bad()
        if test_tree:
            known += _known_parts_in(test_tree)
        is_new_fit = self.job in TRAINS_WEIGHTS
        candidate = Inspector(new, self.config.runtime) if is_new_fit else reseated(self._in_use, new)
        self.progress("Comparing with the recipe in use", 0, 1)
        comparison = compare(self._in_use, candidate, (), unconfirmed(self.config.state_dir, self.product))
        trial = comparison.marks
        if trial and self.job != "plane" and "false_reject" not in self.changes:
            novel_parts = len(screening.accepted) + len(screening.shifted) if is_new_fit else 0
            new, trial = held_to_marks(new, trial, novel_parts)
        candidate = reseated(candidate, new)
        parts = replay(self._in_use, candidate, known)
        lost = things_lost(self._in_use.recipe.view, new.view, joined(lot.samples.empty, lot.samples.good))
        self.progress("Comparing with the recipe in use", 1, 1)
        return candidate, Comparison(parts, trial, (*comparison.doubts, *lost))


def _known_parts_in(tree: Path) -> list[Known]:
    """Each frame is read again when it is replayed, so that they are never all in memory."""
    cases = read_cases(tree)

    def read_frame(index: int) -> Frame:
        return cases[index].frame

    return [
        Known(f"{case.kind}/{case.frame.name}", case.kind == GOOD, Lazy([partial(read_frame, index)]))
        for index, case in enumerate(cases)
    ]
