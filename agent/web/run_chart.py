"""One measurement over the newest recorded parts: its values, their histogram, and the process's capability."""

import sqlite3
from dataclasses import replace

import numpy as np

from depthgate.calibration.methods.measure.plan import NAME
from depthgate.models.measurement import capability_index

from ..record.query import Filter
from .history import Row, select

MAX_PARTS = 1000
LOOKED_AT_FOR_NAMES = 200  # results, among which the newest with measurements is sought
BINS = 30
MIN_VALUES = 25  # for a capability; fewer tell a spread too poorly
MOVING_RANGE_SIGMAS = 1.128  # the mean difference between two normal values, in standard deviations
MARGIN = 0.08  # of the chart's span, beyond the outermost value or limit


def run_chart(database: sqlite3.Connection, wanted: Filter, name: str | None) -> Row:
    """Of one product: that of the newest part that was measured. Without a name, its first measurement."""
    columns = {"recipe": "recipe", "measurements": "json_extract(result, '$.measurements')"}
    newest = next((row for row in select(database, columns, wanted, LOOKED_AT_FOR_NAMES) if row["measurements"]), None)
    names = list(filter(NAME.fullmatch, newest["measurements"])) if newest else []  # so each is safe in a query
    if not (newest and names):
        return {"names": []}
    name = name if name in names else names[0]
    latest = newest["measurements"][name]
    columns = {
        "measured": f"json_extract(result, '$.measurements.{name}')",
        "is_known_part": "json_extract(result, '$.verification')",
    }
    rows = select(database, columns, replace(wanted, recipe=newest["recipe"]), MAX_PARTS)[::-1]
    points = [
        {"id": row["id"], "at_ms": row["at_ms"], "value": measured["value"], "ok": measured["ok"]}
        for row in rows
        if (measured := row["measured"]) and measured["value"] is not None and not row["is_known_part"]
    ]
    chart = {"names": names, "name": name, "recipe": newest["recipe"], "points": points}
    chart |= {key: latest[key] for key in ("unit", "min", "max")}
    return chart | _statistics([point["value"] for point in points], latest["min"], latest["max"]) if points else chart


def _statistics(values: list[float], least: float | None, most: float | None) -> Row:
    """Cpk takes the spread from one part to the next. Ppk takes all of it, so it also counts a drift."""
    mean = float(np.mean(values))
    deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
    cpk = ppk = None
    if deviation and len(values) >= MIN_VALUES and np.ptp(values):
        short_term = float(np.abs(np.diff(values)).mean()) / MOVING_RANGE_SIGMAS
        cpk, ppk = (capability_index(mean, sigma, least, most) for sigma in (short_term, deviation))

    shown = [*values, *(limit for limit in (least, most) if limit is not None)]
    margin = MARGIN * (max(shown) - min(shown)) or 1
    span = min(shown) - margin, max(shown) + margin
    counts, _ = np.histogram(values, BINS, span)
    return {"mean": mean, "deviation": deviation, "cpk": cpk, "ppk": ppk, "span": span, "histogram": counts.tolist()}
