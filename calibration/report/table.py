"""The figures as rows of text, for the terminal and the page alike."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from ..evaluate import Evaluation

AREAS = {
    "image_auroc": "Image AUROC",
    "pixel_auroc": "Pixel AUROC",
    "pixel_ap": "Pixel AP",
    "aupro_30": "AUPRO 30%",
    "aupro_1": "AUPRO 1%",
    "sampled_aupro_30": "Sampled AUPRO 30%",
    "sampled_aupro_1": "Sampled AUPRO 1%",
}

Rows = list[list[str]]  # the headings first, and the total last


def kind_rows(evaluation: Evaluation) -> Rows:
    figures = evaluation.to_dict()
    named = [*figures["by_kind"].items(), ("all", figures)]
    rows = [[name, f"{one['escaped']} of {one['defective_frames']}", *_areas(one)] for name, one in named]
    return [["Defect", "Escaped", *AREAS.values()], *rows]


def category_rows(evaluations: Mapping[str, Evaluation]) -> Rows:
    figures = with_mean(evaluations)
    named = [*figures["categories"].items(), ("mean", figures)]
    rows = [[name, percent(one["false_reject_rate"]), percent(one["escape_rate"]), *_areas(one)] for name, one in named]
    return [["Category", "False rejects", "Escapes", *AREAS.values()], *rows]


def with_mean(evaluations: Mapping[str, Evaluation]) -> dict[str, Any]:
    """What `evaluate --json` prints for many categories: each counts the same, as in the papers."""
    each = {name: evaluation.to_dict() for name, evaluation in evaluations.items()}
    kinds = sorted({kind for one in each.values() for kind in one["by_kind"]})
    of_kind = {kind: [one["by_kind"][kind] for one in each.values() if kind in one["by_kind"]] for kind in kinds}
    return {
        **means(list(each.values()), "false_reject_rate", "escape_rate", *AREAS),
        "by_kind": {kind: means(figures, "escape_rate", *AREAS) for kind, figures in of_kind.items()},
        "categories": each,
    }


def plain_words(evaluation: Evaluation) -> list[str]:
    """The two numbers that a plant buys, and what the table leaves out."""
    good, overall = len(evaluation.good), evaluation.overall
    scrapped = f"{evaluation.false_rejects} of {good} ({percent(evaluation.false_reject_rate)})"
    if reasons := evaluation.to_dict()["false_reject_reasons"]:
        scrapped += ": " + ", ".join(f"{count} {reason}" for reason, count in reasons.items())
    escaped = f"{overall.escaped} of {overall.defective_frames} ({percent(overall.escape_rate)})"
    lines = [
        f"Good parts stopped: {scrapped if good else 'unknown, as none was tried'}",
        f"Defective parts passed: {escaped if evaluation.bad else 'unknown, as none was tried'}",
    ]
    if evaluation.unmasked:
        lines.append(f"Defective frames that have no mask, and are not in the pixel metrics: {evaluation.unmasked}")
    return lines


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def area(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _areas(figures: Mapping[str, Any]) -> list[str]:
    return [area(figures[key]) for key in AREAS]


def means(figures: Sequence[Mapping[str, Any]], *keys: str) -> dict[str, float | None]:
    """A mean over only some of them would pass for the mean over all, so it is None."""
    columns = {key: [one[key] for one in figures] for key in keys}
    return {key: None if None in column else fmean(column) for key, column in columns.items()}
