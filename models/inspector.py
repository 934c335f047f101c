"""The one path from a frame to its verdicts."""

import copy
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .arrays import Array
from .defects import defects_of, score_of
from .errors import InputError
from .frame import Frame
from .geometry.crop import Crop
from .geometry.parts import Flaw, Part
from .maps import AnomalyMap
from .methods.check import Reading
from .methods.loading import open_check
from .recipe import Recipe
from .runtimes import open_engine
from .verdict import MAX_DEFECTS, CheckScore, Finding, Reason, Verdict, same_defect
from .view import Detections

log = logging.getLogger(__name__)

MAX_AT_ONCE = 8  # parts through the graph together, which bounds the memory
TURNED_DEGREES = 10  # from here on, light and depth shadows fall on a part in a way that was not taught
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


class Inspector:
    """A recipe, ready to judge. `runtime` is auto or a runtime's name; `cache` holds built engines."""

    def __init__(self, recipe: Recipe, runtime: str = "auto", cache: Path | None = None) -> None:
        self.recipe = recipe
        self._checks = [open_check(spec) for spec in recipe.checks]
        # A GPU runs one graph at a time, and no verdict may wait for a watch.
        beside = "cpu" if recipe.checks and runtime != "cpu32" else runtime
        runtimes = [runtime] * len(recipe.checks) + [beside] * len(recipe.watches)
        engines = [open_engine(recipe, index, name, cache) for index, name in enumerate(runtimes)]
        self._engines, self.watch_engines = engines[: len(recipe.checks)], engines[len(recipe.checks) :]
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
        colour, depth = (None if one is None else np.ascontiguousarray(one) for one in (colour, depth))
        frame = Frame(colour, depth, self.recipe.view.lens, depth_unit_mm, label=label)
        if why := self.recipe.view.mismatch(frame):
            raise InputError(why)
        return self.inspect(frame)

    def inspect(self, frame: Frame) -> list[Finding]:
        """As if triggered: what the scene reports of its whole parts, from left to right, or else one fault."""
        laps = Laps()
        frame = self.recipe.view.conformed(frame)
        detections = self.detect(frame)
        laps.end("find")
        whole = [part for part in detections.parts if part.whole]
        judged = self.judge(frame, whole)
        findings = (
            self.recipe.view.scene.conclude(judged) if judged else [detections.trouble or nothing_whole(detections)]
        )
        return [replace(finding, stages_ms=laps | finding.stages_ms) for finding in findings]

    def detect(self, frame: Frame) -> Detections:
        """The parts in a frame. Never raises."""
        try:
            return self.recipe.view.detect(frame)
        except Exception as error:
            return Detections(trouble=_failed(error))

    def judge(self, frame: Frame, parts: Sequence[Part]) -> list[Finding]:
        """A finding for each of these parts. Never raises."""
        if not self.recipe.checks:
            return [part.placed(NO_CHECK) for part in parts]
        if self.recipe.needs_label and not (frame.label or "").strip():
            return [part.placed(NO_LABEL) for part in parts]
        try:
            starts = range(0, len(parts), MAX_AT_ONCE)
            return [found for start in starts for found in self._judge(frame, parts[start : start + MAX_AT_ONCE])]
        except Exception as error:
            failure = _failed(error)
            return [part.placed(failure) for part in parts]

    def explain(self, frame: Frame, part: Part) -> tuple[Crop, Crop | None]:
        """The crop that the checks see of a part, and what the first that predicts anything expected there."""
        crop = self.recipe.view.crop(frame, part)
        readings = self.without_label()._read([crop], Laps(), explain=True)
        expected = next((own.expected for [own] in readings if own.expected), None)
        return crop, expected(crop) if expected else None

    def _read(self, crops: Sequence[Crop], laps: Laps, explain: bool = False) -> list[list[Reading]]:
        """By check, and then by crop."""
        readings = []
        for check, engine in zip(self._checks, self._engines, strict=True):
            inputs = tuple(np.stack(same) for same in zip(*map(check.prepare, crops), strict=True))
            laps.end("prepare")
            outputs = engine.run(inputs, explain)
            laps.end("graph")
            readings.append([check.finish(own) for own in zip(*outputs, strict=True)])
            laps.end("finish")
        return readings

    def _judge(self, frame: Frame, parts: Sequence[Part]) -> list[Finding]:
        laps = Laps()
        crops = [self.recipe.view.crop(frame, part) for part in parts]
        laps.end("crop")
        readings = self._read(crops, laps)
        findings = [self._finding(part, crop, own) for part, crop, *own in zip(parts, crops, *readings, strict=True)]
        laps.end("finish")
        return [replace(finding, stages_ms=dict(laps)) for finding in findings]

    def _finding(self, part: Part, crop: Crop, readings: list[Reading]) -> Finding:
        recipe, view = self.recipe, self.recipe.view
        flaw = view.flaw(part, crop)
        if flaw and flaw.reason is Reason.PART_MISSING:
            return part.placed(Finding(flaw.reason, flaw.detail))
        least_cells = [recipe.smallest_defect / (view.cutter.pixel * reading.cell_px) ** 2 for reading in readings]
        checks = tuple(
            CheckScore(spec.method, score_of(reading.map, least), spec.threshold)
            for spec, reading, least in zip(recipe.checks, readings, least_cells, strict=True)
        )
        if not all(math.isfinite(check.score) for check in checks):
            return part.placed(Finding(Reason.ERROR, "the model gave no finite score"))
        ranked = sorted(zip(checks, readings, least_cells, strict=True), key=lambda own: -own[0].share)
        worst = ranked[0][0]
        finding = Finding(*_cause([own[:2] for own in ranked], flaw, crop.label), checks=checks)
        if flaw:
            finding = replace(finding, excess=flaw.excess)
        elif not finding.passed and (degrees := view.cutter.degrees_off(crop)) > TURNED_DEGREES:
            turned = f"it lies {degrees:.0f} degrees from any taught part, so if it is good, teach some that way"
            finding = replace(finding, detail=f"{finding.detail}; {turned}")
        drawn, defects = None, [flaw.defect] if flaw and flaw.defect else []
        for check, reading, least in (own for own in ranked if not own[1].objection):
            to_frame = crop.cells_to_frame(reading.cell_px)
            drawn = drawn or AnomalyMap(reading.map, to_frame).times(worst.threshold / check.threshold)
            if check.score > check.threshold:
                found = defects_of(reading, check.threshold, least, to_frame, view, part.height_mm)
                defects += [one for one in found if not any(same_defect(one, other) for other in defects)]
        return part.placed(replace(finding, map=drawn, defects=tuple(defects[:MAX_DEFECTS])))


