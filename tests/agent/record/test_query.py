import csv
import io
import json
import os
import subprocess
from contextlib import closing
from datetime import datetime, timezone

import pytest

from depthgate.agent.record import database, query
from depthgate.agent.record.query import Filter, find, write_csv
from depthgate.agent.service.install import COMMAND
from depthgate.models.verdict import Reason


def second(number):
    return datetime(2026, 3, 1, 0, 0, number, tzinfo=timezone.utc)


@pytest.fixture
def stocked(recording, result):
    station = recording()
    for number, part_id in enumerate(["007", "7", "' OR 1=1 --", "%", "Ø\ud800", "007"], 1):
        station.backlog.add(result(number, Reason.ANOMALY if number > 4 else Reason.OK, part_id=part_id))
    station.close()
    return station


def depthgate(station, *arguments):
    command = [COMMAND, "record", *arguments, "--config", station.file]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TZ": "EST5"})


@pytest.mark.parametrize(
    ("wanted", "ids"),
    [
        (Filter(part_id="007"), [1, 6]),
        (Filter(part_id="' OR 1=1 --"), [3]),
        (Filter(part_id="%"), [4]),
        (Filter(part_id="Ø\ud800"), [5]),
        (Filter(part_id=""), []),
        (Filter(part_id="007", verdict="reject"), [6]),
        (Filter(since=second(2), until=second(4)), [2, 3]),
    ],
)
def test_a_look_up_finds_exactly_what_was_asked_for(stocked, wanted, ids):
    assert [found["id"] for found in find(stocked.folder, wanted)] == ids


@pytest.mark.parametrize(
    ("wanted", "index"),
    [
        (Filter(), "by_time"),
        (Filter(since=second(1)), "by_time"),
        (Filter(part_id="a", verdict="pass", recipe="b", since=second(1), until=second(2)), "by_part_id"),
        (Filter(verdict="reject", recipe="b", until=second(2)), "by_recipe_and_verdict"),
        (Filter(reason="ok", verdict="pass", recipe="b"), "by_recipe_and_reason"),
        (Filter(verdict="reject"), "by_verdict"),
        (Filter(reason="busy"), "by_reason"),
        (Filter(recipe="b"), "by_recipe"),
    ],
)
def test_no_look_up_reads_or_sorts_the_whole_record(tmp_path, wanted, index):
    where, values = query.where(wanted)
    with closing(database.open_to_write(tmp_path)) as stored:
        ask = f"EXPLAIN QUERY PLAN SELECT result FROM results {where} ORDER BY captured_ms DESC, id DESC"
        ((*_, plan),) = stored.execute(ask, values)
    assert f"USING INDEX {index}" in plan


@pytest.mark.parametrize(
    "text",
    ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\uff1d1", "007", "1E5", "3/4", "MAR-1", "true", "'a"],
)
def test_text_that_a_spreadsheet_would_change_is_marked_as_text(result, text):
    write_csv([result(1, part_id=text).to_dict()], out := io.StringIO(newline=""), ())
    (row,) = csv.DictReader(io.StringIO(out.getvalue(), newline=""))
    assert (row["part_id"], row["x_mm"]) == (f"'{text}", "-3.5")


@pytest.mark.parametrize("text", ["A-17", 'a,"b"\nc', "a;=1+1", "Ødegård"])
def test_other_text_is_exported_unchanged_and_in_quotes(result, text):
    write_csv([result(1, part_id=text).to_dict()], out := io.StringIO(newline=""), ())
    assert ',"' + text.replace('"', '""') + '",' in out.getvalue()


def test_find_takes_local_times_and_shows_the_newest_first(stocked):
    shown = depthgate(stocked, "find", "--since", "2026-02-28T19:00:05", "--json").stdout
    assert [json.loads(line)["id"] for line in shown.splitlines()] == [6, 5]
    assert depthgate(stocked, "find", "--id", "2").stdout.startswith("2  2026-02-28 19:00:02.000-05:00  pass")


def test_export_writes_a_new_file_and_never_overwrites_one(stocked, tmp_path):
    out = tmp_path / "shift.csv"
    assert depthgate(stocked, "export", "--out", out, "--verdict", "reject").returncode == 0
    assert "File exists" in depthgate(stocked, "export", "--out", out).stderr
    assert [row["id"] for row in csv.DictReader(out.read_text("utf-8-sig").splitlines())] == ["5", "6"]


@pytest.mark.parametrize("wrong", [("--since", "lunch"), ("--verdict", "good")])
def test_a_bad_option_is_refused_in_one_line(stocked, wrong):
    done = depthgate(stocked, "find", *wrong)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert wrong[1] in done.stderr
