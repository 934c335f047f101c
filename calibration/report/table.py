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
    rows = [["Defect", "Escaped", *AREAS.values()]]
    for name, of_kind in named:
        rows.append([name, f"{of_kind['escaped']} of {of_kind['defective_frames']}", *_areas(of_kind)])
    return rows


def category_rows(evaluations: Mapping[str, Evaluation]) -> Rows:
    figures = with_mean(evaluations)
    named = [*figures["categories"].items(), ("mean", figures)]
    rows = [["Category", "False rejects", "Escapes", *AREAS.values()]]
    for name, of_category in named:
        rates = percent(of_category["false_reject_rate"]), percent(of_category["escape_rate"])
        rows.append([name, *rates, *_areas(of_category)])
    return rows


def with_mean(evaluations: Mapping[str, Evaluation]) -> dict[str, Any]:
    """What `evaluate --json` prints for many categories: each counts the same, as in the papers."""
    by_category = {name: evaluation.to_dict() for name, evaluation in evaluations.items()}
    by_kind: dict[str, list[dict[str, Any]]] = {}
    for category in by_category.values():
        for kind, figures in category["by_kind"].items():
            by_kind.setdefault(kind, []).append(figures)
    return {
        **means(list(by_category.values()), "false_reject_rate", "escape_rate", *AREAS),
        "by_kind": {kind: means(by_kind[kind], "escape_rate", *AREAS) for kind in sorted(by_kind)},
        "categories": by_category,
    }


def plain_words(evaluation: Evaluation) -> list[str]:
    """The false rejects and the escapes, and what the table leaves out."""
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


def mean_in_words(evaluations: Mapping[str, Evaluation]) -> list[str]:
    """The false rejects and the escapes, as means over the categories."""
    figures = with_mean(evaluations)
    return [
        f"Good parts stopped: {percent(figures['false_reject_rate'])} on average",
        f"Defective parts passed: {percent(figures['escape_rate'])} on average",
    ]


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def area(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _areas(figures: Mapping[str, Any]) -> list[str]:
    return [area(figures[key]) for key in AREAS]


def means(figures: Sequence[Mapping[str, Any]], *keys: str) -> dict[str, float | None]:
    """The mean of each key. It is None if any value is, since a mean over the rest would look like one over all."""
    columns = {key: [row[key] for row in figures] for key in keys}
    return {key: None if None in column else fmean(column) for key, column in columns.items()}
