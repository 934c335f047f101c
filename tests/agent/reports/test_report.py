"""Reports, held against figures that are worked out from the results one by one."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from depthgate.agent.cli.main import app
from depthgate.agent.config import read_station_file
from depthgate.agent.inspection.events import Answered
from depthgate.agent.inspection.shift_counts import ShiftCounts
from depthgate.agent.record import audit, database, marks
from depthgate.agent.record.journal import Journal
from depthgate.agent.record.query import epoch_ms
from depthgate.agent.record.tallies.sums import Values
from depthgate.agent.reports.figures import Figures, ProcessCapability
from depthgate.agent.reports.page import ReportPage, pareto
from depthgate.agent.reports.period import Choice, period_of
from depthgate.models.errors import InputError
from depthgate.models.measurement import Measurement
from depthgate.models.result import Result
from depthgate.models.verdict import CheckScore, Defect, Finding, Reason, Verdict

from station_rig import Cell

START = datetime.fromisoformat("2026-10-24T21:00+02:00")  # the clocks go back that night
NOW = START + timedelta(hours=12)
NIGHT = Choice(shift="night")
MARKUP = "<script>alert(1)</script>"
SHIFTS = {"early": "06:00", "late": "14:00", "night": "22:00"}


def made_up(number, random):
    """One every 20 s. The length drifts."""
    reason = Reason(random.choice([Reason.OK, Reason.ANOMALY, Reason.TOO_DARK], p=[0.8, 0.15, 0.05]))
    score = 1 + random.random() if reason is Reason.ANOMALY else random.random()
    kind = str(random.choice(["scratch", "unknown", MARKUP]))
    defects = (Defect(1, 1, 9, 0, 0, 2, score, "shape", kind, "sunk"),) if reason is Reason.ANOMALY else ()
    measurements = {"length": Measurement(round(random.normal(60 + number / 10_000, 0.05), 3), "mm", 59.5, 60.5)}
    checks, at = (CheckScore("m", score, 1.0),), START + timedelta(seconds=20 * number)
    finding = Finding(reason, checks=checks, defects=defects, lane=1 + number % 2, measurements=measurements)
    names = {"station": "line1", "frame": "", "recipe": "lid", "recipe_sha": "ab", "label": f"lot {number // 700}"}
    return Result(
        finding=finding, id=number, captured_at=at, valid_until=at, age_ms=5, verification=number % 97 == 0, **names
    )


RANDOM = np.random.default_rng(0)
RESULTS = [made_up(number, RANDOM) for number in range(1, 2000)]


def recorded(folder, results=RESULTS):
    config = read_station_file(Cell(folder).write("every", mqtt=None, shifts=SHIFTS, time_zone="Europe/Berlin"))
    with closing(Journal(config.state_dir / "record", keeps_backlog=False)) as journal:
        for result in results:
            journal.add(result)
        journal.write()
    return config


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("station"))


def figures_of(config, choice):
    return Figures.of(config, period_of(choice, config.calendar, NOW), NOW)


def between(since, until, label=None):
    counted = (result for result in RESULTS if not result.verification and label in (None, result.label))
    return [result for result in counted if since <= result.captured_at < until]


def assert_agree(figures, results):
    verdicts = Counter(result.verdict for result in results)
    assert figures.counts == tuple(verdicts[verdict] for verdict in Verdict)
    assert sum(counts.parts for counts in figures.by_time.values()) == len(results)
    assert {lane: counts.parts for lane, counts in figures.by_lane.items()} == Counter(
        result.lane for result in results
    )
    assert figures.reasons == Counter(result.reason.name.lower() for result in results if not result.finding.passed)
    rejects = [result for result in results if result.verdict is Verdict.REJECT]
    assert figures.kinds == Counter(
        result.finding.defects[0].kind.replace("unknown", "unknown: sunk") for result in rejects
    )
    assert figures.worst_ids == [
        result.id for result in sorted(rejects, key=lambda part: -part.finding.worst.score)[:4]
    ]
    if len(lengths := np.array([result.measurements["length"].value for result in results])) > 2:
        [capability] = figures.capabilities
        margin = min(60.5 - lengths.mean(), lengths.mean() - 59.5)
        assert capability.ppk == pytest.approx(margin / (3 * lengths.std(ddof=1)))
        assert (capability.values.lowest, capability.values.highest) == (lengths.min(), lengths.max())


@settings(max_examples=25)
@given(
    st.integers(-600_000, 40_000_000),
    st.integers(1, 100_000) | st.integers(1, 40_000_000),
    st.sampled_from([None, "lot 1"]),
)
def test_the_figures_of_any_time_and_batch_are_those_of_its_results(config, start_ms, length_ms, label):
    since = START + timedelta(milliseconds=start_ms)
    until = since + timedelta(milliseconds=length_ms)
    assert_agree(figures_of(config, Choice(since, until, batch=label)), between(since, until, label))


def test_the_night_on_which_the_clocks_go_back_has_nine_hours(config):
    figures = figures_of(config, NIGHT)
    assert_agree(figures, between(START + timedelta(hours=1), START + timedelta(hours=10)))
    assert len(figures.by_time) == 9
    assert (
        figures_of(config, Choice(shift="last"))
        == figures
        == figures_of(config, Choice(day=date(2026, 10, 24), shift="night"))
    )
    page = ReportPage(config, figures, NOW).html().decode()
    assert all(f"2026-10-25 02:00 {zone}:" in page for zone in ("CEST", "CET"))
    assert MARKUP not in page


def test_cpk_goes_by_the_spread_within_a_minute_and_ppk_counts_drift_too(config):
    [capability] = figures_of(config, NIGHT).capabilities
    assert capability.cpk == pytest.approx((60.5 - capability.mean) / (3 * 0.05), rel=0.05)
    assert capability.ppk < 0.8 * capability.cpk


def test_a_measurement_with_one_limit_has_a_cpk_and_one_with_none_or_no_spread_has_none():
    values = Values(
        "lid", "top", "mm", None, 5.0, 3, 0, total=6, squares=14, lowest=1, highest=3, minutes=3, squares_within=0
    )
    assert ProcessCapability.of(values).cpk == pytest.approx(1)
    assert ProcessCapability.of(values._replace(max=None)).cpk is None
    assert ProcessCapability.of(values._replace(squares=12, lowest=2, highest=2)).cpk is None


def test_a_batch_runs_from_its_first_part_to_its_last(config):
    figures = figures_of(config, Choice(batch="lot 1"))
    assert_agree(figures, between(START, NOW, "lot 1"))
    [(start_ms, end_ms)] = figures.spans
    assert end_ms - start_ms == pytest.approx(700 * 20_000, abs=120_000)


def test_a_record_of_the_first_format_gives_the_same_figures_before_and_after_its_migration(config, tmp_path):
    old = recorded(tmp_path, [])
    for file in (old.state_dir / "record").iterdir():
        file.unlink()
    with closing(sqlite3.connect(old.state_dir / "record" / database.NAME)) as stored, stored:
        stored.executescript(f"{database.MIGRATIONS[0]}; PRAGMA user_version = 1")
        stored.execute("ATTACH ? AS new", (str(config.state_dir / "record" / database.NAME),))
        columns = ", ".join(name for _, name, *_ in stored.execute("PRAGMA main.table_info(results)"))
        stored.execute(f"INSERT INTO main.results SELECT {columns} FROM new.results")
    assert_agree(figures_of(old, Choice(since=START)), between(START, NOW))
    database.open_to_write(old.state_dir / "record").close()
    assert_agree(figures_of(old, Choice(since=START)), between(START, NOW))


def test_the_tallies_go_with_the_results_that_are_trimmed(tmp_path):
    config = recorded(tmp_path)
    with closing(Journal(config.state_dir / "record", keeps_backlog=False)) as journal:
        journal.trim(1e6)
    figures = figures_of(config, Choice(since=START))
    left = [result for result in between(START, NOW) if epoch_ms(result.captured_at) >= figures.oldest_ms]
    assert 0 < len(left) <= figures.counts.parts < len(left) + 3 < len(RESULTS) / 2  # the rest of the oldest minute
    assert "holds nothing from before" in ReportPage(config, figures, NOW).html().decode()


def test_a_persons_name_for_a_reject_replaces_the_stations(tmp_path):
    config = recorded(tmp_path, RESULTS[:50])
    before = figures_of(config, Choice(since=START)).kinds
    scratch = next(result for result in RESULTS if [defect.kind for defect in result.finding.defects] == ["scratch"])
    marks.mark(config.state_dir, scratch.id, "bad", "ana", kind=" Crack ")
    assert figures_of(config, Choice(since=START)).kinds == before - Counter(["scratch"]) + Counter(["crack"])


def test_time_not_ready_includes_the_time_that_the_station_did_not_run(tmp_path):
    config, hour_ms = recorded(tmp_path, RESULTS[:50]), 3_600_000
    with closing(database.open_to_write(config.state_dir / "record")) as stored, stored:
        for first, last, state in (2, 4, "ready"), (4, 5, "camera"), (7, 11, "ready"):
            times_ms = (epoch_ms(START) + hour * hour_ms for hour in (first, last))
            stored.execute("INSERT INTO readiness VALUES (?, ?, ?)", (*times_ms, state))
    figures = figures_of(config, NIGHT)
    hours = {state: time_ms / hour_ms for state, time_ms in figures.state_ms.items()}
    assert hours == {"unknown": 1, "ready": 5, "camera": 1, "stopped": 2}
    assert ">3 h 0 min<" in ReportPage(config, figures, NOW).html().decode()


def test_the_command_writes_the_page_with_the_changes_of_recipe_and_replaces_no_other_file(tmp_path):
    config = recorded(tmp_path, RESULTS[:50])
    audit.note(config.state_dir, "ana (web)", "activate", {"name": "lid", "sha": "ab"}, {"name": "lid", "sha": "cd"})

    def report(out, *options):
        return CliRunner().invoke(app, ["report", "--config", f"{tmp_path}/station.yaml", "--out", str(out), *options])

    assert "0 pass, 0 reject, 0 fault" in report(tmp_path / "now.html").output
    assert "<td>ana (web)</td><td>lid ab</td><td>lid cd</td>" in (tmp_path / "now.html").read_text()
    passes = sum(result.finding.passed for result in RESULTS[:29])
    assert f" {passes} pass" in report(tmp_path / "then.html", "--until", "2026-10-24T21:10").output
    assert "will not replace" in str(report(tmp_path / "station.yaml").exception)


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        (Choice(shift="noon"), "early, late, night"),
        (Choice(NOW, START), "earlier than"),
        (Choice(START, day=START.date()), "not both"),
        (Choice(START, shift="last"), "its own time"),
        (Choice(datetime(1, 1, 1, tzinfo=timezone.utc)), "between"),
        (Choice(START - timedelta(days=500), shift="night"), "400 days"),
    ],
)
def test_a_choice_that_makes_no_sense_is_refused(config, choice, cause):
    with pytest.raises(InputError, match=cause):
        period_of(choice, config.calendar, NOW)


def test_a_pareto_chart_gathers_its_tail_and_adds_up():
    bars = pareto(Counter({f"kind {count}": count for count in range(1, 13)}))
    assert [(bar.name, bar.parts) for bar in (bars[0], bars[-1])] == [("kind 12", 12), ("4 others", 10)]
    assert bars[-1].share_so_far == 1


def test_a_long_time_is_shown_by_day_and_only_where_it_has_parts(config, tmp_path):
    ages = Choice(since=datetime(1980, 1, 1, tzinfo=timezone.utc))
    assert len(figures_of(config, ages).by_time) == 12
    days = [replace(result, captured_at=START - timedelta(days=2 * result.id)) for result in RESULTS[:3]]
    figures = figures_of(recorded(tmp_path, days), ages)
    assert (figures.is_by_day, [counts.parts for counts in figures.by_time.values()]) == (True, [1, 0, 1, 0, 1])


def test_a_fixture_counts_as_its_nests_or_as_one_fault_if_none_was_inspected(tmp_path):
    good, bad = Finding(Reason.OK, lane=1, nest="left"), Finding(Reason.ANOMALY, lane=2, nest="right")
    triggers = [[good, bad, Finding(Reason.ANOMALY)], [Finding(Reason.TOO_DARK)], [good, good, Finding(Reason.OK)]]
    results, live = [], ShiftCounts()
    for number, findings in enumerate(triggers):
        at = START + timedelta(hours=2, seconds=number)
        for finding in findings:
            results.append(replace(RESULTS[0], id=len(results) + 1, finding=finding, captured_at=at))
            live.on_event(Answered(results[-1], None, 0))
    config = recorded(tmp_path, results)
    assert live.at(at, config.calendar)["counts"] == {"pass": 3, "reject": 1, "fault": 1}
    for choice in NIGHT, Choice(at - timedelta(seconds=2), at + timedelta(seconds=1)):  # by tallies, and by results
        figures = figures_of(config, choice)
        assert (figures.counts, figures.worst_ids) == ((3, 1, 1), [2])


def test_a_result_is_shown_in_the_zone_in_which_it_is_asked_for(tmp_path):
    station_file = Cell(tmp_path).write("every", mqtt=None, time_zone="Asia/Kolkata")
    with closing(Journal(read_station_file(station_file).state_dir / "record", keeps_backlog=False)) as journal:
        journal.add(RESULTS[0])
        journal.write()
    found = CliRunner().invoke(app, ["record", "find", "--config", str(station_file), "--since", "2026-10-25T00:30"])
    assert "2026-10-25 00:30:20.000+05:30" in found.output