def _cause(ranked: list[tuple[CheckScore, Reading]], flaw: Flaw | None, label: str | None) -> tuple[Reason, str]:
    """A fault comes first. Then a wrong label, which explains a wrong size or an odd look better than they do."""
    over = [(check, reading) for check, reading in ranked if check.score > check.threshold]
    objection = next((reading.objection for _, reading in over if reading.objection), None)
    if objection and not (flaw and flaw.reason.verdict is Verdict.FAULT):
        return objection[0], f"labelled {label}: {objection[1]}" + (f"; {flaw.detail}" if flaw else "")
    said = [f"{one.method} scores {one.score:.2f}, over its threshold of {one.threshold:.2f}" for one, _ in over]
    if flaw:
        return flaw.reason, flaw.detail
    return Reason.ANOMALY if said else Reason.OK, "; ".join(said)


def nothing_whole(detections: Detections) -> Finding:
    if not detections.parts:
        return Finding(Reason.PART_MISSING, "no part is in view")
    part = max(detections.parts, key=lambda part: part.area_px)
    return part.placed(Finding(Reason.PART_CUT_OFF, "the part touches the edge of the region"))


def crash(error: Exception) -> Finding:
    return Finding(Reason.ERROR, f"{type(error).__name__}: {error}".splitlines()[0])


def _failed(error: Exception) -> Finding:
    log.exception("Inspection failed")
    return crash(error)
