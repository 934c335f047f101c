"""Each simulated cell through a real station. Only the fixture has a real detector."""

import json
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from depthgate.agent.cameras import EndOfFrames
from depthgate.agent.cli.main import app
from depthgate.agent.config import read_station_file
from depthgate.agent.config.camera import SimulatedSettings
from depthgate.agent.inspection.port import TriggerRequest
from depthgate.agent.service.doctor import examine
from depthgate.agent.simulator.lanes import EDGES_MM, Lanes
from depthgate.agent.simulator.web import Web
from depthgate.agent.station.station import Station
from depthgate.calibration.view import fit_view
from depthgate.models.errors import InputError
from depthgate.models.verdict import CheckScore, Defect, Finding, Reason

from station_rig import short_training, stand_in_recipe

NAMES = list("ABCDEFGH")


class DarkSpots:
    """A real view, with a detector that knows only one defect."""

    runtime = "stand-in"

    def __init__(self, view):
        self.recipe = stand_in_recipe(view)
        self.detect = view.detect

    def judge(self, frame, parts):
        return [part.placed(self._finding(frame, part)) for part in parts]

    def _finding(self, frame, part):
        view, defects = self.recipe.view, []
        dark = (frame.colour[part.box.slices()][..., 1] < 120) & (not view.scene.has_parts)
        _, _, stats, centres = cv2.connectedComponentsWithStats(dark.view(np.uint8))
        for area, (x, y) in zip(stats[1:, 4], centres[1:] + part.box[:2], strict=True):
            if area > 30:
                defects.append(Defect(x, y, area, *view.locate(x, y)[0], None, 2.0, "colour"))
        checks = (CheckScore("spots", 2.0 if defects else 0.0, 1.0),)
        return Finding(Reason.ANOMALY if defects else Reason.OK, checks=checks, defects=tuple(defects))


def frames(cell, folder, count):
    return [shot.frame for shot in cell.shots(folder, count)]


def listen(station):
    results = []
    station.state.events.listen("test", lambda event: results.append(event.result))
    return results


def played(rig, inspector, shots, **keys):
    feed = rig.Feed(paced=False)
    station = rig.run("free", inspector, feed, mqtt=None, **keys)
    results = listen(station)
    feed.put(*(shot.frame for shot in shots), EndOfFrames)
    station.thread.join(120)
    return results


def test_each_biscuit_is_judged_once_in_its_lane_through_a_stop_and_a_reversal(bare_cell):
    lanes = Lanes(SimulatedSettings(cell="lanes", step_mm=10, degrees=200, parts=20, defect_rate=0))
    view = fit_view(frames(lanes, "train/good", 4), frames(lanes, "empty", 10))
    shots, taught = list(lanes.run()), {"origin_mm": [50, EDGES_MM[0]], "lanes_mm": [0, 68, 136, 204, 272]}
    numbers = {lane: [] for lane in range(1, 5)}
    for result in played(bare_cell, DarkSpots(view), shots, cell=taught):
        in_lane = [fact for fact in shots[int(result.frame)].truth if fact.lane == result.lane]
        fact = min(in_lane, key=lambda fact: abs(fact.x_mm - 50 - result.finding.x_mm))
        assert (result.finding.x_mm, result.finding.y_mm) == pytest.approx((fact.x_mm - 50, fact.y_mm + 136), abs=1)
        numbers[result.lane].append(fact.number)
    assert numbers == {lane: list(range(lane - 1, 20, 4)) for lane in range(1, 5)}


def test_a_web_has_no_gap_and_each_defect_is_reported_once_with_its_place(bare_cell):
    web = Web(SimulatedSettings(cell="web", step_mm=15, degrees=90, parts=5, defect_rate=1), (400, 300))
    web.kinds = ("stain",)
    view, shots = fit_view(frames(web, "train/good", 1), kind="surface"), list(web.run())
    results = played(bare_cell, DarkSpots(view), shots)
    across_mm = {fact.number: fact.y_mm for shot in shots for fact in shot.truth}
    found_mm = [defect.y_mm for result in results for defect in result.finding.defects]
    assert found_mm == pytest.approx(list(across_mm.values()), abs=1)
    assert all((result.reason is Reason.ANOMALY) == bool(result.finding.defects) for result in results)
    moves = [
        not np.allclose(before.truth[0].x_mm, after.truth[0].x_mm) if before.truth and after.truth else True
        for before, after in pairwise(shots)
    ]
    travel_mm = 15 * np.cumsum([0, *moves])[[int(result.frame) for result in results]]
    assert (results[0].frame, int(results[-1].frame)) == ("0", len(shots) - 1)
    assert np.diff(travel_mm).max() < 300 / web.camera.px_per_mm
    assert len(results) < len(shots) / 4


