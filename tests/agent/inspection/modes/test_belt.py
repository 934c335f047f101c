"""Whatever comes along a belt is accounted for: the real recipe and rendered things, through the real loop."""

import copy
from dataclasses import replace

import pytest

from depthgate.agent.cameras.playback import Playback
from depthgate.agent.inspection.port import TriggerRequest
from depthgate.agent.simulator.canvas import disc
from depthgate.calibration.datasets import write_frame
from depthgate.models.errors import InputError
from depthgate.models.inspector import Inspector
from depthgate.models.verdict import Reason, Verdict

from line_rig import until
from things import DOUGH, backwards, belt_run, bolt, crumb, flat, frame_of, part, sliver, thing


@pytest.fixture(scope="module")
def inspector(cookie_recipe):
    return Inspector.open(cookie_recipe)


def with_view(inspector, **changes):
    """The same engines, on a changed view."""
    other = copy.copy(inspector)
    other.recipe = replace(inspector.recipe, view=replace(inspector.recipe.view, **changes))
    return other


@pytest.fixture
def station(cell, inspector):
    """station(mode, frames): one that is about to read them; `results` and `alarms` fill as it does."""

    def start(mode, frames, inspector=inspector, **keys):
        started = []

        def once_listening():
            until(lambda: started)
            yield from frames

        running = cell.run(mode, inspector, Playback(once_listening()), **keys)
        running.results, running.alarms = [], set()

        def listen(event):
            running.results.append(event.result)
            running.alarms |= set(running.state.alarms.active())

        running.state.events.listen("test", listen)
        started.append(True)
        return running

    return start


def played(running):
    running.thread.join(120)
    return running.results


def travelled_mm(results):
    """How far the belt had run as each part passed x = 0, by its result alone."""
    at_mm = [20 * int(result.frame) - result.finding.x_mm for result in results]
    return [place - at_mm[0] for place in at_mm]


def triggered(running, count):
    until(lambda: running.state.current == "ready", 120)
    for number in range(count):
        running.state.handshake.trigger(TriggerRequest(part_id=str(number)))
        until(lambda number=number: len(running.results) > number)
    return [result.reason for result in running.results]


# The trigger's place


@pytest.fixture(scope="module")
def behind():
    return frame_of((part(), -55, 0, 0))


@pytest.mark.parametrize("calibrated_on", [{}, {"stray_px": 240, "step_mm": 15}], ids=["stills", "a recording"])
def test_a_neighbour_never_answers_for_what_is_at_the_trigger(station, inspector, behind, good, calibrated_on):
    neighbour = part(), -60, 0, 0
    at_trigger = {
        Reason.PART_MISSING: behind,
        Reason.FOREIGN_OBJECT: frame_of(neighbour, (flat(part(seed=1)), 0, 0, 0)),
        Reason.WRONG_SIZE: frame_of(neighbour, (thing(disc(0, 0, 13), 9, DOUGH), 0, 0, 0)),
        Reason.PART_CUT_OFF: frame_of((part(), -26, -30, 0), (part(seed=1), 0, 85, 0)),
        Reason.OK: good,
    }
    running = station("plc", at_trigger.values(), with_view(inspector, **calibrated_on), trigger={"parts": "nearest"})
    assert triggered(running, 5) == list(at_trigger)
    assert "the nearest is at pixel 171,2" in running.results[0].finding.detail


def test_a_window_in_the_station_file_moves_the_triggers_place(station, behind, good):
    running = station("plc", [behind, good], trigger={"window": [140, 140, 60, 200]})
    assert triggered(running, 2) == [Reason.OK, Reason.PART_MISSING]


def test_the_lines_own_triggers_narrow_the_place_that_calibration_left_wide(station):
    on_time, next_part = frame_of((part(), 27, 0, 0)), frame_of((part(), -30, 0, 0))
    running = station("plc", [next_part, *[on_time] * 20, next_part])
    assert triggered(running, 22) == [Reason.OK] * 21 + [Reason.PART_MISSING]


# Foreign objects


def test_a_foreign_object_stops_any_trigger_that_sees_it(station):
    frames = [
        frame_of((part(), 0, 0, 0), (bolt(), 95, -70, 30)),
        frame_of((bolt(), 0, 5, 40)),
        frame_of((part(), 0, 0, 0), (crumb(), 5, 36, 0)),
    ]
    running = station("plc", frames, trigger={"parts": "nearest"})
    assert triggered(running, 3) == [Reason.FOREIGN_OBJECT, Reason.FOREIGN_OBJECT, Reason.OK]
    [defect] = running.results[0].finding.defects
    assert (defect.x_mm, defect.y_mm) == pytest.approx((95, -70), rel=0.05)


def test_every_mode_and_inspect_give_a_foreign_object_its_own_result(station, inspector):
    frames = [frame_of((part(), 0, 0, 0), (bolt(), 0, 38, 0)), frame_of((part(), -70, 0, 0), (bolt(), 70, 20, 0))]
    expected = [(Reason.FOREIGN_OBJECT, 0), (Reason.FOREIGN_OBJECT, 38), (Reason.OK, 0), (Reason.FOREIGN_OBJECT, 20)]
    on_the_line = [result.finding for result in played(station("every", frames))]
    for findings in (on_the_line, [finding for frame in frames for finding in inspector.inspect(frame)]):
        assert [(finding.reason, pytest.approx(finding.y_mm, abs=2)) for finding in findings] == expected


