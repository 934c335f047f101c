"""The studies' figures as rows of text, and their means over the categories of a data set."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..report.table import AREAS, Rows, area, means
from .plan import STUDIES

COUNTS = ("good_parts", "test_frames", "frames_without_part")


def with_mean(each: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Each category counts the same, as in the paper. A row that one of them lacks has no mean."""
    categories = list(each.values())
    studies: dict[str, Any] = {}
    for name, rows in categories[0]["studies"].items():
        by_category = [category["studies"][name] for category in categories]
        shared_rows = [row for row in rows if all(row in table for table in by_category)]
        studies[name] = {row: means([table[row] for table in by_category], *AREAS) for row in shared_rows}
    counts = {name: sum(category[name] for category in categories) for name in COUNTS}
    return categories[0] | counts | {"studies": studies, "categories": dict(each)}


def tables(figures: Mapping[str, Any]) -> Iterator[tuple[str, Rows]]:
    """Each title with its rows, after a line on what was measured."""
    heading = "{method}, {size}: {good_parts} good parts to fit on, and {test_frames} test frames".format(**figures)
    if "categories" in figures:
        heading += f"; means of {len(figures['categories'])} categories"
    if missed := figures["frames_without_part"]:
        heading += f". No whole part was found in {missed}, which every row counts as stopped"
    yield f"{heading}.", []
    for name, rows in figures["studies"].items():
        body = [[row, *(area(areas[key]) for key in AREAS)] for row, areas in rows.items()]
        yield STUDIES[name], [["", *AREAS.values()], *body]
