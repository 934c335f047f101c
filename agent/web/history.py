"""The History view's questions to the record. Each reads a bounded number of rows, however many there are."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from depthgate.models.verdict import Reason

from ..record.query import Filter, where

PAGE = 50
TREND_SPANS, TREND_EACH = 100, 6
GATHERED, RECENT = 1000, 1000  # rejects, and parts

SHA = "json_extract(result, '$.recipe_sha')"
SCORE = "json_extract(result, '$.score')"  # unlike the column, never infinite
POINT = {"verdict": "verdict", "ratio": f"round({SCORE} / json_extract(result, '$.threshold'), 3)"}

Row = dict[str, Any]
Tests = Mapping[str, tuple[int, ...]]  # SQL, and the values for its question marks


def page(database: sqlite3.Connection, wanted: Filter, before_ms: int | None, before_id: int) -> Row:
    """Newest first. `next` holds the query's keys for the page after this one."""
    older = {} if before_ms is None else {"(captured_ms, id) < (?, ?)": (before_ms, before_id)}
    rows = _select(database, {"result": "json(result)"}, wanted, PAGE + 1, older)
    following = {"before_ms": rows[-2]["at_ms"], "before_id": rows[-2]["id"]} if len(rows) > PAGE else None
    return {"parts": [row["result"] for row in rows[:PAGE]], "next": following}


def trend(database: sqlite3.Connection, wanted: Filter) -> Row:
    """Score over threshold, oldest first: of all that match if they are few, else of some from each span."""
    rows = _select(database, POINT, wanted, TREND_SPANS * TREND_EACH + 1)
    if sampled := len(rows) > TREND_SPANS * TREND_EACH:
        first_ms, last_ms = _select(database, {}, wanted, 1, end="ASC")[0]["at_ms"], rows[0]["at_ms"]
        edges = [first_ms + (last_ms + 1 - first_ms) * step // TREND_SPANS for step in range(TREND_SPANS + 1)]
        rows = [row for span_ms in pairwise(edges) for row in _sample(database, wanted, span_ms)]
    points = {row["id"]: row for row in rows if row["ratio"] is not None}
    return {"points": sorted(points.values(), key=_in_time), "sampled": sampled}


def gathering(database: sqlite3.Connection, wanted: Filter) -> Row:
    """Where on the part the defects of the newest rejects lie. They are all of one product: the newest one's."""
    newest = _rejects(database, {"recipe": "recipe", "sha": SHA}, wanted, 1)
    recipe, sha = (newest[0]["recipe"], newest[0]["sha"]) if newest else (None, None)
    rows = newest and _rejects(database, {"spots": "json(spots)"}, replace(wanted, recipe=recipe), GATHERED)
    spots = [spot for row in rows for spot in row["spots"] or ()]
    return {"recipe": recipe, "recipe_sha": sha, "rejects": len(rows), "spots": spots}


def recent_scores(database: sqlite3.Connection, recipe: str) -> list[Row]:
    columns = {"score": SCORE, "checks": "json_extract(result, '$.checks')", "reason": "reason", "sha": SHA}
    return [row for row in _select(database, columns, Filter(recipe=recipe), RECENT) if row["score"] is not None]


def kept_passes(database: sqlite3.Connection, recipe: str) -> list[int]:
    """The newest few."""
    rows = _select(database, {}, Filter(verdict="pass", recipe=recipe), 10, {"picture IS NOT NULL": ()})
    return [row["id"] for row in rows]


def recipe_names(database: sqlite3.Connection) -> list[str]:
    """One step through the index for each name, where DISTINCT would take one for each part."""
    names: list[str] = []
    after = "SELECT min(recipe) FROM results WHERE recipe > ?"
    while (name := database.execute(after, (names[-1] if names else "",)).fetchone()[0]) is not None:
        names.append(name)
    return names


def _sample(database: sqlite3.Connection, wanted: Filter, span_ms: tuple[int, int]) -> list[Row]:
    """The last few of a span, and its last reject, which they would seldom include."""
    within: Tests = {"captured_ms >= ? AND captured_ms < ?": span_ms}
    wanted = replace(wanted, since=None, until=None)  # of two bounds, SQLite might seek by the wider
    return _select(database, POINT, wanted, TREND_EACH, within) + _rejects(database, POINT, wanted, 1, within)


def _rejects(
    database: sqlite3.Connection, columns: dict[str, str], wanted: Filter, limit: int, tests: Tests | None = None
) -> list[Row]:
    if wanted.verdict not in (None, "reject"):
        return []
    return _select(database, columns, replace(wanted, verdict="reject"), limit, tests)


def _select(
    database: sqlite3.Connection,
    columns: dict[str, str],
    wanted: Filter,
    limit: int,
    tests: Tests | None = None,
    end: str = "DESC",
) -> list[Row]:
    """Newest first, each with `at_ms` and `id`. They come as one text, since each row would wait anew for the GIL."""
    if wanted.reason and wanted.verdict not in (None, Reason[wanted.reason.upper()].verdict.name.lower()):
        return []
    clause, values = where(wanted)
    for test, own in (tests or {}).items():
        clause, values = f"{clause} AND {test}" if clause else f"WHERE {test}", [*values, *own]
    pairs = ", ".join(f"'{name}', {sql}" for name, sql in ({"at_ms": "captured_ms", "id": "id"} | columns).items())
    query = f"SELECT json_object({pairs}) AS one FROM results {clause} ORDER BY captured_ms {end}, id {end} LIMIT ?"
    (joined,) = database.execute(f"SELECT group_concat(one) FROM ({query})", (*values, limit)).fetchone()
    return sorted(json.loads(f"[{joined or ''}]"), key=_in_time, reverse=True)


def _in_time(row: Row) -> tuple[int, int]:
    return row["at_ms"], row["id"]
