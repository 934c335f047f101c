"""Kinds of defect on rendered parts: named by folders, and by marks on a running station."""

import csv
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from depthgate.agent.cli.main import app
from depthgate.agent.record import database, marks, query
from depthgate.calibration.datasets import read_cases
from depthgate.calibration.kinds import with_kinds
from depthgate.calibration.progress import silent
from depthgate.models import decision
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.recipe import Recipe

from line_rig import until
from station_rig import Feed


@pytest.fixture(scope="module")
def cases(cookie_set):
    return {kind: list(read_cases(cookie_set / "test" / kind)) for kind in ("hole", "scratch")}


def test_folders_teach_a_recipe_names_and_change_no_verdict(cookie_recipe, cases, tmp_path):
    plain = Recipe.read(cookie_recipe)
    examples = [cases["hole"][0], replace(cases["scratch"][0], kind="NG")]
    taught = Recipe.read(with_kinds(plain, examples, silent).write(tmp_path / "named.recipe").path)
    assert "hole 1 of 1." in taught.made.summary[-1]
    without_names, with_names = Inspector(plain), Inspector(taught)
    for kind, appearance, name in ("hole", ("missing", "sunk"), "hole"), ("scratch", ("darker",), "unknown"):
        [before], [after] = (inspector.inspect(cases[kind][1].frame) for inspector in (without_names, with_names))
        assert (after.reason, after.checks) == (before.reason, before.checks)
        assert (before.defects[0].kind, after.defects[0].kind) == ("unknown", name)
        assert after.defects[0].appearance in appearance


def test_a_failure_to_describe_a_defect_leaves_its_reject(cookie_recipe, cases, monkeypatch):
    monkeypatch.setattr(decision, "described", lambda *_: 1 / 0)
    [finding] = Inspector.open(cookie_recipe).inspect(cases["hole"][0].frame)
    assert (finding.reason.name, finding.defects[0].appearance) == ("ANOMALY", None)


def test_a_marked_name_holds_at_once_and_after_a_restart_until_it_is_taken_back(cell, cookie_recipe, cases, tmp_path):
    record, camera = tmp_path / "state" / "record", Feed(paced=False)

    def start():
        return cell.run("every", camera=camera, recipe=str(cookie_recipe), runtime="cpu", mqtt=None)

    def inspect(kind, index):
        last_id = database.highest_id(record)
        camera.put(cases[kind][index].frame)
        until(lambda: database.highest_id(record) > last_id, 120)
        result = query.by_id(record, database.highest_id(record))
        return result["id"], result["defects"][0]["kind"]

    def depthgate(*arguments):
        return (
            CliRunner().invoke(app, [*map(str, arguments), "--config", str(cell.path)], catch_exceptions=False).output
        )

    station = start()
    first, name = inspect("hole", 0)
    assert name == "unknown"
    assert "Like defects get that name" in depthgate("mark", first, "bad", "--kind", "=Pinhole")
    assert [inspect(kind, 1)[1] for kind in ("hole", "scratch")] == ["=pinhole", "unknown"]
    depthgate("mark", first, "bad")
    station.end()

    start()
    assert inspect("hole", 1)[1] == "=pinhole"
    depthgate("record", "export", "--out", tmp_path / "parts.csv")
    rows = list(csv.DictReader((tmp_path / "parts.csv").read_text("utf-8-sig").splitlines()))
    assert [row["defect_1_kind"] for row in rows] == ["'=pinhole", "'=pinhole", "unknown", "'=pinhole"]
    defect = query.by_id(record, first)["defects"][0]
    for column in "length_mm", "area_mm2", "depth_mm", "x_mm", "y_mm":
        assert float(rows[0][f"defect_1_{column}"]) == pytest.approx(defect[column], abs=0.01)
    depthgate("report", "--since", "1h", "--out", tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count('alt="map"') >= 3

    with pytest.raises(InputError, match="marked bad"):
        depthgate("mark", first, "good", "--kind", "dent")
    depthgate("mark", first, "good")
    assert (inspect("hole", 1)[1], marks.kinds(tmp_path / "state")) == ("unknown", {})
