"""Looking results up, and exporting them."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from .database import reading, storable

CSV_COLUMNS = (
    "id", "captured_at", "station", "part_id", "lane", "verdict", "reason", "score", "threshold", "x_mm", "y_mm",
    "age_ms", "recipe", "recipe_sha", "frame", "simulated", "verification", "detail", "picture", "label",
)  # fmt: skip
CSV_ENCODING = "utf-8-sig"  # the byte-order mark tells Excel that it is UTF-8
# What a spreadsheet leaves alone: it starts with a letter, and is no truth value or date such as "MAR-1".
_PLAIN_TEXT = re.compile(
    r"(?!(true|false)\s*$|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[\W\d]+$)[^\W\d_]", re.IGNORECASE
)


@dataclass(frozen=True)
class Filter:
    """Which results are wanted. A field that is None matches all."""

    id: int | None = None
    part_id: str | None = None
    reason: str | None = None
    verdict: str | None = None
    recipe: str | None = None
    since: datetime | None = None
    until: datetime | None = None  # not included


def find(folder: Path, wanted: Filter, limit: int = -1, newest_first: bool = False) -> Iterator[dict[str, Any]]:
    """Results as published, each with `picture` (its frame's file, if still kept) and `late`."""
    clause, values = where(wanted)
    order = "captured_ms DESC, id DESC" if newest_first else "captured_ms, id"
    query = f"SELECT result, picture, late FROM results {clause} ORDER BY {order} LIMIT ?"
    with reading(folder) as database:
        for result, picture, late in database.execute(query, (*values, limit)):
            kept = str(folder / picture) if picture and (folder / picture).exists() else None
            yield {**json.loads(result), "picture": kept, "late": late and json.loads(late)}


def by_id(folder: Path, result_id: int) -> dict[str, Any] | None:
    return next(find(folder, Filter(id=result_id)), None)


def scored_threshold(result: dict[str, Any]) -> float | None:
    """The threshold that a recorded part's map goes with, also if the part was scored after its deadline."""
    threshold: float | None = (result["late"] or result)["threshold"]
    return threshold


def epoch_ms(moment: datetime) -> int:
    return int(moment.timestamp()) * 1000 + moment.microsecond // 1000


def where(wanted: Filter) -> tuple[str, list[Any]]:
    """The SQL clause, which may be empty, and its values."""
    names = [name for name in ("id", "part_id", "reason", "verdict", "recipe") if getattr(wanted, name) is not None]
    # SQLite is left only the index that narrows most: that of the first name, with the recipe where there is one.
    indexed = names[:1]
    if wanted.id is None and wanted.part_id is None:
        indexed.append("recipe")
    conditions = {}
    for name in names:
        column = name if name in indexed else f"+{name}"  # a plus keeps SQLite off a column's index
        conditions[f"{column} = ?"] = getattr(wanted, name)
    if wanted.since:
        conditions["captured_ms >= ?"] = epoch_ms(wanted.since)
    if wanted.until:
        conditions["captured_ms < ?"] = epoch_ms(wanted.until)
    clause = f"WHERE {' AND '.join(conditions)}" if conditions else ""
    return clause, [storable(value) if isinstance(value, str) else value for value in conditions.values()]


def measurement_names(folder: Path, wanted: Filter) -> list[str]:
    """Of every measurement that these results hold, in the order in which they first came."""
    clause, values = where(wanted)
    of_each = "SELECT json_group_array(key) FROM json_each(result, '$.measurements')"
    with reading(folder) as database:
        lists = database.execute(f"SELECT DISTINCT ({of_each}) FROM results {clause}", values)
        return list(dict.fromkeys(name for (names,) in lists for name in json.loads(names)))


def write_csv(results: Iterable[dict[str, Any]], out: TextIO, measurements: Sequence[str]) -> int:
    """Write a row for each result, and return how many. The values of these measurements are its last columns."""
    # All text is quoted, so that it holds together where the spreadsheet splits at semicolons or tabs too.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(
        [*CSV_COLUMNS, *(_cell(f"measured {name}" if name in CSV_COLUMNS else name) for name in measurements)]
    )
    count = 0
    for result in results:
        cells = [result[name] if name == "captured_at" else _cell(result.get(name)) for name in CSV_COLUMNS]
        measured = result.get("measurements", {})  # which a result of an earlier release lacks
        writer.writerow([*cells, *(measured[name]["value"] if name in measured else None for name in measurements)])
        count += 1
    return count


def _cell(value: Any) -> Any:
    """An apostrophe before any text that a spreadsheet would run as a formula, or turn into a number or date."""
    if not isinstance(value, str) or not value:
        return value
    text = storable(value).replace("\0", "\ufffd")
    return text if _PLAIN_TEXT.match(text) else f"'{text}"
