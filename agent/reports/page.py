"""A report as one page to print. It holds its own pictures, and needs no network."""

import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from depthgate.calibration.datasets import read_frames
from depthgate.calibration.report.pages import filled_page
from depthgate.calibration.report.pictures import close_ups
from depthgate.calibration.report.table import Rows, percent
from depthgate.calibration.revision.capability import figure
from depthgate.models.errors import InputError
from depthgate.models.measurement import limits_in_words
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import CheckScore, Finding, Reason
from depthgate.models.view import View

from ..config import StationFile
from ..recipes.store import RecipeStore
from ..record import FOLDER, maps, query
from ..record.tallies.readiness import READY, UNKNOWN
from ..record.tally_tables import MINUTE_MS
from .figures import Counts, Figures, cause_in_words, moment_of

MAX_BARS = 8  # of a Pareto chart; the rest are one more
MAX_CHANGES = 10


class Bar(NamedTuple):
    name: str
    parts: int
    share: float
    share_so_far: float


class WorstPart(NamedTuple):
    title: str
    note: str
    pictures: dict[str, str]  # none if its frame is no longer kept


class ReportPage:
    def __init__(self, config: StationFile, figures: Figures, now: datetime) -> None:
        self._config = config
        self._figures = figures
        self._now = now
        self._view_of = cache(self._read_view)

    def html(self) -> bytes:
        figures = self._figures
        return filled_page(
            "production.html",
            title=f"{self._config.station}: {figures.title}",
            figures=figures,
            time=self._time_in_words(),
            yield_in_words=yield_in_words,
            intervals=self._intervals(),
            kinds=pareto(figures.kinds),
            reasons=pareto(Counter({name.replace("_", " "): count for name, count in figures.reasons.items()})),
            lanes=_count_rows("Lane or nest", _worst_first(figures.by_lane)),
            recipes=_count_rows("Recipe", figures.by_recipe),
            measurements=self._measurement_rows(),
            not_ready=self._not_ready(),
            changes=self._change_rows(),
            worst=list(filter(None, map(self._worst_part, figures.worst_ids))),
        )

    def _local(self, at_ms: int, pattern: str = "%Y-%m-%d %H:%M %Z") -> str:
        return self._config.calendar.local(moment_of(at_ms)).strftime(pattern)

    def _time_in_words(self) -> str:
        spans, oldest_ms = self._figures.spans, self._figures.oldest_ms
        sentences = [f"Written at {self._local(query.epoch_ms(self._now))}."]
        if spans:
            sentences.insert(0, f"From {self._local(spans[0][0])} to {self._local(spans[-1][1])}.")
        if spans and oldest_ms and oldest_ms - spans[0][0] > MINUTE_MS:
            sentences.append(f"The record holds nothing from before {self._local(oldest_ms)}.")
        return " ".join(sentences)

    def _intervals(self) -> list[tuple[str, str, Counts]]:
        """Each with a short name for the axis, and a whole one."""
        short, whole = ("%m-%d", "%Y-%m-%d") if self._figures.is_by_day else ("%H:%M", "%Y-%m-%d %H:%M %Z")
        by_time = self._figures.by_time
        return [(self._local(at_ms, short), self._local(at_ms, whole), counts) for at_ms, counts in by_time.items()]

    def _measurement_rows(self) -> Rows:
        rows = [["Measurement", "Limits", "Parts", "Outside", "Mean", "s", "Lowest", "Highest", "Cpk", "Ppk"]]
        for values, mean, deviation, cpk, ppk in self._figures.capabilities:
            name = values.name if len(self._figures.by_recipe) == 1 else f"{values.recipe}: {values.name}"
            limits = limits_in_words(values.min, values.max, values.unit)
            spread = (figure(value, 3) for value in (mean, deviation, values.lowest, values.highest))
            rows.append([name, limits, f"{values.parts:,}", f"{values.outside:,}", *spread, figure(cpk), figure(ppk)])
        return rows

    def _not_ready(self) -> tuple[str, str]:
        """In all, and by cause."""
        state_ms = self._figures.state_ms
        causes = {state: time_ms for state, time_ms in state_ms.most_common() if state != READY}
        known_ms = sum(time_ms for state, time_ms in causes.items() if state != UNKNOWN)
        by_cause = ", ".join(f"{state.replace('_', ' ')} {duration(time_ms)}" for state, time_ms in causes.items())
        return UNKNOWN if list(state_ms) == [UNKNOWN] else duration(known_ms), by_cause

    def _change_rows(self) -> Rows:
        def revision(identity: dict[str, Any] | None) -> str:
            return f"{identity['name']} {identity['sha'][:8]}" if identity else "none"

        rows = [["Time", "By", "From", "To"]]
        for change in self._figures.changes[-MAX_CHANGES:]:
            at = self._local(change["at_ms"], "%m-%d %H:%M")
            rows.append([at, change["who"], revision(change["before"]), revision(change["after"])])
        return rows

    def _worst_part(self, result_id: int) -> WorstPart | None:
        result = query.by_id(self._config.state_dir / FOLDER, result_id)
        if result is None:  # trimmed just now
            return None
        defect: dict[str, Any] = next(iter(result["defects"]), {})
        as_recorded = cause_in_words(result["reason"], defect.get("kind", ""), defect.get("appearance", ""))
        at = self._local(query.epoch_ms(datetime.fromisoformat(result["captured_at"])), "%m-%d %H:%M:%S")
        facts = [result["part_id"] and f"part {result['part_id']}", f"result {result_id}", at]
        if result["score"] and result["threshold"]:
            facts.append(f"{result['score'] / result['threshold']:.1f} times the threshold")
        title = self._figures.marked_kinds.get(result_id, as_recorded)
        return WorstPart(title, ", ".join(filter(None, facts)), self._pictures(result))

    def _pictures(self, result: dict[str, Any]) -> dict[str, str]:
        if not result["picture"]:
            return {}
        with suppress(InputError, OSError):  # the frame or the recipe has gone
            finding = Finding(Reason.ANOMALY)
            if result["score"]:
                anomaly_map = maps.recorded_map(self._config.state_dir / FOLDER, result["id"])
                checks = (CheckScore("", result["score"], result["threshold"]),)
                finding = Finding(Reason.ANOMALY, checks=checks, map=anomaly_map)
            return close_ups(self._view_of(result["recipe_sha"]), read_frames(Path(result["picture"]))[0], [finding])
        return {}

    def _read_view(self, sha: str) -> View:
        return Recipe.without_weights(RecipeStore(self._config).find(sha)).view


