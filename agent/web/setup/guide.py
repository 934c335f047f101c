"""The guide: the steps from good parts to a recipe that serves. The station holds them, for all panels."""

import json
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from depthgate.calibration.options import MIN_PARTS
from depthgate.models.errors import first_line

from ...inspection.port import Refused
from ...inspection.state import StationState
from ...inspection.threads import in_background
from ...recipes.capture_folders import delete_frames, new_capture
from ...recipes.choice import Revision
from ...recipes.job import Job
from ...recipes.store import RecipeStore
from ...service.commands import Commands
from .guide_jobs import capture_parts, make_recipe, try_parts
from .plan import GuideRequest, Plan

# `empty`, `captured` and `review` wait for a person. Each of the others is a job, which ends in one of those.
Step = Literal["empty", "capture", "captured", "fit", "review", "try"]


@dataclass
class _Run:
    plan: Plan
    step: Step = "empty"
    turn: int = 0  # counts the jobs
    job: Job = field(default_factory=Job)  # the last
    folder: Path | None = None  # of the capture
    captured: list[dict[str, Any]] = field(default_factory=list)  # its parts
    review: dict[str, Any] | None = None  # of the recipe that was made
    error: str | None = None  # of the last job


class Guide:
    """For any thread. One run at a time; it ends when its recipe serves, or when it is cancelled."""

    def __init__(self, state: StationState, commands: Commands) -> None:
        self._state = state
        self._commands = commands
        self._lock = threading.RLock()
        self._run: _Run | None = None
        self._turns = 0

    def outline(self) -> dict[str, Any] | None:
        """Where the run stands, in few bytes. None if there is none."""
        with self._lock:
            run = self._current()
            if run is None:
                return None
            plan = run.plan
            return {
                "job": plan.job,
                "product": plan.product,
                "who": plan.who,
                "wanted_parts": plan.parts,
                "min_parts": MIN_PARTS,
                "shows_empty": plan.shows_empty,
                "step": run.step,
                "turn": run.turn,
                "parts": len(self._parts(run)),
                "error": run.error,
                **run.job.news,
            }

    def details(self, after: int) -> dict[str, Any]:
        """With the step's parts, from the one with this index on; and the review of the recipe."""
        with self._lock:
            run = self._current()
            items = self._parts(run)[after:] if run else []
            return {"guide": self.outline(), "items": items, "review": run and run.review}

    def begin(self, request: GuideRequest, who: str) -> None:
        with self._lock:
            if run := self._current():
                raise Refused(f"{run.plan.who} is setting up {run.plan.product}; finish or cancel that first")
            run = self._run = _Run(Plan.of(request, self._state, who), turn=self._next_turn())
            if run.plan.job == "teach":
                self._fit(run)
            elif not run.plan.shows_empty:
                self.capture()

    def capture(self) -> None:
        """The belt is empty. Parts of an earlier capture are dropped."""
        with self._lock:
            run = self._at("empty")
            run.folder = new_capture(self._state.config.state_dir, run.plan.product)
            self._start(run, "capture", self._after_capture, capture_parts, run.plan, run.folder)

    def finish(self) -> None:
        """End the capture with the parts seen so far."""
        with self._lock:
            self._at("capture").job.finish()

    def again(self) -> None:
        """Go back, to capture other parts."""
        with self._lock:
            run = self._at("capture", "captured", "review", "try")
            if run.plan.job == "teach":
                raise Refused("these parts were marked, and not captured")
            run.job.cancel()
            self._run = _Run(run.plan, turn=self._next_turn())

    def fit(self, leave_out: Sequence[str]) -> None:
        """Learn from the capture, without the parts whose frames have these names."""
        with self._lock:
            run = self._at("captured")
            unwanted = _frames_showing(run.captured, leave_out)
            if run.folder:
                delete_frames(run.folder, unwanted)
            run.captured = [part for part in run.captured if part["name"] not in unwanted]
            self._fit(run)

    def try_out(self) -> None:
        with self._lock:
            run = self._at("review", "try")
            assert run.review
            file = RecipeStore(self._state.config).file(Revision(run.plan.product, run.review["sha"]))
            self._start(run, "try", lambda run, answer: None, try_parts, file)

    def apply(self, who: str, allow_escapes: bool = False) -> None:
        """Ask for the recipe's activation. If that fails, the review is still there."""
        with self._lock:
            run = self._at("review", "try")
            assert run.review
            arguments = {"sha": run.review["sha"], "name": run.plan.product, "of": run.plan.old_sha}
            self._commands.run("activate", arguments | {"allow_escapes": allow_escapes}, who)
            run.job.cancel()
            run.step, run.turn, run.job = "review", self._next_turn(), Job()

    def cancel(self) -> None:
        with self._lock:
            if self._run:
                self._run.job.cancel()
            self._run = None

    def _current(self) -> _Run | None:
        run = self._run
        if run and run.review and run.review["sha"] == self._state.recipe.sha:
            self.cancel()
        return self._run

    def _at(self, *steps: Step) -> _Run:
        run = self._current()
        if run is None or run.step not in steps:
            raise Refused("the set-up is no longer at that step")
        return run

    @staticmethod
    def _parts(run: _Run) -> list[dict[str, Any]]:
        return run.job.items if run.step in ("capture", "try") else run.captured

    def _next_turn(self) -> int:
        self._turns += 1
        return self._turns

    def _fit(self, run: _Run) -> None:
        self._start(run, "fit", self._after_fit, make_recipe, run.plan, run.folder)

    def _start(
        self, run: _Run, step: Step, then: Callable[[_Run, bytes], None], work: Callable[..., bytes], *arguments: object
    ) -> None:
        """`then` is given the job's answer, unless the run has moved on. A failure goes back a step."""
        run.job.cancel()
        job, config = Job(), self._state.config
        run.step, run.turn, run.job, run.error = step, self._next_turn(), job, None

        def on_end(outcome: Future[bytes]) -> None:
            with self._lock:
                if self._run is not run or run.job is not job:
                    return
                if error := outcome.exception():
                    step_before: dict[Step, Step] = {"capture": "empty", "fit": "captured", "try": "review"}
                    run.step, run.turn, run.error = step_before[step], self._next_turn(), first_line(error)
                else:
                    job.news = job.news | {"wants_parts": False}
                    then(run, outcome.result())

        in_background("guide", lambda: job.run(work, config, *arguments)).add_done_callback(on_end)

    def _after_capture(self, run: _Run, answer: bytes) -> None:
        run.step, run.captured = "captured", run.job.items
        if run.plan.job == "bind":  # the recipe in use screens these parts, so nobody need look at them
            self._fit(run)

    def _after_fit(self, run: _Run, answer: bytes) -> None:
        run.step, run.review = "review", json.loads(answer)
        if run.plan.job == "bind" and run.review and not run.review["blinder"]:
            try:
                self.apply(run.plan.who)
            except Refused as refusal:
                run.error = str(refusal)


def _frames_showing(parts: list[dict[str, Any]], names: Sequence[str]) -> set[str]:
    """The frames of these names, and those of parts that came so soon before or after that they may show them too."""
    places = [place for place, part in enumerate(parts) if part["name"] in names]
    return {
        part["name"]
        for place, part in enumerate(parts)
        if any(abs(place - other) <= part["neighbours"] for other in places)
    }
