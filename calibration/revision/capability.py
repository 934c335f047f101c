"""How well a station measures: a type 1 study of one master part, and gauge R&R over several parts, by ANOVA."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.measurement import MeasurementSpec

from .gauge import Trial

MASTER = "master"  # the name of the known part whose true values are known
# What customers usually ask. With fewer readings the figures are given, but not judged.
MIN_CG = 1.33
MAX_GRR, MAX_CONDITIONAL_GRR = 0.1, 0.3
MIN_MASTER_READINGS = 25
MIN_PARTS, MIN_GRR_READINGS = 5, 30
STUDY_SIGMAS = 6
TOLERANCE_SHARE = 0.2  # that the study's spread may take, in a type 1 study
CATEGORY_FACTOR = 1.41

CAPABLE, CONDITIONAL, NOT_CAPABLE, TOO_FEW, NO_TOLERANCE = (
    "capable",
    "conditional",
    "not capable",
    "too few readings",
    "needs both limits",
)


@dataclass(frozen=True)
class TypeOne:
    readings: int
    mean: float
    deviation: float
    reference: float | None
    bias: float | None
    cg: float | None  # None without a tolerance, or where every reading was the same
    cgk: float | None  # also without a reference
    judgement: str

    @classmethod
    def of(cls, values: Sequence[float], reference: float | None, tolerance: float | None) -> "TypeOne":
        mean, deviation = float(np.mean(values)), float(np.std(values, ddof=1))
        bias = None if reference is None else mean - reference
        cg = cgk = None
        if tolerance and np.ptp(values):
            room, spread = TOLERANCE_SHARE * tolerance, STUDY_SIGMAS * deviation
            cg, cgk = room / spread, None if bias is None else (room - 2 * abs(bias)) / spread
        if not tolerance:
            judgement = NO_TOLERANCE
        elif len(values) < MIN_MASTER_READINGS:
            judgement = TOO_FEW
        elif cg is None:
            judgement = "every reading is the same"
        elif min(cg, math.inf if cgk is None else cgk) < MIN_CG:
            judgement = NOT_CAPABLE
        else:
            judgement = "needs a reference" if cgk is None else CAPABLE
        return cls(len(values), mean, deviation, reference, bias, cg, cgk, judgement)


@dataclass(frozen=True)
class Grr:
    """The variations are standard deviations."""

    parts: int
    operators: int
    repeats: int
    repeatability: float
    reproducibility: float  # of the operators, and of their interaction with the parts
    grr: float
    part_variation: float
    of_variation: float | None  # GRR as a share of the total variation; None where nothing varied
    of_tolerance: float | None
    categories: int | None  # that it can tell the parts into (ndc)
    judgement: str

    @classmethod
    def of(cls, values: Array, tolerance: float | None) -> "Grr":
        """`values` is (parts, operators, repeats). It is judged by the tolerance if there is one."""
        parts, operators, repeats = values.shape
        repeatability, reproducibility, between_parts = _variances(values)
        grr, part_variation = math.sqrt(repeatability + reproducibility), math.sqrt(between_parts)
        of_variation = grr / math.hypot(grr, part_variation) if np.ptp(values) else None
        of_tolerance = STUDY_SIGMAS * grr / tolerance if tolerance else None
        categories = int(CATEGORY_FACTOR * part_variation / grr) if np.ptp(values, axis=(1, 2)).any() else None
        share = of_variation if of_tolerance is None else of_tolerance
        if parts < MIN_PARTS or values.size < MIN_GRR_READINGS:
            judgement = TOO_FEW
        elif share is None:
            judgement = "every reading is the same"
        else:
            judgement = CAPABLE if share <= MAX_GRR else CONDITIONAL if share <= MAX_CONDITIONAL_GRR else NOT_CAPABLE
        variations = math.sqrt(repeatability), math.sqrt(reproducibility), grr, part_variation
        return cls(parts, operators, repeats, *variations, of_variation, of_tolerance, categories, judgement)


def _variances(values: Array) -> tuple[float, float, float]:
    """Repeatability, reproducibility and the parts' own, by a crossed two-way ANOVA with random effects.

    An interaction that is no larger than chance would make it is pooled with the repeatability.
    """
    parts, operators, repeats = values.shape
    centred = values - values.mean()
    cells = centred.mean(2)
    by_part, by_operator = cells.mean(1, keepdims=True), cells.mean(0, keepdims=True)
    error_sum, error_degrees = float(np.sum((centred - cells[..., None]) ** 2)), parts * operators * (repeats - 1)
    crossed_sum, crossed_degrees = (
        repeats * float(np.sum((cells - by_part - by_operator) ** 2)),
        (parts - 1) * (operators - 1),
    )
    error, crossed = error_sum / error_degrees, crossed_sum / max(crossed_degrees, 1)
    if crossed <= error:
        error = crossed = (error_sum + crossed_sum) / (error_degrees + crossed_degrees)
    of_operators = float(np.sum(by_operator**2)) / max(operators - 1, 1) - crossed / (parts * repeats)
    of_parts = float(np.sum(by_part**2)) / (parts - 1) - crossed / (operators * repeats)
    return error, max(of_operators, 0) + (crossed - error) / repeats, max(of_parts, 0)


@dataclass(frozen=True)
class Capability:
    """Of one measurement. A study is None until there are readings for it."""

    name: str
    unit: str
    min: float | None
    max: float | None
    not_measured: int  # trials that gave no value
    type_one: TypeOne | None
    grr: Grr | None

    @classmethod
    def of(cls, spec: MeasurementSpec, trials: Sequence[Trial], reference: float | None) -> "Capability":
        """`reference` is the master's true value."""
        tolerance = None if spec.min is None or spec.max is None else spec.max - spec.min
        values: dict[tuple[str, str], list[float]] = {}
        for trial in trials:
            if (value := trial.values.get(spec.name)) is not None:
                values.setdefault((trial.part, trial.operator), []).append(value)
        of_master = [value for (part, _), readings in values.items() if part == MASTER for value in readings]
        crossed = _crossed({key: readings for key, readings in values.items() if key[0] != MASTER})
        return cls(
            spec.name,
            spec.unit,
            spec.min,
            spec.max,
            len(trials) - sum(map(len, values.values())),
            TypeOne.of(of_master, reference, tolerance) if len(of_master) > 1 else None,
            None if crossed is None else Grr.of(crossed, tolerance),
        )

    def in_words(self) -> list[str]:
        lines = []
        if study := self.type_one:
            figures = f"Cg {figure(study.cg)}, Cgk {figure(study.cgk)}"
            lines.append(f"{self.name}: {figures}, from {study.readings} readings of the master: {study.judgement}")
        if grr := self.grr:
            figures = f"GRR {share(grr.of_tolerance)} of the tolerance and {share(grr.of_variation)} of the variation"
            lines.append(f"{self.name}: {figures}, from {grr.parts} parts: {grr.judgement}")
        return lines


def figure(value: float | None, places: int = 2) -> str:
    return "unknown" if value is None else f"{value:.{places}f}"


def share(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.1%}"


def _crossed(values: dict[tuple[str, str], list[float]]) -> Array | None:
    """(parts, operators, repeats): the parts that every operator ran twice or more, each as often as the least."""
    repeated = {key: readings for key, readings in values.items() if len(readings) > 1}
    operators = sorted({operator for _, operator in repeated})
    parts = sorted({part for part, _ in repeated if all((part, operator) in repeated for operator in operators)})
    if len(parts) < 2:
        return None
    repeats = min(len(repeated[part, operator]) for part in parts for operator in operators)
    return np.array([[repeated[part, operator][:repeats] for operator in operators] for part in parts])
