"""The studies' figures as rows of text, and their means over the categories of a data set."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..report.table import AREAS, Rows, area, means
from .plan import STUDIES

COUNTS = ("good_parts", "test_frames", "frames_without_part")


def with_mean(each: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Each category counts the same, as in the paper. A row that one of them lacks has no mean."""
    first = next(iter(each.values()))
    studies: dict[str, Any] = {}
    for name, rows in first["studies"].items():
        own = [one["studies"][name] for one in each.values()]
        studies[name] = {
            row: means([one[row] for one in own], *AREAS) for row in rows if all(row in one for one in own)
        }
    counts = {name: sum(one[name] for one in each.values()) for name in COUNTS}
    return first | counts | {"studies": studies, "categories": dict(each)}


def tables(figures: Mapping[str, Any]) -> Iterator[tuple[str, Rows]]:
    """Each title with its rows, after a line on what was measured."""
    told = "{method}, {size}: {good_parts} good parts to fit on, and {test_frames} test frames".format(**figures)
    if "categories" in figures:
        told += f"; means of {len(figures['categories'])} categories"
    if missed := figures["frames_without_part"]:
        told += f". No whole part was found in {missed}, which every row counts as stopped"
    yield f"{told}.", []
    for name, rows in figures["studies"].items():
        body = [[row, *(area(own[key]) for key in AREAS)] for row, own in rows.items()]
        yield STUDIES[name], [["", *AREAS.values()], *body]
