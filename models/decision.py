"""From what the checks read on a part's crop to its finding: the reason, the defects and the map."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from .defects import defects_of, score_of
from .geometry.crop import Crop
from .geometry.parts import Flaw, Part
from .maps import AnomalyMap
from .measurement import Measurement, amount, limits_in_words
from .methods.check import Reading
from .recipe import CheckSpec, Recipe
from .verdict import MAX_DEFECTS, CheckScore, Defect, Finding, Reason, Verdict, same_defect
from .view import View

TURNED_DEGREES = 10  # from here on, light and depth shadows fall on a part in a way that was not taught
MAX_VIDEO_SEVERITY = 1.3  # times the threshold, to which a codec's artefacts can lift a good part
# A measurement says more exactly what is wrong than these do. Every other reason explains an odd measurement.
VAGUER_REASONS = (
    Reason.OK,
    Reason.ANOMALY,
    Reason.WRONG_SIZE,
    Reason.WRONG_HEIGHT,
    Reason.WRONG_VOLUME,
    Reason.WRONG_COLOUR,
)


class _Scored(NamedTuple):
    check: CheckScore
    reading: Reading
    min_cells: float  # of its map, that a defect must cover

    @property
    def is_over(self) -> bool:
        return self.check.score > self.check.threshold


def finding_for(recipe: Recipe, part: Part, crop: Crop, readings: Sequence[Reading], is_video: bool) -> Finding:
    """`readings` has one for each of the recipe's checks."""
    view = recipe.view
    flaw = view.flaw(part, crop)
    if flaw and flaw.reason is Reason.PART_MISSING:
        return part.placed(Finding(flaw.reason, flaw.detail))
    scores = [_scored(recipe, spec, reading) for spec, reading in zip(recipe.checks, readings, strict=True)]
    checks = tuple(scored.check for scored in scores)
    if not all(math.isfinite(check.score) for check in checks):
        return part.placed(Finding(Reason.ERROR, "the model gave no finite score"))

    ranked = sorted(scores, key=lambda scored: -scored.check.share)
    reason, detail = _cause(ranked, flaw, crop.label)
    finding = Finding(reason, detail, checks=checks, map=_map(ranked, crop))
    if flaw:
        finding = replace(finding, excess=flaw.excess)
    elif not finding.passed and (degrees := view.cutter.degrees_off(crop)) > TURNED_DEGREES:
        turned = f"it lies {degrees:.0f} degrees from any taught part, so if it is good, teach some that way"
        finding = replace(finding, detail=f"{detail}; {turned}")
    elif reason is Reason.ANOMALY and is_video and finding.severity < MAX_VIDEO_SEVERITY:
        compressed = "the picture is compressed video, so if the part is good, teach some from this source"
        finding = replace(finding, detail=f"{detail}; {compressed}")
    return part.placed(replace(finding, defects=_defects(ranked, flaw, view, part, crop)))


def held_to_tolerances(finding: Finding) -> Finding:
    """With the reason that its measurements give: a fault if one was not made, and else a reject if one is outside."""
    failed = {name: measured for name, measured in finding.measurements.items() if not measured.ok}
    if not failed:
        return finding
    details = [_failure_in_words(name, measured) for name, measured in failed.items()]
    if finding.reason not in VAGUER_REASONS:
        return replace(finding, detail="; ".join([finding.detail, *details]))
    are_all_made = all(measured.value is not None for measured in failed.values())
    reason = Reason.OUT_OF_TOLERANCE if are_all_made else Reason.NOT_MEASURED
    return replace(finding, reason=reason, detail="; ".join(filter(None, [*details, finding.detail])), excess=math.inf)


def _failure_in_words(name: str, measured: Measurement) -> str:
    if measured.value is None:
        return f"{name} cannot be measured: {measured.problem}"
    mean = f" (the mean of {measured.frames} frames)" if measured.frames > 1 else ""
    limits = limits_in_words(measured.min, measured.max, measured.unit)
    return f"{name} is {amount(measured.value, measured.unit)}{mean}, and must be {limits}"


def _scored(recipe: Recipe, spec: CheckSpec, reading: Reading) -> _Scored:
    min_cells = recipe.smallest_defect / (recipe.view.cutter.pixel * reading.cell_px) ** 2
    return _Scored(CheckScore(spec.method, score_of(reading.map, min_cells), spec.threshold), reading, min_cells)


def _cause(ranked: list[_Scored], flaw: Flaw | None, label: str | None) -> tuple[Reason, str]:
    """A fault comes first. Then a wrong label, which explains a wrong size or an odd look better than they do."""
    if flaw and flaw.reason.verdict is Verdict.FAULT:
        return flaw.reason, flaw.detail
    over = [scored for scored in ranked if scored.is_over]
    has_other_cause = flaw is not None or len(over) > 1
    objecting = (reading for _, reading, _ in over if not (reading.is_last_resort and has_other_cause))
    if objection := next((reading.objection for reading in objecting if reading.objection), None):
        reason, why = objection
        detail = f"labelled {label}: {why}"
        return reason, f"{detail}; {flaw.detail}" if flaw else detail
    if flaw:
        return flaw.reason, flaw.detail
    if not over:
        return Reason.OK, ""
    checks = [scored.check for scored in over]
    said = (f"{check.method} scores {check.score:.2f}, over its threshold of {check.threshold:.2f}" for check in checks)
    return Reason.ANOMALY, "; ".join(said)


def _map(ranked: list[_Scored], crop: Crop) -> AnomalyMap | None:
    """That of the worst check that draws one, in the units of the worst of all."""
    for check, reading, _ in ranked:
        if not reading.objection:
            drawn = AnomalyMap(reading.map, crop.cells_to_frame(reading.cell_px))
            return drawn.times(ranked[0].check.threshold / check.threshold)
    return None


def _defects(ranked: list[_Scored], flaw: Flaw | None, view: View, part: Part, crop: Crop) -> tuple[Defect, ...]:
    """A defect that several checks see is listed once."""
    defects = [flaw.defect] if flaw and flaw.defect else []
    for scored in ranked:
        check, reading, min_cells = scored
        if scored.is_over and not reading.objection:
            to_frame = crop.cells_to_frame(reading.cell_px)
            found = defects_of(reading, check.threshold, min_cells, to_frame, view, part.height_mm)
            defects += [defect for defect in found if not any(same_defect(defect, other) for other in defects)]
    return tuple(defects[:MAX_DEFECTS])
