"""The pipeline: a recipe, its engines and their measured speed. It never changes; a new one takes its place."""

import time
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from depthgate.models.errors import InputError
from depthgate.models.frame import Frame
from depthgate.models.geometry.parts import Part
from depthgate.models.inspector import OtherFrames
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes.engine import Engine
from depthgate.models.verdict import Finding, Reason
from depthgate.models.view import Detections

from ..cameras.made_for import other_camera
from .threads import in_background

WARM_UP_RUNS = 3
MIN_WARM_UP_LIMIT_S = 30.0  # for one run; the first on a GPU takes seconds


class Inspects(Protocol):
    """What the station uses of an Inspector."""

    @property
    def recipe(self) -> Recipe: ...
    @property
    def runtime(self) -> str: ...
    @property
    def watch_engines(self) -> Sequence[Engine]: ...
    def detect(self, frame: Frame) -> Detections: ...
    def judge(self, frame: Frame, parts: Sequence[Part], others: OtherFrames | None = None) -> list[Finding]: ...


@dataclass(frozen=True, eq=False)
class Pipeline:
    inspector: Inspects
    job_s: float  # how long it took to judge one frame's parts at the warm-up

    @classmethod
    def warmed_up(cls, inspector: Inspects, deadline_s: float) -> "Pipeline":
        """Run and time an inspector that does not serve yet. Raises InputError if it hangs."""
        limit_s = max(MIN_WARM_UP_LIMIT_S, 2 * deadline_s)
        times_s = []
        for _ in range(WARM_UP_RUNS):
            run = in_background("warm-up", lambda: time_blank_job(inspector))
            if not wait([run], limit_s).done:
                raise InputError(f"{inspector.recipe.name} gave no result within {limit_s:g} s")
            times_s.append(run.result())
        # The fastest run, because the others were cold or shared the processor with the pipeline in use.
        return cls(inspector, min(times_s))

    @property
    def recipe(self) -> Recipe:
        return self.inspector.recipe

    def detect(self, frame: Frame) -> Detections:
        """Find the parts in a frame."""
        if why := other_camera(self.recipe, frame):
            return Detections(trouble=Finding(Reason.WRONG_CAMERA, why))
        return self.inspector.detect(frame)

    def judge(self, frame: Frame, parts: Sequence[Part], others: OtherFrames | None = None) -> list[Finding]:
        """A finding for each of these parts."""
        return self.inspector.judge(frame, parts, others) if others else self.inspector.judge(frame, parts)


def time_blank_job(inspector: Inspects) -> float:
    """The seconds that it takes to judge a blank frame, with as many parts as one real job has."""
    view = inspector.recipe.view
    width, height = view.size
    frame = Frame(np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint16), view.lens, label="none")
    parts = [Part(*view.spot_px, area_px=1, box=view.region)] * max(view.scene.fixed_places, 1)
    began_s = time.monotonic()
    inspector.judge(frame, parts)
    return time.monotonic() - began_s