def pareto(counts: Counter[str]) -> list[Bar]:
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    if len(ranked) > MAX_BARS + 1:
        ranked[MAX_BARS:] = [(f"{len(ranked) - MAX_BARS} others", sum(count for _, count in ranked[MAX_BARS:]))]
    total, so_far = counts.total(), accumulate(count for _, count in ranked)
    return [Bar(name, count, count / total, up_to / total) for (name, count), up_to in zip(ranked, so_far, strict=True)]


def yield_in_words(counts: Counts) -> str:
    """Faults count against it. It is rounded down, so that it is 100.0% only if all passed."""
    return percent(1000 * counts.passes // counts.parts / 1000 if counts.parts else None)


def duration(time_ms: int) -> str:
    minutes, seconds = divmod(math.ceil(time_ms / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def _worst_first(by_lane: Mapping[int, Counts]) -> dict[str, Counts]:
    ranked = sorted(by_lane.items(), key=lambda item: -item[1].rejects)
    return {str(lane or "none"): counts for lane, counts in ranked}


def _count_rows(heading: str, counts_by_name: Mapping[str, Counts]) -> Rows:
    rows = [[heading, "Parts", "Rejects", "Faults", "Yield"]]
    for name, counts in counts_by_name.items():
        rows.append([name, f"{counts.parts:,}", f"{counts.rejects:,}", f"{counts.faults:,}", yield_in_words(counts)])
    return rows
