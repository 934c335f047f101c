"""The one path from a frame to its verdicts."""

import copy
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from .arrays import Array
from .decision import finding_for, held_to_tolerances
from .errors import InputError
from .frame import Frame
from .geometry.crop import Crop
from .geometry.parts import Part
from .measurement import Measurement
from .methods.check import Reading
from .methods.loading import open_check
from .methods.measure.check import averaged, check_measurable, measure
from .recipe import Recipe
from .runtimes import open_engine
from .verdict import Finding, Reason, Verdict
from .view import Detections, Posed

log = logging.getLogger(__name__)

MAX_AT_ONCE = 8  # parts through the graph together, which bounds the memory
NO_CHECK = Finding(Reason.NOT_READY, "the recipe only watches the line, and has no check of parts")
NO_LABEL = Finding(Reason.NO_LABEL, "the recipe checks parts against their label, and none was given")


class Laps(dict[str, float]):
    """Milliseconds by stage."""

    def __init__(self) -> None:
        self._last_s = time.perf_counter()

    def end(self, stage: str) -> None:
        now_s = time.perf_counter()
        self[stage] = self.get(stage, 0) + (now_s - self._last_s) * 1000
        self._last_s = now_s


@dataclass(frozen=True)
class OtherFrames:
    """More frames of the parts that are being judged, over which their measurements are averaged."""

    sightings: Mapping[Part, Sequence[tuple[Frame, Part]]]  # by the part as it is judged; the best first
    has_time: Callable[[], bool]  # for one more


