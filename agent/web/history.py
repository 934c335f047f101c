"""The History view's queries. Each reads a bounded number of rows, however many there are."""

import json
import re
import sqlite3
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal

from depthgate.models.verdict import Reason

from ..record.database import storable
from ..record.query import Filter, where

PAGE = 50
TREND_SPANS = 100  # of time, from each of which a long trend is sampled
POINTS_PER_SPAN = 6
MAX_POINTS = TREND_SPANS * POINTS_PER_SPAN
MAX_REJECTS = 1000  # whose defects are drawn together
MAX_SCORES = 1000  # on which a new threshold is tried
MAX_COUNT = 100_000  # of results that are counted, or exported

SHA = "json_extract(result, '$.recipe_sha')"
SCORE = "json_extract(result, '$.score')"  # unlike the column, never infinite
POINT = {"verdict": "verdict", "ratio": f"round({SCORE} / json_extract(result, '$.threshold'), 3)"}

Row = dict[str, Any]
Columns = dict[str, str]  # SQL, by the name that a row has it under
Conditions = Mapping[str, tuple[int, ...]]  # SQL, and the values for its question marks


def page(database: sqlite3.Connection, wanted: Filter, before_ms: int | None, before_id: int) -> Row:
    """Newest first. `next` holds the query's keys for the page after this one."""
    older = {} if before_ms is None else {"(captured_ms, id) < (?, ?)": (before_ms, before_id)}
    rows = select(database, {"result": "json(result)"}, wanted, PAGE + 1, older)
    shown, has_more = rows[:PAGE], len(rows) > PAGE
    next_page = {"before_ms": shown[-1]["at_ms"], "before_id": shown[-1]["id"]} if has_more else None
    return {"parts": [row["result"] for row in shown], "next": next_page}


