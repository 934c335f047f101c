"""Looking results up."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from .database import reading, storable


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
    max_id: int | None = None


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


def traits_of(folder: Path, result_id: int) -> list[float] | None:
    """What was measured of a result's first defect, if anything."""
    with reading(folder) as database:
        database.row_factory = sqlite3.Row
        row = dict(database.execute("SELECT * FROM results WHERE id = ?", (result_id,)).fetchone() or {})
    traits: list[float] | None = json.loads(row.get("traits") or "null")  # format 1 has no such column
    return traits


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
    if wanted.max_id is not None:
        conditions["+id <= ?"] = wanted.max_id
    clause = f"WHERE {' AND '.join(conditions)}" if conditions else ""
    return clause, [storable(value) if isinstance(value, str) else value for value in conditions.values()]