class Inspector:
    """A recipe, ready to judge. `runtime` is auto or a runtime's name; `cache` holds built engines."""

    def __init__(self, recipe: Recipe, runtime: str = "auto", cache: Path | None = None) -> None:
        check_measurable(recipe)
        self.recipe = recipe
        self._checks = [open_check(spec) for spec in recipe.checks]
        # A GPU runs one graph at a time, and no verdict may wait for a watch.
        watch_runtime = "cpu" if recipe.checks and runtime != "cpu32" else runtime
        runtimes = [runtime] * len(recipe.checks) + [watch_runtime] * len(recipe.watches)
        engines = [open_engine(recipe, index, name, cache) for index, name in enumerate(runtimes)]
        self._engines = engines[: len(recipe.checks)]
        self.watch_engines = engines[len(recipe.checks) :]
        self.runtime = engines[0].runtime

    @classmethod
    def open(cls, path: Path | str, runtime: str = "auto", cache: Path | None = None) -> "Inspector":
        return cls(Recipe.read(path), runtime, cache)

    def without_label(self) -> "Inspector":
        """The other checks, on the same engines, for parts whose label nobody knows."""
        if not self.recipe.needs_label:
            return self
        twin = copy.copy(self)
        twin.recipe = replace(self.recipe, checks=self.recipe.checks[:-1])
        twin._checks, twin._engines = self._checks[:-1], self._engines[:-1]
        return twin

    def inspect_arrays(
        self, colour: Array | None, depth: Array | None = None, depth_unit_mm: float = 1.0, label: str | None = None
    ) -> list[Finding]:
        """`inspect` for RGB uint8 (H, W, 3) and depth (H, W) that is aligned to it, from the recipe's own camera."""
        if colour is not None and (colour.dtype != np.uint8 or colour.shape[2:] != (3,)):
            raise InputError(f"colour must be uint8 RGB of shape (H, W, 3), not {colour.dtype} of {colour.shape}")
        if depth is not None and (depth.ndim != 2 or not (depth.dtype == np.uint16 or depth.dtype.kind == "f")):
            raise InputError(f"depth must be uint16 or float of shape (H, W), not {depth.dtype} of {depth.shape}")
        if colour is not None and depth is not None and depth.shape != colour.shape[:2]:
            raise InputError(f"depth of shape {depth.shape} is not aligned to colour of shape {colour.shape}")
        colour, depth = (None if image is None else np.ascontiguousarray(image) for image in (colour, depth))
        frame = Frame(colour, depth, self.recipe.view.lens, depth_unit_mm, label=label)
        if why := self.recipe.view.mismatch(frame):
            raise InputError(why)
        return self.inspect(frame)

    def inspect(self, frame: Frame) -> list[Finding]:
        """As if triggered: its whole parts from left to right and then any foreign objects, or else one fault."""
        laps = Laps()
        frame = self.recipe.view.conformed(frame)
        detections = self.detect(frame)
        laps.end("find")
        whole = [part for part in detections.parts if part.whole]
        if whole:
            findings = self.recipe.view.scene.conclude(self.judge(frame, whole))
        else:
            findings = [] if detections.foreign else [detections.trouble or nothing_whole(detections)]
        findings += [thing.flaw_finding for thing in detections.foreign]
        return [replace(finding, stages_ms=laps | finding.stages_ms) for finding in findings]

    def detect(self, frame: Frame) -> Detections:
        """The parts in a frame. Never raises."""
        try:
            return self.recipe.view.detect(frame)
        except Exception as error:
            return Detections(trouble=_failed(error))

    def judge(self, frame: Frame, parts: Sequence[Part], others: OtherFrames | None = None) -> list[Finding]:
        """A finding for each of these parts. Never raises."""
        if not self.recipe.checks:
            return [part.placed(NO_CHECK) for part in parts]
        if self.recipe.needs_label and not (frame.label or "").strip():
            return [part.placed(NO_LABEL) for part in parts]
        try:
            batches = (parts[start : start + MAX_AT_ONCE] for start in range(0, len(parts), MAX_AT_ONCE))
            findings = [finding for batch in batches for finding in self._judge(frame, batch)]
            return list(map(held_to_tolerances, self._averaged(findings, parts, others) if others else findings))
        except Exception as error:
            failure = _failed(error)
            return [part.placed(failure) for part in parts]

    def explain(self, frame: Frame, part: Part) -> tuple[Crop, Crop | None]:
        """The crop that the checks see of a part, and what a check expected to see, if any predicts that."""
        crop = self.recipe.view.crop(frame, part)
        readings = self.without_label()._read([crop], Laps(), explain=True)
        expected = next((reading.expected for [reading] in readings if reading.expected), None)
        return crop, expected(crop) if expected else None

    def _read(self, crops: Sequence[Crop], laps: Laps, explain: bool = False) -> list[list[Reading]]:
        """By check, and then by crop."""
        readings = []
        for check, engine in zip(self._checks, self._engines, strict=True):
            prepared = [check.prepare(crop) for crop in crops]
            inputs = tuple(np.stack(batch) for batch in zip(*prepared, strict=True))
            _require_finite(inputs)
            laps.end("prepare")
            outputs = engine.run(inputs, explain)
            laps.end("graph")
            finished = zip(map(check.finish, zip(*outputs, strict=True)), crops, strict=True)
            readings.append([reading.with_crop(crop) if reading.with_crop else reading for reading, crop in finished])
            laps.end("finish")
        return readings

    def _judge(self, frame: Frame, parts: Sequence[Part]) -> list[Finding]:
        laps = Laps()
        posed = [self.recipe.view.posed(frame, part) for part in parts]
        crops = list(map(self.recipe.view.cut, posed))
        laps.end("crop")
        by_crop = zip(*self._read(crops, laps), strict=True)
        findings = [
            finding_for(self.recipe, part, crop, readings, frame.is_video)
            for part, crop, readings in zip(parts, crops, by_crop, strict=True)
        ]
        laps.end("finish")
        if self.recipe.measurements:
            findings = [
                finding if finding.verdict is Verdict.FAULT else replace(finding, measurements=self._measure(part))
                for finding, part in zip(findings, posed, strict=True)
            ]
            laps.end("measure")
        return [replace(finding, stages_ms=dict(laps)) for finding in findings]

    def _measure(self, posed: Posed) -> dict[str, Measurement]:
        recipe = self.recipe
        assert recipe.gauge
        return measure(recipe.view, recipe.gauge, recipe.measurements, posed)

    def _averaged(self, findings: list[Finding], parts: Sequence[Part], others: OtherFrames) -> list[Finding]:
        """The parts take turns, so that each has had as many frames when the time is up."""
        laps = Laps()
        measured = {part: finding for part, finding in zip(parts, findings, strict=True) if finding.measurements}
        more: dict[Part, list[dict[str, Measurement]]] = {part: [] for part in measured}
        for turn in zip_longest(*(others.sightings.get(part, ()) for part in measured)):
            for part, sighting in zip(measured, turn, strict=True):
                if sighting and others.has_time():
                    more[part].append(self._measure(self.recipe.view.posed(*sighting)))
        laps.end("average")
        for part, finding in measured.items():
            means = averaged(self.recipe.measurements, finding.measurements, more[part])
            measured[part] = replace(finding, measurements=means, stages_ms=finding.stages_ms | laps)
        return [measured.get(part, finding) for part, finding in zip(parts, findings, strict=True)]


def nothing_whole(detections: Detections) -> Finding:
    """The fault of a frame that shows no whole part."""
    if not detections.parts:
        return Finding(Reason.PART_MISSING, "no part is in view")
    part = max(detections.parts, key=lambda part: part.area_px)
    return part.placed(Finding(Reason.PART_CUT_OFF, "the part touches the edge of the region"))


def crash(error: Exception) -> Finding:
    """The fault for an exception."""
    return Finding(Reason.ERROR, f"{type(error).__name__}: {error}".splitlines()[0])


def _require_finite(inputs: Sequence[Array]) -> None:
    """A runtime may turn any other value into a low score."""
    if not all(np.isfinite(batch).all() for batch in inputs if batch.dtype.kind == "f"):
        raise ValueError("the crop holds values that are not finite")


def _failed(error: Exception) -> Finding:
    log.exception("Inspection failed")
    return crash(error)