def test_material_that_passes_in_the_dark_gets_faults(bare_cell):
    web = Web(SimulatedSettings(cell="web", step_mm=15, parts=2, defect_rate=0), (400, 300))
    view, shots = fit_view(frames(web, "train/good", 1), kind="surface"), list(web.run())
    shots[10:30] = [shot._replace(frame=replace(shot.frame, colour=shot.frame.colour // 8)) for shot in shots[10:30]]
    reasons = [result.reason for result in played(bare_cell, DarkSpots(view), shots)]
    assert (reasons.count(Reason.TOO_DARK), reasons[0], reasons[-1]) == (3, Reason.OK, Reason.OK)


def depthgate(*arguments):
    outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


@pytest.fixture(scope="module")
def fixture(tmp_path_factory):
    data = tmp_path_factory.mktemp("fixture") / "data"
    depthgate("simulate", "cell", "fixture", data, "--train", 4, "--good", 0, "--defects", 0, "--parts", 3)
    names, recipe = [f"--nest={name}" for name in NAMES], data.with_name("fixture.recipe")
    with short_training():
        summary = depthgate("calibrate", data, "--out", recipe, "--size", "tiny", "--scene", "fixture", *names)
    truth = json.loads((data / "run" / "truth.json").read_text())
    return SimpleNamespace(run=data / "run", recipe=recipe, summary=summary, truth=list(truth.values()))


def assert_names_each_nest(results, truth):
    *nests, whole = results
    assert [(result["lane"], result["nest"]) for result in results] == [*enumerate(NAMES, 1), (0, None)]
    seating = {"missing": "part_missing", "tilted": "badly_seated", "raised": "badly_seated"}
    for result, fact in zip(nests, truth, strict=True):
        assert result["reason"] in ([seating[fact["kind"]]] if fact["kind"] in seating else ["ok", "anomaly"])
        assert (f"nest {result['nest']}: " in whole["detail"]) == (result["verdict"] != "pass")
    assert (whole["verdict"] == "pass") == all(result["verdict"] == "pass" for result in nests)


def test_inspect_gives_each_nest_and_then_the_whole_fixture(fixture):
    results = [json.loads(line) for line in depthgate("inspect", fixture.recipe, fixture.run, "--json").splitlines()]
    assert {"part_missing", "badly_seated", "ok"} <= {result["reason"] for result in results}
    for index, truth in enumerate(fixture.truth):
        assert_names_each_nest(results[9 * index : 9 * index + 9], truth)


def test_one_trigger_gives_each_nest_and_then_the_whole_fixture(cell, fixture):
    camera = {"source": "simulated", "simulated": {"cell": "fixture", "family": "housing"}}
    station = cell.run("plc", camera=camera, recipe=str(fixture.recipe))
    results = listen(station)
    cell.until(lambda: station.state.current == "ready", 120)
    for index, truth in enumerate(fixture.truth[:2]):
        results.clear()
        station.state.handshake.trigger(TriggerRequest(part_id=f"tray{index}"))
        cell.until(lambda: len(results) == 9, 60)
        assert_names_each_nest([result.to_dict() for result in results], truth)
        assert [result.to_csv().split(",")[1:3] for result in results] == [[f"tray{index}", n] for n in "123456780"]


def test_a_fixture_cannot_run_free(bare_cell, fixture):
    with pytest.raises(InputError, match="is for a fixture"):
        Station(read_station_file(bare_cell.write("free", mqtt=None, recipe=str(fixture.recipe))))


def test_calibration_and_doctor_report_the_optics(bare_cell, fixture):
    path = bare_cell.write("every", mqtt=None, recipe=str(fixture.recipe))
    [optics] = [diagnosis for diagnosis in examine(read_station_file(path)) if diagnosis.check == "optics"]
    for text in (fixture.summary, optics.found):
        assert "A camera pixel is 0.6" in text
        assert "The smallest made marks that were stopped on unseen good parts: a spot of" in text


def test_lanes_out_of_order_are_refused(bare_cell):
    with pytest.raises(InputError, match=r"cell.lanes_mm.*each greater"):
        read_station_file(bare_cell.write(mqtt=None, cell={"lanes_mm": [0, 70, 60]}))
