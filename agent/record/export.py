"""Results as CSV for a spreadsheet."""

import csv
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from .database import reading, storable
from .query import Filter, find, where

ENCODING = "utf-8-sig"  # the byte-order mark tells Excel that it is UTF-8
COLUMNS = (
    "id", "captured_at", "station", "part_id", "lane", "verdict", "reason", "score", "threshold", "x_mm", "y_mm",
    "age_ms", "recipe", "recipe_sha", "frame", "simulated", "verification", "detail", "picture", "label",
)  # fmt: skip
DEFECT_COLUMNS = ("kind", "appearance", "length_mm", "area_mm2", "depth_mm", "x_mm", "y_mm", "area_px", "x_px", "y_px")
PLACES = 2  # after the point, of a defect's figures
# What a spreadsheet leaves alone: it starts with a letter, and is no truth value or date such as "MAR-1".
_PLAIN_TEXT = re.compile(
    r"(?!(true|false)\s*$|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[\W\d]+$)[^\W\d_]", re.IGNORECASE
)


class CsvExport:
    """After the fixed columns come those of each defect, and then one for each measurement."""

    def __init__(self, folder: Path, wanted: Filter, marked_kinds: Mapping[int, str]) -> None:
        """A kind that a person gave, by the result's id, replaces the station's for its first defect.

        A record that cannot be read fails here, before anything is written.
        """
        self._folder = folder
        self._marked_kinds = marked_kinds
        clause, values = where(wanted)
        names = "SELECT json_group_array(key) FROM json_each(result, '$.measurements')"
        query = f"SELECT DISTINCT ({names}), json_array_length(result, '$.defects') FROM results {clause}"
        with reading(folder) as database:
            # A result that comes later could need more columns.
            (last_id,) = database.execute("SELECT coalesce(max(id), 0) FROM results").fetchone()
            shapes = database.execute(query, values).fetchall()
        self._wanted = replace(wanted, max_id=last_id)
        self._measurements = list(dict.fromkeys(name for names, _ in shapes for name in json.loads(names)))
        self._defects = max([1, *(count or 0 for _, count in shapes)])

    def write(self, out: TextIO) -> int:
        """Write a row for each result, oldest first, and return how many."""
        # All text is quoted, so that it holds together where the spreadsheet splits at semicolons or tabs too.
        writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
        fixed = [*COLUMNS, *(f"defect_{index + 1}_{name}" for index in range(self._defects) for name in DEFECT_COLUMNS)]
        writer.writerow(
            [*fixed, *(_cell(f"measured {name}" if name in fixed else name) for name in self._measurements)]
        )
        count = 0
        for result in find(self._folder, self._wanted):
            writer.writerow(self._row(result))
            count += 1
        return count

    def _row(self, result: dict[str, Any]) -> list[Any]:
        """A result of an earlier release lacks some fields."""
        cells = [result[name] if name == "captured_at" else _cell(result.get(name)) for name in COLUMNS]
        defects: list[dict[str, Any]] = result.get("defects", [])
        defects += [{}] * (self._defects - len(defects))
        if kind := self._marked_kinds.get(result["id"]):
            defects[0] = defects[0] | {"kind": kind}
        figures = (defect.get(name) for defect in defects for name in DEFECT_COLUMNS)
        cells += [round(value, PLACES) if isinstance(value, float) else _cell(value) for value in figures]
        measured = result.get("measurements", {})
        return [*cells, *(measured[name]["value"] if name in measured else None for name in self._measurements)]


def _cell(value: Any) -> Any:
    """An apostrophe before any text that a spreadsheet would run as a formula, or turn into a number or date."""
    if not isinstance(value, str) or not value:
        return value
    text = storable(value).replace("\0", "\ufffd")
    return text if _PLAIN_TEXT.match(text) else f"'{text}"
