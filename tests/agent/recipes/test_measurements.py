"""Measurements from the command line to the PLC, on the cookie recipe."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import yaml

from depthgate.agent.cameras.playback import Playback
from depthgate.agent.record import audit
from depthgate.agent.service.metrics import Metrics
from depthgate.calibration.datasets import read_frames
from depthgate.calibration.revision.refit import refit
from depthgate.calibration.revision.screening import screen
from depthgate.calibration.revision.tolerances import laxer_tolerances, with_measurements
from depthgate.calibration.samples import Samples
from depthgate.models.decision import held_to_tolerances
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.measurement import Measurement
from depthgate.models.recipe import Recipe
from depthgate.models.verdict import Finding, Reason

from line_rig import until
from solids import plan_of
from station_rig import short_training
from things import belt_run, part

PLAN = {"top": {"tool": "height", "min": 8, "max": 10.5}, "size": {"tool": "diameter"}}


@pytest.fixture(scope="module")
def measured(few_frames, tmp_path_factory):
    recipe = with_measurements(few_frames, plan_of(PLAN), ()).recipe
    return recipe.write(tmp_path_factory.mktemp("measured") / "cookie.recipe")


@pytest.fixture
def plan_file(tmp_path):
    def write(plan):
        (tmp_path / "measure.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
        return tmp_path / "measure.yaml"

    return write


def with_top(recipe, **changes):
    top, size = recipe.measurements
    return replace(recipe, measurements=(replace(top, **changes), size))


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        (Reason.OK, 2.0, Reason.OK),
        (Reason.OK, 2.001, Reason.OUT_OF_TOLERANCE),
        (Reason.OK, None, Reason.NOT_MEASURED),
        (Reason.ANOMALY, 2.0, Reason.ANOMALY),
        (Reason.WRONG_SIZE, 3.0, Reason.OUT_OF_TOLERANCE),
        (Reason.ANOMALY, None, Reason.NOT_MEASURED),
        (Reason.BADLY_SEATED, 3.0, Reason.BADLY_SEATED),
    ],
)
def test_a_measurement_decides_unless_something_else_explains_it(before, value, after):
    finding = held_to_tolerances(Finding(before, "odd", measurements={"gap": Measurement(value, "mm", max=2)}))
    assert (finding.reason, "gap" in finding.detail) == (after, value != 2.0)


def test_calibrate_adds_measurements_to_a_recipe_without_a_fit(depthgate, few_frames, cookie_set, plan_file, tmp_path):
    out, frames = tmp_path / "new.recipe", cookie_set / "validation/good"
    arguments = "calibrate", frames, "--add-to", few_frames.path, "--out", out, "--measure"
    assert "It must be at most 5 mm" in depthgate(
        *arguments, plan_file({"top": {"tool": "height", "max": 5}, "long": {"tool": "length"}}), config=False
    )
    assert Recipe.read(out).checks[0].threshold == few_frames.checks[0].threshold
    assert "Where long is taken" in out.with_name("new.recipe.html").read_text()
    result = json.loads(depthgate("inspect", out, frames, "--json", config=False).splitlines()[-1])
    top = result["measurements"]["top"]
    assert top == {"value": pytest.approx(9.2, abs=0.6), "unit": "mm", "min": None, "max": 5, "ok": False}
    assert (result["verdict"], result["reason"], result["reason_number"]) == ("reject", "out_of_tolerance", 10)
    assert result["detail"].startswith(f"top is {top['value']:g} mm, and must be at most 5 mm")
    with pytest.raises(InputError, match="fits no check"):
        depthgate(*arguments, plan_file(PLAN), "--size", "tiny", config=False)


def test_limits_change_on_the_line_through_the_guard_the_audit_and_a_rollback(line, depthgate, measured, plan_file):
    station, _, plc = line(recipe=str(measured.path))
    metrics = Metrics(station.state)
    assert plc.ask("a")["measurements"]["top"]["ok"]
    depthgate("recipe", "limits", "top", "--max", 8.2)
    assert plc.ask("b")["reason"] == "out_of_tolerance"
    with pytest.raises(InputError, match=r"passes top within limits of 8 to 10\.5 mm, against 8 to 8\.2 mm"):
        depthgate("recalibrate", "--measure", plan_file(PLAN), "--yes")
    with pytest.raises(InputError, match="within limits of at least 8 mm"):
        depthgate("recipe", "limits", "top", "--max", "none")
    with pytest.raises(InputError, match="first frame of --data"):
        depthgate("recalibrate", "--measure", plan_file({"top": {"tool": "height", "region": [320, 240, 9, 9]}}))
    depthgate("recipe", "rollback")
    assert plc.ask("c")["verdict"] == "pass"
    depthgate("recalibrate", "--measure", plan_file(PLAN | {"id": {"tool": "lightness"}}), "--yes")
    assert list(plc.ask("d")["measurements"]) == ["top", "size", "id"]

    scraped = metrics.text().decode()
    assert 'depthgate_measurement_failures_total{name="top",reason="out_of_tolerance"} 1.0' in scraped
    assert 'depthgate_measured_count{name="top",unit="mm"} 4.0' in scraped
    assert 'depthgate_measurement_limit{limit="max",name="top",unit="mm"} 10.5' in scraped
    station.end()
    state_dir = station.state.config.state_dir
    details = [entry["detail"] for entry in audit.entries(state_dir) if entry["action"] == "activate"]
    assert "the limits of top set to 8 to 8.2 mm, from 8 to 10.5 mm" in details[0]
    depthgate("record", "export", "--out", state_dir / "all.csv")
    rows = list(csv.DictReader((state_dir / "all.csv").read_text("utf-8-sig").splitlines()))
    assert [(8.2 < float(row["top"]) < 10.5, bool(row["measured id"])) for row in rows] == [(True, False)] * 3 + [
        (True, True)
    ]


def test_whatever_would_pass_more_parts_is_laxer(measured):
    assert not laxer_tolerances(measured, with_top(measured, min=8.5))
    for laxer in ({"min": 7.9}, {"max": None}, {"name": "lid"}, {"asked": {"region": [1, 2, 3, 4]}}, {"correction": 1}):
        assert laxer_tolerances(measured, with_top(measured, **laxer)), laxer


def test_a_part_out_of_tolerance_is_not_learned_from_and_a_new_fit_keeps_the_measurements(measured, cookie_set):
    frames = list(read_frames(cookie_set / "validation/good"))
    inspector = Inspector(measured)
    tops = [inspector.inspect(frame)[0].measurements["top"].value for frame in frames]
    inspector.recipe = with_top(measured, max=max(tops) - 0.001)
    assert np.argmax(tops) in [suspect.index for suspect in screen(inspector, frames).suspects]
    with short_training():
        new = refit(measured, Samples(frames), resolution=56)
    assert [(spec.name, spec.max) for spec in new.measurements] == [("top", 10.5), ("size", None)]
    assert new.gauge.template != measured.gauge.template


@pytest.mark.parametrize(("reserve", "averages"), [(0.25, True), (1.0, False)])
def test_free_mode_averages_over_a_parts_frames_while_there_is_time(cell, measured, monkeypatch, reserve, averages):
    monkeypatch.setattr("depthgate.agent.inspection.worker.AVERAGING_RESERVE", reserve)
    taller = replace(part(seed=2), height=part(seed=2).height * 1.2)
    results, listening = [], []

    def frames():
        until(lambda: listening)
        yield from belt_run([(part(seed=1), 0, 0, 0), (taller, -90, 10, 0)], step_mm=25)

    station = cell.run("free", Inspector(measured), Playback(frames()))
    station.state.events.listen("test", lambda event: results.append(event.result))
    listening.append(True)
    station.thread.join(120)
    tops = [result.measurements["top"] for result in results]
    assert [(top.ok, top.frames >= 3) for top in tops] == [(True, averages), (False, averages)]


def test_verify_writes_a_page_with_the_gauge_studies(cell, line, depthgate, measured, cookie_set, tmp_path):
    station, feed, plc = line(recipe=str(measured.path))
    page, rng = tmp_path / "sign-off.html", np.random.default_rng(0)
    options = "--parts", "master=good,<a>=good,b=good", "--repeat", 2, "--reference", "top=9.2", "--out", page, "--json"
    with ThreadPoolExecutor(1) as pool:
        said = pool.submit(depthgate, "verify", *options)
        cell.until(lambda: station.state.handshake.known_parts.is_open)
        for frame in list(read_frames(cookie_set / "train/good")[:3]) * 2:
            noise = rng.integers(0, 3, frame.depth.shape, np.uint16) * (frame.depth > 0)
            feed.shows = replace(frame, depth=frame.depth + noise)
            plc.ask("known")
    top, size = json.loads(next(text for text in said.result().splitlines() if text.startswith("{")))["measurements"]
    assert (top["type_one"]["readings"], top["type_one"]["reference"], top["grr"]["parts"]) == (2, 9.2, 2)
    assert (size["type_one"]["cg"], size["grr"]["of_tolerance"]) == (None, None)
    for words in ("Simulated", "Miss rate", f"{top['type_one']['cgk']:.2f}", "8 to 10.5 mm", "too few readings"):
        assert words in page.read_text()