def trend(database: sqlite3.Connection, wanted: Filter) -> Row:
    """Score over threshold, oldest first: of all that match if they are few, else of some from each span."""
    rows = select(database, POINT, wanted, MAX_POINTS + 1)
    sampled = len(rows) > MAX_POINTS
    if sampled:
        [oldest] = select(database, {}, wanted, 1, order="ASC")
        start_ms, end_ms = oldest["at_ms"], rows[0]["at_ms"] + 1
        edges_ms = [start_ms + (end_ms - start_ms) * step // TREND_SPANS for step in range(TREND_SPANS + 1)]
        rows = [row for span_ms in pairwise(edges_ms) for row in _sample(database, wanted, span_ms)]
    points = {row["id"]: row for row in rows if row["ratio"] is not None}
    return {"points": sorted(points.values(), key=_by_time), "sampled": sampled}


def defect_spots(database: sqlite3.Connection, wanted: Filter) -> Row:
    """Where on the part the defects of the newest rejects lie. They are all of one product: the newest one's."""
    newest = _rejects(database, {"recipe": "recipe", "sha": SHA}, wanted, 1)
    if not newest:
        return {"recipe": None, "recipe_sha": None, "rejects": 0, "spots": []}
    recipe, sha = newest[0]["recipe"], newest[0]["sha"]
    rows = _rejects(database, {"spots": "json(spots)"}, replace(wanted, recipe=recipe), MAX_REJECTS)
    spots = [spot for row in rows for spot in row["spots"] or ()]
    return {"recipe": recipe, "recipe_sha": sha, "rejects": len(rows), "spots": spots}


def recent_scores(database: sqlite3.Connection, recipe: str) -> list[Row]:
    columns = {"score": SCORE, "checks": "json_extract(result, '$.checks')", "reason": "reason", "sha": SHA}
    return [row for row in select(database, columns, Filter(recipe=recipe), MAX_SCORES) if row["score"] is not None]


def with_pictures(database: sqlite3.Connection, wanted: Filter, limit: int) -> list[int]:
    """The ids of the newest few results whose frames were kept."""
    return [row["id"] for row in select(database, {}, wanted, limit, {"picture IS NOT NULL": ()})]


def count(database: sqlite3.Connection, wanted: Filter) -> int:
    """How many match, up to one more than MAX_COUNT."""
    if _cannot_match(wanted):
        return 0
    clause, values = where(wanted)
    query = f"SELECT count(*) FROM (SELECT 1 FROM results {clause} LIMIT ?)"
    return int(database.execute(query, (*values, MAX_COUNT + 1)).fetchone()[0])


def searched(database: sqlite3.Connection, wanted: Filter, text: str) -> Filter:
    """Narrowed to what a person typed: a part id in any case and spacing, or else a result's id, as in `#75`."""
    text = text.strip()
    bare = "".join(text.split())
    # The second query reads the whole index of part ids, so it is kept for when the first finds nothing.
    for condition, value in (("part_id = ?", text), ("replace(part_id, ' ', '') = ? COLLATE NOCASE", bare)):
        query = f"SELECT part_id FROM results INDEXED BY by_part_id WHERE part_id NOT NULL AND {condition} LIMIT 1"
        if found := database.execute(query, (storable(value),)).fetchone():
            return replace(wanted, part_id=found[0])
    if number := re.fullmatch(r"#?([0-9]{1,18})", bare):
        return replace(wanted, id=int(number[1]))
    return replace(wanted, part_id=text)


def recipe_names(database: sqlite3.Connection) -> list[str]:
    """One step through the index for each name, where DISTINCT would take one for each part."""
    names: list[str] = []
    name = ""
    while True:
        (name,) = database.execute("SELECT min(recipe) FROM results WHERE recipe > ?", (name,)).fetchone()
        if name is None:
            return names
        names.append(name)


def _sample(database: sqlite3.Connection, wanted: Filter, span_ms: tuple[int, int]) -> list[Row]:
    """The last few of a span, and its last reject, which they would seldom include."""
    within: Conditions = {"captured_ms >= ? AND captured_ms < ?": span_ms}
    wanted = replace(wanted, since=None, until=None)  # of two bounds, SQLite might seek by the wider
    return select(database, POINT, wanted, POINTS_PER_SPAN, within) + _rejects(database, POINT, wanted, 1, within)


def _rejects(
    database: sqlite3.Connection, columns: Columns, wanted: Filter, limit: int, conditions: Conditions | None = None
) -> list[Row]:
    if wanted.verdict not in (None, "reject"):
        return []
    return select(database, columns, replace(wanted, verdict="reject"), limit, conditions)


def select(
    database: sqlite3.Connection,
    columns: Columns,
    wanted: Filter,
    limit: int,
    conditions: Conditions | None = None,
    order: Literal["ASC", "DESC"] = "DESC",
) -> list[Row]:
    """The newest rows, or with ASC the oldest. Either way they are listed newest first, each with `at_ms` and `id`."""
    if _cannot_match(wanted):
        return []
    clause, values = where(wanted)
    for condition, its_values in (conditions or {}).items():
        clause = f"{clause} AND {condition}" if clause else f"WHERE {condition}"
        values += its_values
    columns = {"at_ms": "captured_ms", "id": "id"} | columns
    fields = ", ".join(f"'{name}', {sql}" for name, sql in columns.items())
    rows = f"SELECT json_object({fields}) AS item FROM results {clause} ORDER BY captured_ms {order}, id {order}"
    # All rows come as one text, since fetching each would wait anew for the GIL.
    (text,) = database.execute(f"SELECT group_concat(item) FROM ({rows} LIMIT ?)", (*values, limit)).fetchone()
    return sorted(json.loads(f"[{text or ''}]"), key=_by_time, reverse=True)


def _cannot_match(wanted: Filter) -> bool:
    """A reason with another verdict. SQLite would read a whole index to find that out."""
    return wanted.reason is not None and wanted.verdict not in (
        None,
        Reason[wanted.reason.upper()].verdict.name.lower(),
    )


def _by_time(row: Row) -> tuple[int, int]:
    return row["at_ms"], row["id"]