@pytest.mark.parametrize("gap_mm", [-1, 1, 3, 5])
def test_a_part_that_a_bolt_rides_against_does_not_pass(inspector, gap_mm):
    findings = inspector.inspect(frame_of((part(), 0, 0, 0), (bolt(), 0, 31 + gap_mm, 0)))
    assert {finding.verdict for finding in findings} == {Verdict.REJECT}


@pytest.fixture(scope="module")
def litter():
    return belt_run(
        [
            *((part(), 0, 0, 0), (bolt(), -8, 38, 0)),
            (bolt(), -130, 5, 40),
            (flat(part(seed=1)), -230, 0, 0),
            *((part(seed=2), -360, 0, 0), (crumb(), -355, 36, 0)),
            (sliver(), -470, -50, 0),
        ]
    )


@pytest.mark.parametrize("stored", [{}, {"background": None}], ids=["format 2", "format 1"])
def test_in_free_mode_each_thing_gets_one_verdict_at_the_spot(station, inspector, litter, stored):
    results = played(station("free", litter, with_view(inspector, **stored)))
    assert [result.reason.name for result in results] == [*["FOREIGN_OBJECT"] * 4, "OK", "FOREIGN_OBJECT"]
    assert [result.finding.y_mm for result in results] == pytest.approx([0, 38, 5, 0, 0, -50], abs=3)
    assert max(abs(result.finding.x_mm) for result in results) < 15


def test_a_bolt_gets_one_verdict_through_a_stop_and_a_creep_back(station, litter):
    stops = [*litter[:12], *[litter[12]] * 35, *litter[12:16], *[litter[16]] * 3, litter[15], *litter[15:22]]
    stops = [replace(frame, name="") for frame in stops]
    assert [round(result.finding.y_mm, -1) for result in played(station("free", stops))].count(40) == 1


# Lost frames, rows and the direction of travel


@pytest.fixture(scope="module")
def cookies():
    return belt_run([(part(seed=number), -place, 0, 0) for number, place in enumerate([0, 95, 170, 280, 360, 450])])


@pytest.mark.parametrize("first_lost", [0, 5])
def test_frames_that_are_missing_from_a_numbered_source_lose_and_double_no_part(station, cookies, first_lost):
    kept = [frame for number, frame in enumerate(cookies) if not 0 <= number % 9 - first_lost < 3]
    running = station("free", kept)
    results = played(running)
    assert travelled_mm(results) == pytest.approx([0, 95, 170, 280, 360, 450], abs=5)
    assert running.state.events.drops()["camera"] == int(kept[-1].name) - int(kept[0].name) + 1 - len(kept)


def test_parts_nose_to_tail_each_get_a_fault_as_they_pass_and_raise_an_alarm(station):
    row = [(part(seed=number), -54 * number, 0, 0) for number in range(14)]
    running = station("free", belt_run([*row, (part(), -850, 0, 0)]))
    *faults, last = played(running)
    assert [result.reason for result in faults] == [Reason.PART_CUT_OFF] * len(faults)
    first_mm = 20 * int(last.frame) - last.finding.x_mm - 850
    passed = [(20 * int(result.frame) - first_mm) / 54 for result in faults]
    assert passed == pytest.approx(list(range(14)), abs=0.8)
    assert (last.reason, "parts_touching" in running.alarms) == (Reason.OK, True)
    assert "parts_touching" not in running.state.alarms.active()


def test_x_runs_along_the_travel_on_a_belt_that_runs_against_the_recipes_guess(station, cookies):
    running = station("free", backwards(cookies))
    assert travelled_mm(played(running)) == pytest.approx([0, 90, 170, 280, 355, 450], abs=3)
    assert "travel" not in running.alarms


def test_lanes_are_not_turned_round_but_raise_an_alarm(station, cookies):
    running = station("free", backwards(cookies)[:14], cell={"lanes_mm": [-50, 50]})
    played(running)
    assert "--travel 180" in running.state.alarms.active()["travel"].replace("-180", "180")


def test_a_capture_gives_a_travel_just_under_zero_as_zero(bare_cell, depthgate, cookies, tmp_path, monkeypatch):
    for frame in cookies:
        write_frame(tmp_path / "belt", frame)
    bare_cell.write("free", camera={"source": str(tmp_path / "belt")}, mqtt=None)
    monkeypatch.setattr("depthgate.agent.recipes.picker.Picker.travel_degrees", -0.2)
    assert "travel at 0 degrees" in depthgate("capture", "--out", tmp_path / "parts")


def test_a_capture_measures_the_travel_for_its_calibration(bare_cell, depthgate, cookies, tmp_path, monkeypatch):
    for frame in backwards(cookies):
        write_frame(tmp_path / "belt", frame)
    bare_cell.write("free", camera={"source": str(tmp_path / "belt")}, mqtt=None)
    assert "travel at 180 degrees" in depthgate("capture", "--out", tmp_path / "parts").replace("-180", "180")

    def stop_at_the_fit(fit_input):
        raise InputError(fit_input.view.layout)

    monkeypatch.setattr("depthgate.calibration.methods.crossmodal.fit.fit_for", stop_at_the_fit)
    for words in (
        ("calibrate", tmp_path / "parts", "--out", tmp_path / "left.recipe"),
        ("recalibrate", "--data", tmp_path / "parts", "--product", "left", "--config", bare_cell.path),
    ):
        with pytest.raises(InputError) as stopped:
            depthgate(*words, config=False)
        [layout] = stopped.value.args
        assert (layout.travel_known, layout.travel_degrees % 360) == (True, pytest.approx(180, abs=1))
