"""Sums over any time. Whole minutes come from the tallies, and the odd seconds at each end from the results."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from depthgate.models.errors import InputError

from .. import tally_tables as tables
from ..database import format_of, reading, storable
from ..query import epoch_ms
from ..tally_tables import MINUTE_MS

FIRST_FORMAT = 2  # of the record, that has tallies

Span = tuple[int, int]  # milliseconds since 1970; the end is not included


class Parts(NamedTuple):
    """Parts that are alike in all of this."""

    start_ms: int  # of their interval
    recipe: str
    lane: int
    verdict: str
    reason: str
    kind: str  # of their first defect; empty without one
    appearance: str
    parts: int
    simulated: int  # how many of them


class Values(NamedTuple):
    """Those of one measurement, while it had the same limits."""

    recipe: str
    name: str
    unit: str
    min: float | None
    max: float | None
    parts: int
    outside: int
    total: float
    squares: float
    lowest: float
    highest: float
    minutes: int  # in which there was any
    squares_within: float  # of each value's distance from the mean of its minute


class Sums:
    """Of the results within some spans of time, and if there is a label, of those that have it."""

    def __init__(self, database: sqlite3.Connection, spans: Sequence[Span], label: str | None = None) -> None:
        database.text_factory = lambda text: text.decode(errors="replace")  # JSON may hold half a surrogate pair
        self._database = database
        self._spans = spans
        self._has_tallies = format_of(database) >= FIRST_FORMAT
        self._label = {"label": None if label is None else storable(label)}

    def parts(self, interval_minutes: int, origin_ms: int = 0) -> list[Parts]:
        """By intervals that count from `origin_ms`, a whole minute before the first span."""
        origin = origin_ms // MINUTE_MS
        start = f"((minute - {origin}) / {interval_minutes} * {interval_minutes} + {origin}) * {MINUTE_MS}"
        columns = f"{start}, recipe, lane, verdict, reason, kind, appearance, sum(parts), sum(simulated)"
        rows = self._select(columns, tables.part_tallies, "GROUP BY 1, 2, 3, 4, 5, 6, 7")
        return [Parts(*row) for row in rows]

    def values(self) -> list[Values]:
        columns = """recipe, name, spec, sum(parts), sum(outside), total(total), total(squares), min(lowest),
            max(highest), count(*), total(squares - total * total / parts)"""
        pieces = defaultdict(list)
        for recipe, name, spec, *sums in self._select(columns, tables.value_tallies, "GROUP BY 1, 2, 3"):
            pieces[recipe, name, spec].append(sums)
        values = []
        for (recipe, name, spec), rows in pieces.items():
            *counts, lowest, highest, minutes, within = zip(*rows, strict=True)
            sums = [*map(sum, counts), min(lowest), max(highest), sum(minutes), sum(within)]
            values.append(Values(recipe, name, *json.loads(spec), *sums))
        return values

    def extent(self) -> Span | None:
        """From the first minute that has a part to the end of the last."""
        ends = [row for row in self._select("min(minute), max(minute)", tables.part_tallies) if row[0] is not None]
        if not ends:
            return None
        return min(first for first, _ in ends) * MINUTE_MS, (max(last for _, last in ends) + 1) * MINUTE_MS

    def worst_rejects(self, count: int) -> list[int]:
        """The ids of those with the highest score over the threshold. They lie in the minutes with the highest."""
        rest = f"AND verdict = 'reject' ORDER BY worst DESC LIMIT {count}"
        highest = sorted(self._select("worst, minute", tables.part_tallies, rest), reverse=True)[:count]
        rows: list[tuple[float, int]] = []
        for minute in {minute for _, minute in highest}:
            within = _within((minute * MINUTE_MS, (minute + 1) * MINUTE_MS))
            query = f"SELECT {tables.RATIO}, id, captured_ms FROM results WHERE {within} AND {self._is_counted_reject}"
            found = self._database.execute(query, self._label)
            rows += [(ratio, result_id) for ratio, result_id, at_ms in found if self._covers(at_ms)]
        return [result_id for _, result_id in sorted(rows, reverse=True)[:count]]

    def rejects_among(self, ids: Iterable[int]) -> dict[int, tuple[str, str, str]]:
        """The reason, kind and appearance of those of these results that are among the rejects here."""
        query = f"""
            SELECT id, captured_ms, reason, {tables.KIND}, {tables.APPEARANCE} FROM results NOT INDEXED
            WHERE id IN (SELECT value FROM json_each(:ids)) AND {self._is_counted_reject}
        """
        rows = self._database.execute(query, self._label | {"ids": json.dumps(list(ids))})
        return {result_id: tuple(names) for result_id, at_ms, *names in rows if self._covers(at_ms)}

    @property
    def _is_counted_reject(self) -> str:
        return f"verdict = 'reject' AND {tables.COUNTED} AND (:label IS NULL OR {tables.LABEL} = :label)"

    def _covers(self, at_ms: int) -> bool:
        return any(start_ms <= at_ms < end_ms for start_ms, end_ms in self._spans)

    def _select(self, columns: str, tallies: Callable[[str], str], rest: str = "") -> list[Any]:
        """The rows of one query for each piece of the time. A table has the name of the function that fills it."""
        sources = []
        for start_ms, end_ms in self._spans:
            first, end = -(-start_ms // MINUTE_MS), end_ms // MINUTE_MS
            ends = [(start_ms, end_ms)]
            if self._has_tallies and first < end:
                sources.append(f"SELECT * FROM {tallies.__name__} WHERE minute >= {first} AND minute < {end}")
                ends = [(start_ms, first * MINUTE_MS), (end * MINUTE_MS, end_ms)]
            sources += [tallies(_within(span)) for span in ends if span[0] < span[1]]
        queries = (
            f"SELECT {columns} FROM ({source}) WHERE (:label IS NULL OR label = :label) {rest}" for source in sources
        )
        return [row for query in queries for row in self._database.execute(query, self._label)]


def verdicts_by_minute(folder: Path, since: datetime) -> dict[tuple[int, str], int]:
    """From that time on. Nothing if the record cannot be read, which is the recorder's to report."""
    counts: Counter[tuple[int, str]] = Counter()
    with suppress(InputError, OSError), reading(folder) as database:
        for row in Sums(database, [(epoch_ms(since), 2**62)]).parts(1):
            counts[row.start_ms // MINUTE_MS, row.verdict] += row.parts
    return counts


def _within(span: Span) -> str:
    return f"captured_ms >= {span[0]:d} AND captured_ms < {span[1]:d}"
